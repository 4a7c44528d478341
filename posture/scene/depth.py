"""Which of two bodies is in front."""

import numpy as np

from compositing.boxes import overlaps
from posture.ranges import runs


def in_front(boxes: np.ndarray, others: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """For two bodies' (T, 4) boxes, the frames in which the other one hides part of the first.

    `lead` is how much lower its feet are in the picture. Two bodies do not pass through each
    other, so one order holds for as long as they overlap. A box of NaN overlaps nothing.
    """
    overlap, hides = np.nan_to_num(overlaps(boxes, others)), np.zeros(len(boxes), bool)
    for meeting in runs(overlap):
        hides[meeting] = lead[meeting] @ overlap[meeting] > 0
    return hides
