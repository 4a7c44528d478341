"""Rendering with a trained insertion generator."""

import os

import numpy as np
import torch

from neural.checkpoint import Checkpoint
from neural.insertion.networks import Generator
from neural.insertion.settings import Settings
from neural.tensors import choose_device, from_images


class Inserter:
    """Renders one object's frames in order, each with the results before it."""

    def __init__(self, generator: Generator) -> None:
        self._generator, self.settings = generator.eval(), generator.settings
        self._history = generator.new_history()

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | torch.device = "auto") -> "Inserter":
        checkpoint = Checkpoint.load(path, "insertion")
        with checkpoint.unpacking(path):
            generator = Generator(Settings(**checkpoint.settings))
            generator.load_state_dict(checkpoint.part("generators.0"))
        return cls(generator.to(choose_device(device)))

    def forget(self) -> None:
        """Drop the history, since the next frame does not follow the last."""
        self._history.clear()

    @torch.inference_mode()
    def __call__(self, u: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next frame's layer and its (H, W) opacity, as float32.

        The object's patch `u`, the place's `r` and the layer are (H, W, 3) at the size of the
        settings, with levels from 0 to 255.
        """
        device = self._generator.head.weight.device
        given, place = (from_images(patch[None], device) for patch in (u, r))
        result = self._generator.step(given, place, self._history)
        layer = (result.layer[0].permute(1, 2, 0).contiguous() + 1) * 127.5
        return layer.cpu().numpy(), result.matte[0, 0].cpu().numpy()
