"""New postures from the parts of observed ones (Ling et al., section II-A)."""

from dataclasses import dataclass

import cv2
import numpy as np

_LEAST_SHARE = 0.15  # of the body's area in either part, so that a split does not cut off a foot
_SMOOTHING = 0.02  # of the profile's length: hides the ripples of single rows
_DONORS = 3  # tried for each part in each frame of a gap
_SEAM_OVERLAP = 0.6  # parts whose cut ends overlap less (IoU) make a broken body


@dataclass(frozen=True)
class Split:
    """The line ``normal · (x, y) = offset``, with x and y as shares of the width and height.

    The first part lies on the lesser side: above the line, for horizontal travel.
    """

    normal: tuple[float, float]
    offset: float

    def depth(self, shape: tuple[int, ...]) -> np.ndarray:
        """(H, W) pixels by which each lies inside the second part; negative in the first."""
        across = np.divide(self.normal, shape[1::-1])
        rows, columns = np.ogrid[: shape[0], : shape[1]]
        side = across[0] * (columns + 0.5) + across[1] * (rows + 0.5) - self.offset
        return (side / np.hypot(*across)).astype(np.float32)


def find_split(masks: np.ndarray, direction: tuple[float, float] = (1, 0)) -> Split:
    """Cut (N, H, W) aligned silhouettes along `direction`, between the parts that move most.

    The differences between all pairs are projected across the direction (fig. 2), and the cut is
    at that profile's deepest valley (fig. 3). Someone who does not travel is cut horizontally.
    """
    dx, dy = direction if any(direction) else (1, 0)
    across = np.array([-dy, dx]) / np.hypot(dx, dy)
    across *= np.sign(across[np.abs(across).argmax()])
    normal = across * masks.shape[:0:-1]
    depth = Split((normal[0], normal[1]), 0).depth(masks.shape[1:]).ravel()
    lines = np.rint(depth - depth.min()).astype(int)

    covered = masks.sum(axis=0).ravel()
    differences = covered * (len(masks) - covered)  # the pairs that differ at each pixel
    profile = np.bincount(lines, differences)
    profile = cv2.GaussianBlur(profile[None], (0, 0), _SMOOTHING * len(profile))[0]
    peaks = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    off_centre = np.abs(np.bincount(lines, covered).cumsum() / max(covered.sum(), 1) - 0.5)
    valleys = np.where(off_centre <= 0.5 - _LEAST_SHARE, peaks - profile, 0)
    line = np.lexsort((off_centre, -valleys))[0]  # without a valley, halve the body
    return Split((float(normal[0]), float(normal[1])), float(depth.min() + line + 0.5))


def recombine(
    first: np.ndarray, second: np.ndarray, split: Split, *, feather: float = 0.02
) -> np.ndarray:
    """The first part of `first` joined to the second part of `second` (fig. 4).

    Both are bool masks (H, W), or float layers (H, W) or (H, W, C) of any resolution that cover
    what the masks did. Layers are blended over a band `feather` times their height.
    """
    depth = split.depth(first.shape).reshape(first.shape[:2] + (1,) * (first.ndim - 2))
    if first.dtype == bool:
        return np.where(depth < 0, first, second)
    share = np.clip(0.5 + depth / max(feather * len(first), 1), 0, 1)
    return first + share * (second.astype(np.float32, copy=False) - first)


def useful_combinations(
    masks: np.ndarray, frames: np.ndarray, gap: range, split: Split, *, limit: int = 48
) -> np.ndarray:
    """At most `limit` pairs (M, 2) of postures whose first and second parts a gap can use.

    A part is of use k frames into the gap if, k frames before it was seen, it looked as it does
    just before the gap; and likewise backwards from the gap's end.
    """
    depth = split.depth(masks.shape[1:])
    first, second = (_misfits(masks[:, part], frames, gap) for part in (depth < 0, depth >= 0))
    seams = masks[:, np.abs(depth) <= 1]
    misfit: dict[tuple[int, int], float] = {}
    for firsts, seconds in zip(first, second):
        for a in firsts.argsort(kind="stable")[:_DONORS]:
            for b in seconds.argsort(kind="stable")[:_DONORS]:
                joins = (seams[a] & seams[b]).sum() >= _SEAM_OVERLAP * (seams[a] | seams[b]).sum()
                if a != b and joins and firsts[a] + seconds[b] < misfit.get((a, b), np.inf):
                    misfit[a, b] = firsts[a] + seconds[b]
    return np.array(sorted(misfit, key=misfit.__getitem__)[:limit], int).reshape(-1, 2)


def _misfits(parts: np.ndarray, frames: np.ndarray, gap: range) -> np.ndarray:
    """(L, N) pixels by which the runs through each part miss the gap's ends; infinite if unseen."""
    total, ends = np.zeros((2, len(gap), len(frames)))
    for end in np.flatnonzero(np.isin(frames, (gap.start - 1, gap.stop))):
        wanted = frames + (frames[end] - np.array(gap))[:, None]
        found = np.searchsorted(frames, wanted).clip(max=len(frames) - 1)
        seen = frames[found] == wanted
        total += seen * (parts != parts[end]).sum(axis=1)[found]
        ends += seen
    return np.where(ends > 0, total / ends.clip(min=1), np.inf)
