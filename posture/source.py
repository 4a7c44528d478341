"""Frame sources: anything that can give frame *i*, so that arrays and files share one code path."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np


class FrameSource(Protocol):
    """Upright RGB frames by number. Read from one thread; rising order is the cheapest."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""

    @property
    def rate(self) -> float:
        """Frames a second."""

    def __len__(self) -> int: ...

    def frame(self, index: int) -> np.ndarray:
        """The (H, W, 3) frame, uint8 or full-range uint16. The caller does not change it."""

    def thumbnail(self, index: int, size: tuple[int, int]) -> np.ndarray:
        """The frame reduced to `size` (width, height), always uint8."""


@dataclass(frozen=True)
class ArraySource:
    """A (T, H, W, 3) array as a frame source."""

    frames: np.ndarray
    rate: float = 30.0

    @property
    def size(self) -> tuple[int, int]:
        return self.frames.shape[2], self.frames.shape[1]

    def __len__(self) -> int:
        return len(self.frames)

    def frame(self, index: int) -> np.ndarray:
        return np.ascontiguousarray(self.frames[index])

    def thumbnail(self, index: int, size: tuple[int, int]) -> np.ndarray:
        return reduced(self.frame(index), size)


def reduced(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`image` at `size` (width, height) as uint8, without aliasing."""
    # Halving is several times as fast as an area filter at any other ratio.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    if image.shape[1::-1] != size:
        image = cv2.resize(image, size)
    return image if image.dtype == np.uint8 else cv2.convertScaleAbs(image, alpha=1 / 257)
