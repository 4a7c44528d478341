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
    (xs, ys), (width, height) = points.T.tolist(), size
    x0, x1 = (min(max(x, 0), width) for x in (min(xs) - margin, max(xs) + margin))
    y0, y1 = (min(max(y, 0), height) for y in (min(ys) - margin, max(ys) + margin))
    return math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)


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


def grown(box: Box | np.ndarray, size: tuple[int, int], margin: float = 0) -> Box:
    """The whole pixels within `margin` of a box, in a picture of `size`."""
    return box_around(np.reshape(box, (2, 2)), size, margin)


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
