"""What is still visible of a half-hidden subject, as evidence of its posture and its place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solveh_banded

from compositing.geometry import corners, pulled, scaling, size_of, translation
from posture.repair.borrow import donors_at
from posture.repair.paths import own_path
from posture.repair.routes import Planner
from posture.repair.subjects import Plan
from posture.scene.bank import Bank
from posture.scene.model import Scene
from posture.scene.tracks import Sighting

OUTLINE_SAY = 0.4
FRAME_SAY = 0.15
POW = 1
DEAD = 0.03
# How far from its expected place the subject is looked for, in body heights, across and down.
SEARCH = np.array([0.2, 0.08])
# The cost of lying at the end of that range, in units of the postures' spread.
STRAY_COST = 0.1
# What a fully visible body's place counts for, against a smooth path.
PLACE_SAY = 12.0


@dataclass(frozen=True)
class Glimpse:
    """What one frame shows of a subject, and where it would show, as uint8 up to 255."""

    seen: Sighting | None
    view: np.ndarray


class Witness:
    """Compares each posture, at each place near the expected one, with a gap's glimpses."""

    def __init__(self, gap: range, glimpses: Sequence[Glimpse], resident: bool) -> None:
        self._gap, self._glimpses, self._resident = gap, glimpses, resident

    def self_costs(self, scene: Scene, planner: Planner) -> np.ndarray:
        """The (len(gap), N) negative log self-probabilities of the MRF."""
        bank = planner.bank
        self._path = own_path(bank, self._gap, scene.window.source.rate)
        grid, size = bank.grid, size_of(bank.visible[0])
        donors = np.array([_softened(patch) for patch in bank.patches])
        self._pitch, self._half = np.diag(grid)[:2], -grid[:2, 2]
        self._sharpness = np.array(
            [2 * (np.diff(donors, axis=a) ** 2).sum() / len(bank) for a in (2, 1)]
        )
        self._spread = 2 * float(donors.var(axis=0).sum()) + 1e-6
        if not self._resident:
            self._reach_glimpses(scene, bank)
        across, down = self._reach = np.ceil(SEARCH / self._pitch * (not self._resident)).astype(
            int
        )
        wide, grid = (size[0] + 2 * across, size[1] + 2 * down), grid @ translation(-across, -down)
        flat, energies = (
            donors.reshape(len(bank), -1),
            (donors**2).sum(axis=3).reshape(len(bank), -1),
        )
        self._costs = np.empty(
            (len(self._gap), 2 * down + 1, 2 * across + 1, len(bank)), np.float32
        )
        for costs, frame, glimpse, centre, scale in zip(
            self._costs, self._gap, self._glimpses, self._path[0][1:], self._path[1][1:]
        ):
            to_world = translation(*centre) @ scaling(scale, scale) @ grid
            view = _shrunk(glimpse.view, scene.camera.view(frame) @ to_world, wide) / 255
            view = cv2.erode(view, np.ones((3, 3), np.uint8))
            shown = np.zeros((*view.shape, 4), np.float32)
            if glimpse.seen:
                shown = self._patch(scene, glimpse.seen, to_world, wide) * view[..., None]
            # The squared difference, less the glimpse's own square, which no choice changes.
            views = sliding_window_view(view, size[::-1]).reshape(-1, energies.shape[1])
            shows = sliding_window_view(shown, (*size[::-1], 4)).reshape(-1, flat.shape[1])
            costs[:] = (views @ energies.T - 2 * shows @ flat.T).reshape(costs.shape)
        y, x = np.ogrid[-down : down + 1, -across : across + 1]
        stray = (x / max(across, 1)) ** 2 + (y / max(down, 1)) ** 2
        self._costs += (STRAY_COST * self._spread * stray[..., None]).astype(np.float32)
        self._best = self._costs.min(axis=(1, 2)) / self._spread
        costs = self._best - self._best.min(axis=1, keepdims=True)
        return FRAME_SAY * planner.spread * costs**POW

    def fitted(self, plan: Plan) -> Plan:
        """The plan with its donors in step with the glimpses, and its path through them."""
        if not hasattr(self, "_costs"):
            return plan
        (centres, scales), count = plan.path, len(self._gap) + 2
        wanted, says = np.zeros((2, count, 2))
        for time, costs in enumerate(self._costs, start=1):
            donors = donors_at(plan.strands, time) if plan.strands else {}
            donors = donors or {int(self._best[time - 1].argmin()): 1.0}
            surface = np.average(
                costs[..., list(donors)], axis=2, weights=[np.mean(say) for say in donors.values()]
            )
            shift, bend = _lowest(surface)
            place = self._path[0][time] + (shift - self._reach) * self._pitch * scales[time]
            wanted[time] = place - centres[time]
            says[time] = PLACE_SAY * np.clip(bend / (self._sharpness + 1e-6), 0, 1) ** 2
        for time, frame in ((0, plan.gap.start - 1), (-1, plan.gap.stop)):
            says[time] = 1e6 * (frame in plan.bank.own)
        shifts = _smoothly(wanted, says)
        shifts *= 1 - np.exp(-((np.abs(shifts).max() / (DEAD * scales.mean())) ** 4))
        return replace(plan, path=(centres + shifts, scales))

    def _patch(
        self, scene: Scene, seen: Sighting, to_world: np.ndarray, size: tuple[int, int]
    ) -> np.ndarray:
        image, to_frame = (
            scene.window.thumbnails[seen.frame],
            scene.camera.view(seen.frame) @ to_world,
        )
        if not self._resident:
            image, to_frame = image[seen.region], translation(-seen.x, -seen.y) @ to_frame
        layer = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
        layer = layer if self._resident else layer * seen.mask[..., None]
        return _softened(_shrunk(layer, to_frame, size))

    def _reach_glimpses(self, scene: Scene, bank: Bank) -> None:
        """Bend the expected path until the body covers what is seen of it. It may have turned."""
        centres, scales = self._path
        for _ in range(2):
            wanted, says = np.zeros((2, len(scales), 2))
            for time, glimpse in enumerate(self._glimpses, start=1):
                if seen := glimpse.seen:
                    rows, columns = np.nonzero(seen.mask)
                    low, high = np.percentile([columns + seen.x, rows + seen.y], (4, 96), axis=1)
                    box = scene.camera.to_world(seen.frame, corners((*low, *high))) - centres[time]
                    half = 0.9 * self._half * scales[time]
                    wanted[time] = (box.max(axis=0) - half).clip(0) + (box.min(axis=0) + half).clip(
                        None, 0
                    )
                    says[time] = 0.1 * min(1, 10 * seen.area / scales[time] ** 2)
            says[0], says[-1] = (
                1e6 * (f in bank.own) for f in (self._gap.start - 1, self._gap.stop)
            )
            centres = centres + _smoothly(wanted, says)
        self._path = centres, scales


def _shrunk(image: np.ndarray, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`pulled` without aliasing, as float32."""
    fine = matrix @ translation(-0.25, -0.25) @ scaling(0.5, 0.5)
    large = pulled(image, fine, (2 * size[0], 2 * size[1]))
    return cv2.resize(large, size).astype(np.float32)


def _softened(patch: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(patch, (3, 3), 0.7) * np.array([1, 1, 1, OUTLINE_SAY], np.float32)


def _lowest(surface: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x, y of a surface's minimum to a fraction, and its curvature on each axis."""
    row, column = np.unravel_index(surface.argmin(), surface.shape)
    place, bends = np.array([column, row], float), np.zeros(2)
    for axis, (line, at) in enumerate(((surface[row], column), (surface[:, column], row))):
        if 0 < at < len(line) - 1:
            bends[axis] = line[at - 1] - 2 * line[at] + line[at + 1]
            place[axis] += (line[at - 1] - line[at + 1]) / (2 * bends[axis] + 1e-9)
    return place, bends


def _smoothly(wanted: np.ndarray, says: np.ndarray) -> np.ndarray:
    """The (T, 2) series that takes small steps and stays near each wanted value by its say."""
    bands = np.array([[-1.0], [2.0]]).repeat(len(wanted), axis=1)
    bands[1, [0, -1]] = 1
    return np.column_stack(
        [solveh_banded(bands + [0 * say, say + 1e-6], say * x) for x, say in zip(wanted.T, says.T)]
    )
