"""Generating video with a trained Xp-GAN."""

import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from neural.checkpoint import Checkpoint
from neural.errors import ModelError
from neural.tensors import choose_device, from_images, to_images
from neural.xpgan.networks import NOISE, XpGan, enlarged
from neural.xpgan.references import Boxes, foreground_mask
from neural.xpgan.settings import CLIP_FRAMES, STAGES, Settings


class Animator:
    """One scene's generator. Pictures are uint8 (H, W, 3) and boxes are in pixels, both at `size`.

    Without `refined`, it generates as it did before the adversarial stage.
    """

    def __init__(self, model: XpGan, *, refined: bool = True) -> None:
        self._model, self.size, self.layered = model, model.size, model.settings.layered
        self._refined = refined

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], device: str = "auto", *, refined: bool = True
    ) -> "Animator":
        checkpoint = Checkpoint.load(path, "xpgan")
        with checkpoint.unpacking(path):
            weights = checkpoint.part("model")
            height, width = weights["background.picture"].shape[1:]
            model = XpGan(Settings(**checkpoint.settings), (width, height))
            model.load_state_dict(weights)
        if model.stage + 1 < len(STAGES):
            raise ModelError(f"{path} is not trained to its last stage; repeat `posture train`")
        return cls(model.to(choose_device(device)), refined=refined)

    @torch.no_grad()
    def background(self, picture: np.ndarray) -> np.ndarray:
        """The scene without its objects, lit like the picture."""
        return to_images(self._model.background(picture))

    @torch.no_grad()
    def strangeness(self, picture: np.ndarray) -> float:
        """The share of the picture that is not this scene's background."""
        background = self._model.background(picture)[None]
        return (
            foreground_mask(from_images(picture[None], background.device), background).mean().item()
        )

    @torch.no_grad()
    def layers(
        self,
        opening: np.ndarray,
        boxes: Sequence[Boxes],
        looks: Mapping[int, tuple[np.ndarray, np.ndarray]] | None = None,
        seed: int = 0,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each frame's boxes, the colours and their float32 (H, W) opacity.

        Clips of 16 frames are chained: each opens on the last frame of the one before. Layered
        models keep each object's first looks instead, which cannot wear off: what its first box
        holds in the opening picture, unless `looks` gives a picture and a box for its id.
        """
        model, z = self._model, self._noise(seed)
        first = {id: (opening, box) for present in boxes[::-1] for id, box in present.items()}
        sprites = {id: model.sprite(*view) for id, view in {**first, **(looks or {})}.items()}
        for start in range(0, max(1, len(boxes) - 1), CLIP_FRAMES - 1):
            clip = boxes[start : start + CLIP_FRAMES]
            motion, content = model.references(
                sprites if self.layered else opening, clip, self.size
            )
            sketch = self._decoded(model.latents(motion[None], content[None]))
            content = content.expand(len(clip), -1, -1, -1)[None]
            for at in range(min(start, 1), len(clip)):
                colours, matte = model.layer(self._finished(sketch[:, [at]], content[:, [at]], z))
                opening = to_images(colours[0, 0])
                yield opening, matte[0, 0, 0].cpu().numpy()

    @torch.no_grad()
    def sample(self, seed: int = 0) -> np.ndarray:
        """A (16, H, W, 3) clip from the prior, with neither a picture nor boxes."""
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            sketch = self._decoded(self._model.prior(1, CLIP_FRAMES, self.size))
        raw = self._finished(sketch, torch.zeros_like(sketch), self._noise(seed))
        return to_images(self._model.shown(raw, self._model.background.picture)[0])

    def _noise(self, seed: int) -> Tensor:
        z = torch.randn(1, NOISE, generator=torch.Generator().manual_seed(seed))
        return z.to(self._model.stage.device)

    def _decoded(self, latents: Tensor) -> Tensor:
        return (self._model.decoder if self._refined else self._model.first_decoder)(latents)

    def _finished(self, sketch: Tensor, content: Tensor, z: Tensor) -> Tensor:
        if not self._refined:
            return enlarged(sketch)
        return self._model.super_resolution(sketch, content, z)
