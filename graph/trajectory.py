"""The graph of a subject's observed motion, and the limits that it sets on a route."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import networkx as nx

QUANTILE = 0.95  # in place of the paper's maximum, which one bad mask would inflate
LEAST_ANGLE = 0.2  # radians: a floor for the limit and the deviation of perfectly even motion


@dataclass(frozen=True)
class Limits:
    """How far a subject moves in one frame, and how it turns (radians), in the embedding."""

    radius: float  # eq. 4
    angle: float  # eq. 5
    mean_turn: float  # eq. 8
    turn_deviation: float


def observed_steps(frames: ArrayLike) -> np.ndarray:
    """The (M, 2) pairs of postures whose `frames`, listed in order, are consecutive."""
    first = np.flatnonzero(np.diff(frames) == 1)
    return np.column_stack([first, first + 1])


def trajectory_graph(points: np.ndarray, steps: ArrayLike) -> nx.DiGraph:
    """A node with a ``point`` for each of (N, D) `points`; an edge with a ``length`` a step."""
    import networkx as nx

    points, steps = np.asarray(points, float), np.asarray(steps, int).reshape(-1, 2)
    if points.ndim != 2 or not points.size or not np.isfinite(points).all():
        raise ValueError(f"points must be a finite (N, D) array; got shape {points.shape}")
    if ((steps < 0) | (steps >= len(points))).any():
        raise ValueError(f"steps must name postures from 0 to {len(points) - 1}")
    lengths = np.linalg.norm(points[steps[:, 1]] - points[steps[:, 0]], axis=1)
    graph = nx.DiGraph()
    graph.add_nodes_from((posture, {"point": point}) for posture, point in enumerate(points))
    graph.add_weighted_edges_from(zip(*steps.T.tolist(), lengths), weight="length")
    return graph


def node_points(graph: nx.DiGraph) -> np.ndarray:
    """The (N, D) points of a trajectory graph."""
    return np.array([point for _, point in graph.nodes(data="point")])


def headings(moves: np.ndarray, still: float) -> np.ndarray:
    """(..., D) moves as unit vectors. One shorter than `still` is zero: a right angle to all."""
    lengths = np.sqrt(np.einsum("...i,...i", moves, moves))[..., None]
    return moves / np.where(lengths > still, lengths, np.inf)


def rounding_error(points: np.ndarray) -> float:
    """The length below which a move between `points` has no direction."""
    return 1e-5 * float(np.abs(points).max())


def motion_limits(graph: nx.DiGraph) -> Limits:
    """The search radius (eq. 4), the angle limit (eq. 5) and the statistics of turns (eq. 8)."""
    lengths = [length for *_, length in graph.edges(data="length")]
    radius = float(np.quantile(lengths, QUANTILE)) if lengths else np.inf
    corners = [(a, b, c) for a, b in graph.edges for c in graph.successors(b)]
    if not corners:
        return Limits(radius, np.pi, 0.0, np.pi)
    points = node_points(graph)
    moves = headings(np.diff(points[np.array(corners)], axis=1), rounding_error(points))
    turns = np.arccos((moves[:, 0] * moves[:, 1]).sum(axis=1).clip(-1, 1))
    angle = max(float(np.quantile(turns, QUANTILE)), LEAST_ANGLE)
    return Limits(radius, angle, float(turns.mean()), max(float(turns.std()), LEAST_ANGLE))
