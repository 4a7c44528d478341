"""Boxes x0, y0, x1, y1, in which pixel x covers x to x + 1."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

Box = tuple[int, int, int, int]


def region(box: Box) -> tuple[slice, slice]:
    return slice(box[1], box[3]), slice(box[0], box[2])


def box_around(points: np.ndarray, size: tuple[int, int], margin: float = 0) -> Box:
    """The whole pixels that cover `points`, within a picture of `size`. May be empty."""
    xs, ys = points.T.tolist()
    return grown((min(xs), min(ys), max(xs), max(ys)), size, margin)


def box_size(box: tuple[int, ...]) -> tuple[int, int]:
    return box[2] - box[0], box[3] - box[1]


def centres_of(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def heights_of(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 3] - boxes[..., 1]


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The areas that boxes (..., 4) have in common."""
    low = np.maximum(first[..., :2], second[..., :2])
    return np.maximum(np.minimum(first[..., 2:], second[..., 2:]) - low, 0).prod(axis=-1)


def areas_of(boxes: np.ndarray) -> np.ndarray:
    return overlaps(boxes, boxes)


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = overlaps(first, second)
    return shared / (areas_of(first) + areas_of(second) - shared)


def box_of(mask: np.ndarray) -> Box:
    """The box around what is set in a bool or uint8 mask; all 0 if nothing is."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return x, y, x + width, y + height


def grown(box: Sequence[float] | np.ndarray, size: tuple[int, int], margin: float = 0) -> Box:
    """The whole pixels within `margin` of a box, in a picture of `size`."""
    (x0, y0, x1, y1), (width, height) = box, size
    return (
        math.floor(min(max(x0 - margin, 0), width)),
        math.floor(min(max(y0 - margin, 0), height)),
        math.ceil(min(max(x1 + margin, 0), width)),
        math.ceil(min(max(y1 + margin, 0), height)),
    )


def meet(first: Sequence[float] | np.ndarray, second: Sequence[float] | np.ndarray) -> bool:
    """Whether two single boxes overlap."""
    return all(first[axis] < second[axis + 2] and second[axis] < first[axis + 2] for axis in (0, 1))


def common(first: Box, second: Box) -> Box:
    """The box that two which `meet` share."""
    x0, y0, x1, y1 = zip(first, second)
    return max(x0), max(y0), min(x1), min(y1)


def within(box: Box, outer: Box | None) -> tuple[slice, slice]:
    """The rows and columns of `box` in the part that `outer` holds."""
    x, y = outer[:2] if outer else (0, 0)
    return np.s_[box[1] - y : box[3] - y, box[0] - x : box[2] - x]
