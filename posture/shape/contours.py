"""Points on a silhouette's outline, and the reference points that its convex hull selects."""

import cv2
import numpy as np

from posture.shape.matching import hungarian


def contour_points(mask: np.ndarray, count: int) -> np.ndarray:
    """(count, 2) float32 x, y at even spaces round every piece and hole; (0, 2) if it is empty."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return np.empty((0, 2), np.float32)
    outline = np.concatenate(contours).reshape(-1, 2).astype(np.float32)
    # Neighbouring pixels are 1 or √2 apart; the jump to another piece is no part of the outline.
    travelled = np.hypot(*np.diff(outline, axis=0, append=outline[:1]).T).clip(1, 1.5).cumsum()
    return outline[np.searchsorted(travelled, np.arange(count) * travelled[-1] / count, "right")]


def hull_references(points: np.ndarray, count: int) -> np.ndarray:
    """Indices of `count` different `points`, nearest to even spaces round their convex hull.

    The hull's own corners differ in number from shape to shape, which matching does not allow.
    """
    if count == len(points):
        return np.arange(count)
    corners = cv2.convexHull(points).reshape(-1, 2) @ np.array([1, 1j])
    top = corners.imag.argmin()
    ring = np.concatenate([corners[top:], corners[: top + 1]])
    travelled = np.abs(np.diff(ring, prepend=ring[0])).cumsum()
    stations = np.interp(np.arange(count) * travelled[-1] / count, travelled, ring)
    costs = np.abs(stations[:, None] - points @ np.array([1, 1j]))
    return hungarian(costs.astype(np.float32)).astype(np.intp)
