"""The `auto` method on bare silhouettes, so that it can be scored as the paper's methods are."""

import numpy as np

from posture.ranges import runs
from posture.repair.gap import repair_gap
from posture.source import ArraySource


def auto_silhouettes(
    masks: np.ndarray, frames: np.ndarray, gap: range, direction: tuple[float, float] = (1, 0)
) -> np.ndarray:
    """The gap's (L, H, W) masks, from repairing a film of the aligned (N, H, W) `masks`."""
    film = np.zeros((max(frames[-1] + 1, gap.stop), *masks.shape[1:], 3), np.uint8)
    film[frames] = 255 * masks[..., None]
    absent = runs(~np.isin(np.arange(len(film)), frames))
    repair = repair_gap(ArraySource(film, 25), gap, unusable=absent)
    return np.array([image[..., 0] > 127 for image in repair.frames])
