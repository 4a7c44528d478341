"""Between stored pixels of any depth and float32 levels from 0 to 255."""

import cv2
import numpy as np


def as_float(image: np.ndarray) -> np.ndarray:
    """Pixels of any depth as float32 from 0 to 255."""
    return image * np.float32(1 / 257) if image.dtype == np.uint16 else image.astype(np.float32)


def quantised(image: np.ndarray, depth: np.dtype) -> np.ndarray:
    """The inverse of `as_float`, rounded and clipped."""
    if depth == image.dtype:
        return image
    gain, kind = (1, cv2.CV_8U) if depth == np.uint8 else (257, cv2.CV_16U)
    return cv2.addWeighted(image, gain, image, 0, 0, dtype=kind)
