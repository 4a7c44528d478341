"""`compositing.devices.Operations` on torch tensors. No other module here needs torch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from compositing.devices import Operations, gaussian_taps


class TensorOperations(Operations):
    """No convolutions or matrix products, which CUDA may round to TF32's three digits."""

    xp = torch

    def __init__(self, device: torch.device | str) -> None:
        self.device = device

    def put(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(array, np.float32, order="C")).to(self.device)

    def get(self, array: Tensor) -> np.ndarray:
        return array.contiguous().cpu().numpy()

    def weighted(self, image: Tensor, weight: Tensor) -> Tensor:
        return image * weight[..., None]

    def accumulate(self, total: Tensor, image: Tensor, factor: float) -> None:
        total.add_(image, alpha=factor)

    def as_colour(self, plane: Tensor) -> Tensor:
        return plane[..., None].expand(-1, -1, 3)

    def transformed(self, image: Tensor, matrix: np.ndarray) -> Tensor:
        rows = self.put(matrix)
        return (image[:, :, None] * rows[:, :3]).sum(-1) + rows[:, 3]

    def dot(self, first: Tensor, second: Tensor) -> Tensor:
        return (first * second).sum(-1)

    def sampled(self, image: Tensor, points: Tensor) -> Tensor:
        places = (2 * points[None] + 1) / points.new_tensor(image.shape[1::-1]) - 1
        return _by_plane(image, lambda x: functional.grid_sample(x, places, align_corners=False))

    def blurred(self, image: Tensor, sigma: float) -> Tensor:
        return self._filtered(image, gaussian_taps(sigma))

    def averaged(self, image: Tensor, radius: int) -> Tensor:
        return self._filtered(image, np.full(2 * radius + 1, 1 / (2 * radius + 1)))

    def dilated(self, mask: Tensor, radius: int) -> Tensor:
        return functional.max_pool2d(mask[None], 2 * radius + 1, 1, radius)[0]

    def eroded(self, mask: Tensor, radius: int) -> Tensor:
        return -self.dilated(-mask, radius)

    def cross_sum(self, image: Tensor) -> Tensor:
        total = image.clone()
        total[1:] += image[:-1]
        total[:-1] += image[1:]
        total[:, 1:] += image[:, :-1]
        total[:, :-1] += image[:, 1:]
        return total

    def halved(self, image: Tensor) -> Tensor:
        padding = 0, image.shape[1] % 2, 0, image.shape[0] % 2
        return _by_plane(image, lambda x: functional.avg_pool2d(functional.pad(x, padding), 2))

    def resized(self, image: Tensor, shape: tuple[int, int]) -> Tensor:
        return _by_plane(image, lambda x: functional.interpolate(x, shape, mode="bilinear"))

    def _filtered(self, image: Tensor, taps: np.ndarray) -> Tensor:
        def both_ways(planes: Tensor) -> Tensor:
            planes = functional.pad(planes, (len(taps) // 2,) * 4, mode="replicate")
            for axis in (2, 3):
                planes = (planes.unfold(axis, len(taps), 1) * weights).sum(-1)
            return planes

        weights = self.put(taps)
        return _by_plane(image, both_ways)


def _by_plane(image: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of (1, C, H, W) to an (H, W) or (H, W, C) image."""
    if image.ndim == 2:
        return function(image[None, None])[0, 0]
    return function(image.permute(2, 0, 1)[None])[0].permute(1, 2, 0)
