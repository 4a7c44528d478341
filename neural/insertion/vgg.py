"""The first three blocks of VGG, for the perceptual baseline."""

import logging
import os
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import conv2d, max_pool2d

from neural.errors import ModelError

MODELS = ("timm/vgg19.tv_in1k", "timm/vgg16.tv_in1k")  # the paper's, and the next best
# The convolutions' places in `features`, which both models share up to relu3_3.
_BLOCKS = ((0, 2), (5, 7), (10, 12, 14))
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Vgg:
    """Gives relu2_2 and relu3_3. It is no module, which keeps it out of the checkpoints."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._blocks = [
            [(weights[f"features.{i}.weight"], weights[f"features.{i}.bias"]) for i in block]
            for block in _BLOCKS
        ]

    @classmethod
    def load(cls, device: torch.device, file: str | os.PathLike[str] | None = None) -> "Vgg":
        """From a safetensors file with torchvision's names, or else from the Hugging Face hub."""
        from safetensors import SafetensorError, safe_open

        file = Path(file).expanduser() if file else _downloaded()
        try:
            with safe_open(file, "pt", str(device)) as stored:
                names = stored.keys()
                return cls({k: stored.get_tensor(k) for k in names if k.startswith("features.")})
        except (OSError, KeyError, SafetensorError):
            raise ModelError(f"{file} is not the model.safetensors of {MODELS[0]}") from None

    def __call__(self, clips: Tensor) -> list[Tensor]:
        mean, deviation = clips.new_tensor([_MEAN, _DEVIATION])[..., None, None]
        hidden = ((clips.flatten(0, 1) + 1) / 2 - mean) / deviation
        maps: list[Tensor] = []
        for block in self._blocks:
            hidden = max_pool2d(hidden, 2) if maps else hidden
            for weight, bias in block:
                hidden = conv2d(hidden, weight, bias, padding=1).relu()
            maps.append(hidden)
        return maps[1:]


def _downloaded() -> Path:
    from huggingface_hub import hf_hub_download

    for name in MODELS:
        try:
            return Path(hf_hub_download(name, "model.safetensors"))
        except OSError:
            logging.getLogger(__name__).warning("%s cannot be downloaded", name)
    raise ModelError("cannot download VGG; check the connection, or give its file with --vgg")
