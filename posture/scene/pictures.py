"""A cut-out with its place in the world."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from compositing.boxes import box_of
from compositing.geometry import corners, resizing, size_of, transformed

# The opacity above which a pixel is body or hard shadow.
SOLID = 0.4
# With more of its pixels across one that is drawn, a picture would alias.
FINEST = 1.7


@dataclass(frozen=True, eq=False)
class Picture:
    """Premultiplied float32 RGBA pixels, and the matrix from world coordinates to them."""

    image: np.ndarray
    from_world: np.ndarray

    @cached_property
    def outlines(self) -> np.ndarray:
        """(2, 4, 2) world corners of the box around its solid part, and of the whole picture."""
        whole, solid = (0, 0, *size_of(self.image)), box_of(self.image[::2, ::2, 3] > SOLID)
        points = (
            np.array([corners(np.multiply(solid, 2) if any(solid) else whole), corners(whole)])
            - 0.5
        )
        return transformed(points, np.linalg.inv(self.from_world))

    @cached_property
    def halved(self) -> "Picture":
        return self.halve()

    def magnification(self, to_world: np.ndarray) -> float:
        """How many of its pixels lie across a pixel that `to_world` takes into the world."""
        (a, b, _), (c, d, _), (_, _, scale) = (self.from_world @ to_world).tolist()
        return abs(a * d - b * c) ** 0.5 / abs(scale)

    def suited(self, to_world: np.ndarray) -> "Picture":
        """Halved until it is not much finer than such pixels."""
        if self.magnification(to_world) <= FINEST or min(self.image.shape[:2]) < 4:
            return self
        return self.halved.suited(to_world)

    def halve(self) -> "Picture":
        size = size_of(self.image)
        half = (size[0] + 1) // 2, (size[1] + 1) // 2
        return Picture(cv2.resize(self.image, half), resizing(size, half) @ self.from_world)
