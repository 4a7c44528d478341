"""Measures of restored frames against the true ones. Pictures are RGB, uint8 or uint16."""

from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np
from numpy.typing import ArrayLike

from compositing.filters import blurred, largest_channel, square
from compositing.levels import as_float

BEST_PSNR = 100.0  # stands for infinity, which has no mean and no place in JSON
CHANGE = 20  # grey levels


def squared_errors(result: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The (H, W) mean over the channels, on a scale of 0 to 255."""
    error = cv2.subtract(as_float(result), as_float(truth))
    return cv2.transform(error * error, np.full((1, 3), 1 / 3))


def psnr(mean_squared_error: float) -> float:
    """In decibels."""
    return min(float(10 * np.log10(255**2 / max(mean_squared_error, 1e-12))), BEST_PSNR)


def ssim_map(result: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Wang et al.'s (H, W) structural similarity of the luma, in an 11-pixel Gaussian window."""

    def mean(image: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(image, (11, 11), 1.5)

    x, y = (cv2.cvtColor(as_float(image), cv2.COLOR_RGB2GRAY) for image in (result, truth))
    mean_x, mean_y = mean(x), mean(y)
    product, squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    light = (2 * product + (0.01 * 255) ** 2) / (squares + (0.01 * 255) ** 2)
    shared, spread = mean(x * y) - product, mean(x * x + y * y) - squares
    return light * (2 * shared + (0.03 * 255) ** 2) / (spread + (0.03 * 255) ** 2)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of bool masks (..., H, W); NaN where both are empty."""
    with np.errstate(invalid="ignore"):
        return (first & second).sum(axis=(-2, -1)) / (first | second).sum(axis=(-2, -1))


def smoothness(steps: ArrayLike, true_steps: ArrayLike) -> float:
    """1 if a clip changes from frame to frame as much as the truth does, in every step.

    Stalls and jumps both lower it. A plain penalty on change would favour a frozen picture.
    """
    most = np.maximum(steps, true_steps).sum()
    return float(np.minimum(steps, true_steps).sum() / most) if most else 1.0


def changing_pixels(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """The bool mask of what does not stay the same through some frames, with a rim."""
    images = [blurred(image, 1.0) for image in thumbnails]
    span = largest_channel(reduce(cv2.max, images) - reduce(cv2.min, images))
    return cv2.dilate((span > CHANGE).view(np.uint8), square(2)) > 0


def moving_pixels(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """`changing_pixels`, or the whole picture if it is still."""
    mask = changing_pixels(thumbnails)
    return mask if mask.any() else ~mask


def known_mean(values: ArrayLike) -> float:
    """The mean of those values that are not NaN, or NaN without any."""
    values = np.asarray(values, float)
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan
