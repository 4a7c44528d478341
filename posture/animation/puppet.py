"""One object on its path: planned from its repertoire, and painted frame by frame."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from compositing.geometry import corners, grid, scaling, transformed, translation
from posture.animation.gait import Gait, plan_gait
from posture.animation.paths import centres_of, heights_of
from posture.animation.repertoire import Repertoire
from posture.repair.drawing import Drawing, morph, moved, paint, plain
from posture.scene.cutouts import Box, Picture, box_around

# A first box that is drawn beside the object's centre is caught up with in this time.
SETTLING_SECONDS = 0.5
# In body heights: where the legs bend from and fully so, and how far a foot gets from the hip.
HIP, ANKLE, LONGEST_REACH = -0.5, -0.1, 0.45
STAGE_DENSITY = 56  # pixels for a body height, at which morphs and bends are worked out
STAGE_MARGIN = 0.15


@dataclass(frozen=True, eq=False)
class Puppet:
    """Times count from the path's first key. `pictures` must hold those of `postures`."""

    repertoire: Repertoire
    gait: Gait
    grounds: np.ndarray  # (T, 2) in the result's pixels
    heights: np.ndarray  # (T,) pixels for a body height
    pictures: dict[int, Picture] = field(default_factory=dict)

    @property
    def postures(self) -> list[int]:
        return np.unique(self.repertoire.postures[[self.gait.states, self.gait.partners]]).tolist()

    def painted(self, time: int, size: tuple[int, int]) -> tuple[Box, np.ndarray] | None:
        """Its box in a frame of `size` and its premultiplied RGBA there, if it is in view."""
        gait, height = self.gait, self.heights[time]
        states, shares = [gait.states[time]], [1 - gait.shares[time]]
        if gait.shares[time]:
            states, shares = [*states, gait.partners[time]], [*shares, gait.shares[time]]
        to_frame = translation(*self.grounds[time]) @ scaling(height, height)
        outline = np.vstack([self._outline(state) for state in states])
        slack = LONGEST_REACH * np.abs(gait.bends[time]) + np.abs(gait.leans[time])
        reach = np.array([outline.min(axis=0) - slack, outline.max(axis=0) + slack])
        box = box_around(transformed(reach, to_frame), size)
        if box[0] == box[2] or box[1] == box[3]:
            return None
        drawing = moved(morph([self._drawing(state) for state in states], shares), self._warp(time))
        to_stage = np.linalg.inv(to_frame @ self._stage[0]) @ translation(*box[:2])
        return box, paint(drawing, to_stage, (box[2] - box[0], box[3] - box[1]))

    def _drawing(self, state: int) -> Drawing:
        picture = partial(self.pictures.__getitem__, self.repertoire.postures[state])
        return plain(picture, self.repertoire.to_world(state) @ self._stage[0], self._stage[1])

    def _outline(self, state: int) -> np.ndarray:
        """The corners of a state's picture, in body heights from its ground point."""
        picture = self.pictures[self.repertoire.postures[state]]
        to_picture = picture.from_world @ self.repertoire.to_world(state)
        outline = corners((0, 0, *picture.image.shape[1::-1])) - 0.5
        return transformed(outline, np.linalg.inv(to_picture))

    @cached_property
    def _stage(self) -> tuple[np.ndarray, tuple[int, int]]:
        """The matrix from the stage's pixels to body heights, and its size."""
        outline = np.vstack([self._outline(state) for state in np.unique(self.gait.states)])
        low, high = np.percentile(outline, (5, 95), axis=0) + [[-STAGE_MARGIN], [STAGE_MARGIN]]
        width, height = np.ceil((high - low) * STAGE_DENSITY).astype(int).tolist()
        return translation(*low) @ scaling(1 / STAGE_DENSITY, 1 / STAGE_DENSITY), (width, height)

    def _warp(self, time: int) -> np.ndarray:
        """The flow on the stage that bends the stride and leans the trunk."""
        (stretch, tilt), (lean_x, lean_y) = self.gait.bends[time], self.gait.leans[time]
        across, legs = self._body_map
        reach = np.clip(across / (1 + legs * float(stretch)), -LONGEST_REACH, LONGEST_REACH) * legs
        pairs = (stretch, lean_x), (tilt, lean_y)
        shifts = [float(bend) * reach + float(lean) * (1 - legs) for bend, lean in pairs]
        return -STAGE_DENSITY * np.dstack(shifts)

    @cached_property
    def _body_map(self) -> tuple[np.ndarray, np.ndarray]:
        """For each stage pixel, how far right of the hip it is, and how much it is of the legs."""
        across, down = transformed(grid(self._stage[1]), self._stage[0]).transpose(2, 0, 1)
        legs = np.clip((down - HIP) / (ANKLE - HIP), 0, 1) * self.repertoire.legged
        return across.copy(), legs.astype(np.float32)


def plan_puppet(
    repertoire: Repertoire,
    start: int,
    from_world: np.ndarray,
    boxes: np.ndarray,
    cameras: np.ndarray,
    rate: float,
) -> Puppet:
    """Follow (T, 4) `boxes` from state `start`, which `from_world` takes into the first frame.

    The object keeps its size and changes it as the boxes do. `cameras` are the (T - 1, 3, 3)
    homographies from each frame to the next, since the feet must keep to the ground.
    """
    times, known = np.arange(len(boxes)), np.isfinite(boxes[:, 0])
    boxes = np.column_stack([np.interp(times, times[known], side) for side in boxes[known].T])
    ground, top = transformed(
        np.array([[0.0, 0], [0, -1]]), from_world @ repertoire.to_world(start)
    )
    heights = np.hypot(*(top - ground)) * heights_of(boxes) / heights_of(boxes[0])
    grounds = centres_of(boxes) - 0.5 + np.outer(heights, (0, repertoire.stature / 2))
    grounds += np.outer(np.maximum(1 - times / (SETTLING_SECONDS * rate), 0), ground - grounds[0])
    carried = np.einsum("tij,tj->ti", cameras, np.column_stack([grounds, times * 0 + 1])[:-1])
    steps = (grounds[1:] - carried[:, :2] / carried[:, 2:]) / heights[1:, None]
    gait = plan_gait(repertoire, start, np.vstack([(0, 0), np.cumsum(steps, axis=0)]), rate)
    return Puppet(repertoire, gait, grounds + gait.offsets * heights[:, None], heights)
