"""DETR as a person detector, for the benchmarks. Needs torch and transformers, and not timm."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

MODEL = "facebook/detr-resnet-50"
PERSON, SURE = 1, 0.7
# DETR was trained from this shorter side up.
SHORTER_SIDE = 480
_MEAN, _DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
# From timm's names for the backbone's weights to those of transformers' own ResNet.
_RENAMED = (
    (r"model\.conv1", "model.embedder.embedder.convolution"),
    (r"model\.bn1", "model.embedder.embedder.normalization"),
    (r"layer(\d)\.(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.{m[2]}"),
    (r"conv(\d)", lambda m: f"layer.{int(m[1]) - 1}.convolution"),
    (r"bn(\d)", lambda m: f"layer.{int(m[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
)


class Detr:
    """From an RGB picture to the (N, 4) boxes of the people in it."""

    def __init__(self) -> None:
        labels = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())["id2label"]
        config = DetrConfig(
            backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=len(labels)
        )
        weights = {}
        for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
            for old, new in _RENAMED if "backbone" in name else ():
                name = re.sub(old, new, name)
            if not name.endswith("num_batches_tracked"):
                weights[name] = tensor
        self._model, report = DetrForObjectDetection.from_pretrained(
            None, config=config, state_dict=weights, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"{MODEL} lacks {sorted(report['missing_keys'])[:3]}")

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        zoom = SHORTER_SIDE / min(image.shape[:2])
        pixels = (cv2.resize(image, None, fx=zoom, fy=zoom) / np.float32(255) - _MEAN) / _DEVIATION
        found = self._model(torch.from_numpy(pixels).permute(2, 0, 1)[None])
        boxes = found.pred_boxes[0][found.logits[0].softmax(-1)[:, PERSON] > SURE].numpy()
        centres, halves = boxes[:, :2], boxes[:, 2:] / 2
        return np.hstack([centres - halves, centres + halves]) * (image.shape[1::-1] * 2)
