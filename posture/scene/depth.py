"""Which of two bodies is in front."""

import numpy as np

from compositing.boxes import heights_of, overlaps
from posture.ranges import runs

PLAIN_LEAD = 0.15  # in heights


def in_front(boxes: np.ndarray, others: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """For two bodies' (T, 4) boxes, the frames in which the other one hides part of the first.

    `lead` is how much lower its feet are in the picture. Two bodies do not pass through each
    other, so where that is slight, one order holds for as long as they overlap. A box of NaN
    overlaps nothing.
    """
    overlap, hides = np.nan_to_num(overlaps(boxes, others)), np.zeros(len(boxes), bool)
    for meeting in runs(overlap):
        hides[meeting] = lead[meeting] @ overlap[meeting] > 0
    plain = (overlap > 0) & (np.abs(lead) > PLAIN_LEAD * heights_of(boxes))
    return np.where(plain, lead > 0, hides)
