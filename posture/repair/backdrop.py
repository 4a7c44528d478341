"""The background of the lost frames."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from compositing.filters import blurred, difference, square
from compositing.geometry import corners, pulled, scaling, translation
from posture.repair.drawing import paint, plain
from posture.repair.glide import Side, glide
from posture.repair.stage import SMALLEST_SIDE
from posture.scene.cutouts import Cutouts, Picture
from posture.scene.tracks import Track

STAGE_PIXELS = 150_000


def backdrop(
    cutouts: Cutouts, gap: range, subjects: Sequence[Track]
) -> Callable[[int], np.ndarray]:
    """A function from a lost frame's number to its float32 background, without the subjects.

    It is the good frames at the ends, with flow between them for whatever else moves.
    """
    scene = cutouts.scene
    ends = [frame for frame in (gap.start - 1, gap.stop) if frame in scene.masks]
    emptied = [cutouts.emptied(frame, subjects) for frame in ends]

    def blended(frame: int) -> np.ndarray:
        share = (frame - gap.start + 1) / (len(gap) + 1)
        return cv2.addWeighted(emptied[0], 1 - share, emptied[-1], share, 0)

    if scene.camera.fixed and (len(ends) == 1 or _is_calm(emptied, scene.window.size, subjects)):
        return blended
    to_world, size = _stage(cutouts, [*ends, *gap])

    def side(frame: int, image: np.ndarray) -> Side:
        picture = Picture(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), cutouts.from_world(frame))
        ones = np.ones(scene.window.size[::-1], np.float32)
        seen = cv2.erode(pulled(ones, scene.camera.view(frame) @ to_world, size), square(1))
        return Side(plain(lambda: picture, to_world, size), None, seen)

    first, *last = map(side, ends, emptied)
    draw = glide(first, last[0], len(gap) + 1) if last else lambda _: first.filmed

    def flowed(frame: int) -> np.ndarray:
        to_stage = np.linalg.inv(cutouts.from_world(frame) @ to_world)
        image = paint(draw(frame - gap.start + 1), to_stage, cutouts.size)
        return cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)

    return flowed


def _stage(cutouts: Cutouts, frames: Sequence[int]) -> tuple[np.ndarray, tuple[int, int]]:
    """The matrix to the world, and the size, of a canvas that holds all the frames' views."""
    scene = cutouts.scene
    outline = corners((0, 0, *scene.window.size)) - 0.5
    points = np.vstack([scene.camera.to_world(frame, outline) for frame in frames])
    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    zoom = min((STAGE_PIXELS / extent.prod()) ** 0.5, cutouts.size[0] / scene.window.size[0])
    width, height = np.maximum(np.ceil(extent * zoom), SMALLEST_SIDE).astype(int).tolist()
    return translation(*low) @ scaling(1 / zoom, 1 / zoom) @ translation(0.5, 0.5), (width, height)


def _is_calm(images: list[np.ndarray], size: tuple[int, int], subjects: Sequence[Track]) -> bool:
    """Whether nothing moves between two backgrounds, so that they can simply be blended."""
    first, second = (cv2.resize(image, size) for image in images)
    changed = blurred(difference(first, second), 1.0) > 14
    for subject in subjects:
        if subject.zone is not None:
            changed &= subject.zone == 0
    return bool(changed.mean() < 0.001)
