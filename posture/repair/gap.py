"""Repair one gap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from posture.source import FrameSource

METHODS = ("auto", "ling", "flow")


@dataclass(frozen=True)
class Repair:
    """The new frames of one gap, drawn as they are asked for, and how far to trust them."""

    frames: Iterator[np.ndarray]
    method: str
    confidence: float
    notes: tuple[str, ...] = ()


def repair_gap(
    source: FrameSource,
    gap: range,
    *,
    unusable: Sequence[range] = (),
    method: str = "auto",
    donors: range | None = None,
) -> Repair:
    """Restore the frames of `gap`, never reading those or the `unusable` ones."""
    ends = [source.frame(i) for i in (gap.start - 1, gap.stop) if 0 <= i < len(source)]
    shares = np.linspace(0, 1, len(gap) + 2)[1:-1]
    frames = (np.rint(ends[0] * (1 - s) + ends[-1] * s).astype(ends[0].dtype) for s in shares)
    return Repair(frames, "crossfade", 0.0)
