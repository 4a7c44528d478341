"""Isomap on a distance matrix (Ling et al., section II-B)."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

# Distances are scaled to at most 1. An edge of length 0 would be no edge in a sparse matrix.
_SHORTEST, _UNMEASURED, _NO_EDGE = 1e-9, 2.0, 4.0
NEIGHBOURS = 8


def isomap(
    distances: np.ndarray,
    steps: ArrayLike = (),
    *,
    neighbours: int = NEIGHBOURS,
    dimensions: int = 4,
) -> np.ndarray:
    """Place postures so that straight lines match the shortest paths through their neighbours.

    Parameters
    ----------
    distances : (N, N), infinite for pairs that were not measured.
    steps : (M, 2) pairs of postures seen in consecutive frames, which are always neighbours.

    Returns
    -------
    (N, dimensions) points in the units of `distances`. Axes that the data do not fill are zero.
    """
    distances = np.asarray(distances, float)
    if distances.ndim != 2 or distances.shape[0] != distances.shape[1]:
        raise ValueError(f"distances must be a square matrix, not of shape {distances.shape}")
    if not (distances >= 0).all():
        raise ValueError("distances must not be negative or NaN")
    if neighbours < 1 or dimensions < 1:
        raise ValueError(f"{neighbours=} and {dimensions=} must both be at least 1")
    points = np.zeros((len(distances), dimensions))
    scale = distances.max(where=np.isfinite(distances), initial=0)
    if scale == 0 or len(distances) < 2:
        return points
    from sklearn.manifold import Isomap

    edges = _neighbour_graph(np.minimum(distances, distances.T) / scale, steps, neighbours)
    for axes in range(min(dimensions, len(distances) - 1), 0, -1):
        # The radius selects exactly our edges. The sparse solver would start at random.
        model = Isomap(
            n_neighbors=None,
            radius=(_UNMEASURED + _NO_EDGE) / 2,
            n_components=axes,
            metric="precomputed",
            eigen_solver="dense",
            path_method="D",
        )
        with suppress(ValueError):  # a few postures may have fewer positive eigenvalues than axes
            found = model.fit_transform(edges)
            if found.shape[1] == axes:  # LAPACK may drop repeated eigenvalues
                points[:, :axes] = scale * found
                break
    return points


def placed(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Where M further postures lie among (N, D) `points`, from their (M, N) distances to those.

    Each lands between its nearest few, so one that was embedded lands on its own point.
    """
    nearest = distances.argsort(axis=1)[:, :3]
    weights = (np.take_along_axis(distances, nearest, axis=1) + _SHORTEST) ** -4.0
    return np.einsum("mk,mkd->md", weights / weights.sum(axis=1, keepdims=True), points[nearest])


def shortest_path(
    distances: np.ndarray, steps: ArrayLike, start: int, end: int
) -> tuple[np.ndarray, np.ndarray]:
    """The postures from `start` to `end` in Isomap's graph, and the distance walked to each."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    scale = distances.max(where=np.isfinite(distances), initial=_SHORTEST)
    edges = _neighbour_graph(distances / scale, steps, NEIGHBOURS)
    graph = csr_array(np.where(edges < _NO_EDGE, edges, 0))
    walked, previous = dijkstra(graph, indices=start, return_predecessors=True)
    path = [end]
    while path[0] != start:
        path.insert(0, previous[path[0]])
    return np.array(path), scale * walked[path]


def _neighbour_graph(distances: np.ndarray, steps: ArrayLike, neighbours: int) -> np.ndarray:
    """The (N, N) edge lengths of a connected graph: nearest neighbours and observed steps."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

    lengths = distances.clip(_SHORTEST, _UNMEASURED)
    np.fill_diagonal(lengths, 0)
    count = min(neighbours, len(lengths) - 1)
    linked = np.zeros(lengths.shape, bool)
    np.put_along_axis(linked, lengths.argpartition(count, axis=1)[:, : count + 1], True, axis=1)
    linked &= lengths < _UNMEASURED
    linked[tuple(np.asarray(steps, int).reshape(-1, 2).T)] = True
    if connected_components(csr_array(linked), directed=False)[0] > 1:
        linked[minimum_spanning_tree(csr_array(lengths)).nonzero()] = True
    return np.where(linked | linked.T, lengths, _NO_EDGE)
