"""The route across a gap: the two limits, the two-way search and the MRF, put together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from graph.mrf import max_product
from graph.search import two_way_search
from graph.trajectory import Limits, headings, motion_limits, node_points, rounding_error

if TYPE_CHECKING:
    import networkx as nx

WIDENINGS = (1.0, 1.25, 1.5, 2.0, 3.0, 5.0, np.inf)
_ANGLE_ROUNDING = 1e-3  # of a float32 arccos

End = int | Sequence[int] | Mapping[int, float] | np.ndarray | None


@dataclass(frozen=True)
class Route:
    """The postures chosen for a gap."""

    postures: np.ndarray  # (L,), one for each missing frame
    start: int | None  # the posture chosen for the frame before the gap; None at a free end
    end: int | None  # and for the frame after it
    cost: float  # the sum of the end, self, step and weighted turn costs
    widening: float  # the factor on both limits: 1 if they held, infinite if they were dropped


class Router:
    """Finds routes in one trajectory graph. Build it once; threads may share it."""

    def __init__(self, graph: nx.DiGraph, limits: Limits | None = None) -> None:
        self.graph = graph
        self.limits = limits or motion_limits(graph)
        points = node_points(graph)
        self._points, self._still = points.astype(np.float32), rounding_error(points)
        self._lengths = np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in self._points.T))
        self._observed = np.zeros(self._lengths.shape, bool)
        self._observed[tuple(np.array(list(graph.edges), int).reshape(-1, 2).T)] = True

    def route(
        self,
        length: int,
        start: End = None,
        end: End = None,
        *,
        self_costs: np.ndarray | None = None,
        step_costs: np.ndarray | None = None,
        turn_weight: float = 1.0,
        candidates: int | None = 16,
        widening: float = 1.0,
        infer: Callable[..., tuple[list[int], float]] = max_product,
    ) -> Route:
        """The cheapest `length` postures from `start` to `end` within the limits.

        Observed steps, and the turns between two of them, are always within the limits. If no
        route is, the limits are widened in steps. An infinite cost rules a choice out for good.

        Parameters
        ----------
        start, end : what may stand for the frames just before and after the gap: a posture,
            several (integers), a mapping from posture to cost, (N,) float costs, or None for a
            free end. The turns from the observed step into `start` and out of `end` count too.
        self_costs : (length, N) negative log self-probabilities.
        step_costs : (N, N) cost of a step from row to column, those at the ends included.
        turn_weight : the factor on the turn potential (eq. 8).
        candidates : the most postures a frame that the MRF weighs, at a cost that is cubic.
            None keeps all, which is exact.
        widening : the factor on the limits to begin with.
        infer : what chooses among the candidates, with the signature of `max_product`.
        """
        count = len(self._points)
        if length < 1 or (candidates is not None and candidates < 1):
            raise ValueError(f"{length=} and {candidates=} must both be at least 1")
        first, last = self._end_costs(start), self._end_costs(end)
        own = np.vstack([first, _costs("self_costs", self_costs, (length, count)), last])
        steps = _costs("step_costs", step_costs, (count, count))
        # Without costs all routes tie, and the postures worth keeping lie along observed steps.
        ranks = steps if step_costs is not None else (~self._observed).astype(np.float32)

        for factor in [widening, *(wider for wider in WIDENINGS if wider > widening)]:
            radius = factor * self.limits.radius + self._still if factor < np.inf else np.inf
            near = self._observed | (self._lengths <= radius)
            kept = two_way_search(own, np.where(near, ranks, np.inf), candidates)
            if kept is None:
                continue
            angle = factor * self.limits.angle + _ANGLE_ROUNDING
            pairs = [(a[:, None], b) for a, b in pairwise(kept)]
            moves = [np.where(near[pair], steps[pair], np.inf) for pair in pairs]
            if start is not None:
                moves[0] += self._end_turns(kept[0], kept[1], angle, turn_weight, self._observed)
            if end is not None:
                turns = self._end_turns(kept[-1], kept[-2], angle, turn_weight, self._observed.T)
                moves[-1] += turns.T
            legs = pairwise(self._legs(*pair, self._observed) for pair in pairs)
            choices, cost = infer(
                [costs[postures] for costs, postures in zip(own, kept)],
                moves,
                (self._turns(arriving, leaving, angle, turn_weight) for arriving, leaving in legs),
            )
            if cost < np.inf:
                path = [int(postures[choice]) for postures, choice in zip(kept, choices)]
                before = None if start is None else path.pop(0)
                after = None if end is None else path.pop()
                return Route(np.array(path), before, after, cost, factor)
        raise ValueError("infinite costs rule out every route")

    def _end_costs(self, end: End) -> np.ndarray:
        """One row of costs for the frame beside the gap, or no row at a free end."""
        count = len(self._points)
        if end is None:
            return np.empty((0, count), np.float32)
        if not isinstance(end, Mapping):
            if np.asarray(end).dtype.kind == "f":
                return _costs("an end's costs", np.asarray(end), (count,))[None]
            end = dict.fromkeys(np.ravel(end).tolist(), 0.0)
        if not all(0 <= posture < count for posture in end):
            raise ValueError(f"an end must name postures from 0 to {count - 1}, not {list(end)}")
        costs = np.full(count, np.inf)
        costs[list(end)] = list(end.values())
        return _costs("an end's costs", costs, (count,))[None]

    def _legs(self, a: np.ndarray, b: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, ...]:
        """The heading of each step from `a` to `b`, and whether it was observed."""
        return headings(self._points[b] - self._points[a], self._still), observed[a, b]

    def _turns(
        self,
        arriving: tuple[np.ndarray, ...],
        leaving: tuple[np.ndarray, ...],
        limit: float,
        weight: float,
    ) -> np.ndarray:
        """Eq. 8 as (A, B, C) costs of (A, B) legs and then (B, C) legs, infinite past eq. 5."""
        cosines = arriving[0].transpose(1, 0, 2) @ leaving[0].transpose(0, 2, 1)
        angles = np.arccos(cosines.clip(-1, 1, out=cosines), out=cosines).transpose(1, 0, 2)
        costs = np.square(angles - self.limits.mean_turn)
        costs *= weight / (2 * self.limits.turn_deviation**2)
        costs[(angles > limit) & ~(arriving[1][:, :, None] & leaving[1])] = np.inf
        return costs

    def _end_turns(
        self, ends: np.ndarray, inner: np.ndarray, limit: float, weight: float, observed: np.ndarray
    ) -> np.ndarray:
        """The (ends, inner) costs of turning into the gap from the step observed outside it."""
        seen = observed[:, ends]
        arriving = self._legs(seen.argmax(axis=0)[None], ends, observed)
        costs = self._turns(arriving, self._legs(ends[:, None], inner, observed), limit, weight)[0]
        return np.where(seen.T.any(axis=1, keepdims=True), costs, 0)


def _costs(name: str, costs: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    if costs is None:
        return np.zeros(shape, np.float32)
    costs = np.asarray(costs, np.float32)
    if costs.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {costs.shape}")
    if not costs.min() > -np.inf:
        raise ValueError(f"{name} must not hold NaN or minus infinity")
    return costs
