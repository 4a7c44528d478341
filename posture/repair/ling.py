"""Ling et al.'s posture sequence estimation as published, on silhouettes."""

from dataclasses import dataclass

import numpy as np

from graph import Router, observed_steps, trajectory_graph
from manifold import isomap
from posture.errors import InputError
from posture.shape import shape_distances
from posture.shape.synthesis import Split, find_split, recombine, useful_combinations

CANDIDATES = 128  # postures a frame in the MRF, whose cost is cubic in them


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
