"""Inception v3's pooled features, for FID, computed straight from timm's weights.

timm itself needs torchvision, which does not import beside every build of torch.
"""

import os
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, interpolate, max_pool2d

from compositing.levels import as_float
from posture.errors import InputError

MODEL = "timm/inception_v3.tv_in1k"
SIDE, BATCH = 299, 8


class Inception:
    """Szegedy et al. 2016, with each batch normalisation folded into its convolution."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._layers = {}
        for name in (key.removesuffix(".conv.weight") for key in weights if ".conv." in key):
            gain = weights[f"{name}.bn.weight"] / (weights[f"{name}.bn.running_var"] + 1e-3).sqrt()
            bias = weights[f"{name}.bn.bias"] - gain * weights[f"{name}.bn.running_mean"]
            self._layers[name] = weights[f"{name}.conv.weight"] * gain[:, None, None, None], bias

    def __call__(self, images: Tensor) -> Tensor:
        """From (N, 3, 299, 299) pixels between -1 and 1 to (N, 2048)."""
        x = self._conv(self._conv(images, "Conv2d_1a_3x3", 2, 0), "Conv2d_2a_3x3", 1, 0)
        x = self._conv(max_pool2d(self._conv(x, "Conv2d_2b_3x3"), 3, 2), "Conv2d_3b_1x1")
        x = max_pool2d(self._conv(x, "Conv2d_4a_3x3", 1, 0), 3, 2)
        for block in ("5b", "5c", "5d"):
            x = self._mixed(x, block, "1x1", "5x5", "3x3dbl")
        x = self._reduced(x, "6a", "3x3", "3x3dbl")
        for block in ("6b", "6c", "6d", "6e"):
            x = self._mixed(x, block, "1x1", "7x7", "7x7dbl")
        x = self._reduced(x, "7a", "3x3", "7x7x3")
        for block in ("7b", "7c"):
            x = self._mixed(x, block, "1x1", "3x3", "3x3dbl")
        return x.mean(dim=(2, 3))

    def _conv(self, x: Tensor, name: str, stride: int = 1, padding: int | str = "same") -> Tensor:
        return conv2d(x, *self._layers[name], stride, padding).relu_()

    def _mixed(self, x: Tensor, block: str, *branches: str) -> Tensor:
        pooled = self._conv(avg_pool2d(x, 3, 1, 1), f"Mixed_{block}.branch_pool")
        return torch.cat([*(self._branch(x, block, branch) for branch in branches), pooled], 1)

    def _reduced(self, x: Tensor, block: str, *branches: str) -> Tensor:
        halves = (self._branch(x, block, branch, halve=True) for branch in branches)
        return torch.cat([*halves, max_pool2d(x, 3, 2)], 1)

    def _branch(self, x: Tensor, block: str, branch: str, halve: bool = False) -> Tensor:
        """Its layers are numbered in order. A last pair, `a` and `b`, lie side by side."""
        stem = f"Mixed_{block}.branch{branch}"
        names = sorted(name for name in self._layers if f"{name}_".startswith(f"{stem}_"))
        ends = 2 if names[-1].endswith("b") else 1
        for name in names[:-ends]:
            x = self._conv(x, name)
        if halve:
            return self._conv(x, names[-1], 2, 0)
        return torch.cat([self._conv(x, name) for name in names[-ends:]], 1)


def features(frames: Iterable[np.ndarray], model: str | None = None) -> np.ndarray:
    network, rows = _loaded(model or MODEL), [torch.empty(0, 2048)]
    images = map(_prepared, frames)
    with torch.inference_mode():
        while batch := list(islice(images, BATCH)):
            rows.append(network(torch.cat(batch).contiguous(memory_format=torch.channels_last)))
    return torch.cat(rows).numpy()


def _prepared(frame: np.ndarray) -> Tensor:
    pixels = torch.from_numpy(as_float(frame)).permute(2, 0, 1)[None] / 127.5 - 1
    return interpolate(pixels, (SIDE, SIDE), mode="bilinear", antialias=True)


@lru_cache(maxsize=1)
def _loaded(model: str) -> Inception:
    try:
        path = model if os.path.isfile(model) else hf_hub_download(model, "model.safetensors")
        weights = load_file(path)
        _ = weights["Mixed_7c.branch_pool.conv.weight"]
        return Inception(weights)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(
            f"cannot load Inception v3 from {model} ({type(error).__name__}); "
            "check the connection, or give its model.safetensors file"
        ) from error
