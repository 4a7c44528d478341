"""The few operations that differ between NumPy arrays and torch tensors.

Keying, Poisson blending and compositing are written once, with operators and these. The device
follows the input: ``operations(image).blurred(image, 2)``. Images are float32 (H, W) or (H, W, 3).
"""

from typing import Any

import cv2
import numpy as np

from compositing.filters import square, weighted

Array = Any  # a NumPy array or a torch tensor

_CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.float32)


def gaussian_taps(sigma: float) -> np.ndarray:
    """Taps whose deviation is `sigma`, also where a sampled bell would be too narrow for that."""
    if sigma < 0.7:
        return np.array([sigma**2 / 2, 1 - sigma**2, sigma**2 / 2], np.float32)
    return cv2.getGaussianKernel(2 * round(3 * sigma) + 1, sigma, cv2.CV_32F).ravel()


class Operations:
    """On NumPy arrays, by OpenCV. `xp` has the functions that both libraries name alike."""

    xp: Any = np

    def put(self, array: np.ndarray) -> Array:
        """A NumPy array as float32 on this device."""
        return np.ascontiguousarray(array, np.float32)

    def get(self, array: Array) -> np.ndarray:
        return array

    def weighted(self, image: Array, weight: Array) -> Array:
        """(H, W, 3) times (H, W)."""
        return weighted(image, weight)

    def accumulate(self, total: Array, image: Array, factor: float) -> None:
        """``total += factor * image`` in one pass."""
        cv2.scaleAdd(image, factor, total, total)

    def as_colour(self, plane: Array) -> Array:
        """(H, W) as (H, W, 3)."""
        return cv2.merge([plane] * 3)

    def transformed(self, image: Array, matrix: np.ndarray) -> Array:
        """Each pixel's colour through a matrix of four columns."""
        return cv2.transform(image, matrix)

    def dot(self, first: Array, second: Array) -> Array:
        """The (H, W) product of two images' colours."""
        return cv2.transform(first * second, np.ones((1, 3)))

    def sampled(self, image: Array, points: Array) -> Array:
        """Bilinearly at the (H, W, 2) points x, y. Outside the image there is 0."""
        return cv2.remap(image, points, None, cv2.INTER_LINEAR)

    def blurred(self, image: Array, sigma: float) -> Array:
        taps = gaussian_taps(sigma)
        return cv2.sepFilter2D(image, -1, taps, taps, borderType=cv2.BORDER_REPLICATE)

    def averaged(self, image: Array, radius: int) -> Array:
        """The mean over a square."""
        return cv2.blur(image, (2 * radius + 1,) * 2, borderType=cv2.BORDER_REPLICATE)

    def dilated(self, mask: Array, radius: int) -> Array:
        return cv2.dilate(mask, square(radius))

    def eroded(self, mask: Array, radius: int) -> Array:
        return cv2.erode(mask, square(radius))

    def cross_sum(self, image: Array) -> Array:
        """Each pixel plus those of its four neighbours that exist."""
        return cv2.filter2D(image, -1, _CROSS, borderType=cv2.BORDER_CONSTANT)

    def halved(self, image: Array) -> Array:
        """The mean of each 2x2 block. A block that overhangs the edge is filled with zeros."""
        below, right = image.shape[0] % 2, image.shape[1] % 2
        if below or right:
            image = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT)
        return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    def resized(self, image: Array, shape: tuple[int, int]) -> Array:
        """Bilinearly, to (H, W)."""
        return cv2.resize(image, shape[::-1])


ON_ARRAYS = Operations()


def operations(array: Array) -> Operations:
    """Those for the library and the device that hold `array`."""
    if isinstance(array, np.ndarray):
        return ON_ARRAYS
    from compositing.tensors import TensorOperations

    return TensorOperations(array.device)
