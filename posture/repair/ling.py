"""Ling et al.'s posture sequence estimation as published, and its postures pasted as they are."""

from dataclasses import dataclass

import cv2
import numpy as np

from compositing.geometry import pulled, resizing, size_of, translation
from graph import Router, observed_steps, trajectory_graph
from manifold import isomap
from posture.errors import InputError
from posture.repair.drawing import Drawing, faded
from posture.repair.layers import Layer
from posture.repair.stage import set_stage
from posture.repair.subjects import Plan
from posture.scene.bank import Bank
from posture.scene.cutouts import Cutouts
from posture.scene.model import Scene
from posture.shape import shape_distances
from posture.shape.synthesis import Split, find_split, recombine, useful_combinations

CANDIDATES = 128  # postures a frame in the MRF, whose cost is cubic in them
STAGE_PIXELS = 10_000


@dataclass(frozen=True)
class LingRoute:
    """The postures for a gap, each made of two parts."""

    parts: np.ndarray  # (L, 2) bank postures for the first and second part; equal if not synthetic
    split: Split
    widening: float  # the factor on the two limits: 1 if they held, infinite if they were dropped

    def silhouettes(self, masks: np.ndarray) -> np.ndarray:
        """The gap's (L, H, W) silhouettes, from the bank's."""
        return np.array([recombine(masks[a], masks[b], self.split) for a, b in self.parts])


def ling_route(
    masks: np.ndarray, frames: np.ndarray, gap: range, direction: tuple[float, float] = (1, 0)
) -> LingRoute:
    """Choose a posture for each frame of `gap`.

    Parameters
    ----------
    masks : (N, H, W) bool silhouettes, aligned in position and scale.
    frames : their (N,) rising frame numbers. An end of the gap with no frame beside it is free.
    direction : the x, y of travel, or zeros.
    """
    masks, frames = np.asarray(masks, bool), np.asarray(frames, int)
    if masks.ndim != 3 or not masks.size or frames.shape != masks.shape[:1]:
        raise InputError(f"need (N, H, W) masks and N frames, not {masks.shape} and {frames.shape}")
    if (np.diff(frames) <= 0).any() or not gap or np.isin(frames, gap).any():
        raise InputError(f"frame numbers must rise, and lie outside a gap that is not empty: {gap}")

    split = find_split(masks, direction)
    synthetic = useful_combinations(masks, frames, gap, split)
    postures = [*masks, *(recombine(masks[a], masks[b], split) for a, b in synthetic)]
    parts = np.vstack([np.arange(len(masks)).repeat(2).reshape(-1, 2), synthetic])

    steps = observed_steps(frames)
    router = Router(trajectory_graph(isomap(shape_distances(postures), steps), steps))
    posture_at = {frame: posture for posture, frame in enumerate(frames.tolist())}
    start, end = posture_at.get(gap.start - 1), posture_at.get(gap.stop)
    route = router.route(len(gap), start, end, candidates=CANDIDATES)
    return LingRoute(parts[route.postures], split, route.widening)


def ling_layer(cutouts: Cutouts, plan: Plan) -> Layer:
    """The subject's postures as `ling_route` chooses them, pasted along a straight line."""
    bank, gap = plan.bank, plan.gap
    ends = gap.start - 1, gap.stop
    known = {f: p for f, p in sorted(bank.own.items()) if bank.whole[p] or f in ends}
    postures = np.array(list(known.values()))
    width, height = size_of(bank.visible[0])
    size = 2 * width, 2 * height
    grid = bank.grid @ resizing(size, (width, height))
    masks = np.array(
        [_silhouette(cutouts.scene, bank, posture, grid, size) for posture in postures]
    )
    centres, scales = plan.path
    travel = centres[-1] - centres[0]
    direction = tuple(travel) if np.hypot(*travel) > 0.1 * scales[0] else (0, 0)
    route = ling_route(masks, np.array(list(known)), gap, direction)
    parts = postures[route.parts]
    path = np.linspace(centres[0], centres[-1], len(centres)), scales
    stage = set_stage(cutouts, plan.subject, bank, gap, path, set(parts.ravel()), STAGE_PIXELS)
    ones = np.ones(masks.shape[1:], np.float32)
    second = recombine(0 * ones, ones, route.split)
    second = pulled(second, np.linalg.inv(grid) @ stage.grid, stage.size, cv2.BORDER_REPLICATE)

    def draw(time: int) -> Drawing:
        upper, lower = (stage.donor(bank, posture) for posture in parts[time - 1])
        return faded(upper, 1 - second) + faded(lower, second)

    return Layer(stage, draw)


def _silhouette(
    scene: Scene, bank: Bank, posture: int, grid: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    seen = bank.sighting(posture)
    view = scene.camera.view(seen.frame) if bank.tracks[posture].zone is None else np.eye(3)
    to_mask = translation(-seen.x, -seen.y) @ view @ bank.to_world(posture) @ grid
    return pulled(seen.mask * 255, to_mask, size) > 127
