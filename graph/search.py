"""Forward and backward prediction: the postures that each frame of a gap can hold."""

import numpy as np


def two_way_search(
    self_costs: np.ndarray, step_costs: np.ndarray, keep: int | None = None
) -> list[np.ndarray] | None:
    """For each frame, the postures that are reached both forwards and backwards.

    Parameters
    ----------
    self_costs : (T, N) cost of each posture in each frame, infinite where it is ruled out.
    step_costs : (N, N) cost of a step from row to column, infinite where it is ruled out.
    keep : the most postures a frame; those through which the cheapest routes pass.

    Returns
    -------
    T arrays of postures that hold the cheapest route, or None if the two searches do not meet.
    """
    forward = _predict(self_costs, step_costs)
    if np.isinf(forward[-1] + self_costs[-1]).all():
        return None
    backward = _predict(self_costs[::-1], np.ascontiguousarray(step_costs.T))[::-1]
    onward = self_costs + backward
    through = forward + onward
    # Where routes tie, the postures kept might not join up. So one whole route goes first.
    arrival = forward[0]
    for frame, costs in enumerate(onward):
        posture = (arrival + costs).argmin()
        through[frame, posture] = np.finfo(through.dtype).min
        arrival = step_costs[posture]
    order = through.argsort(axis=1, kind="stable")[:, :keep]
    return [best[np.isfinite(costs[best])] for best, costs in zip(order, through)]


def _predict(self_costs: np.ndarray, step_costs: np.ndarray) -> np.ndarray:
    """The (T, N) least cost of arriving at each posture in each frame, from the first frame."""
    arrival, routes = np.zeros_like(self_costs), np.empty_like(step_costs)
    for frame in range(1, len(self_costs)):
        np.add(step_costs, (arrival[frame - 1] + self_costs[frame - 1])[:, None], out=routes)
        routes.min(axis=0, out=arrival[frame])
    return arrival
