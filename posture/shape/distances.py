"""The shape context distance between silhouettes (Ling et al., eq. 3)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from posture.errors import InputError
from posture.jit import thread_map
from posture.shape.contexts import shape_contexts
from posture.shape.matching import matched_costs

_COSTS_PER_TASK = 200_000  # a few milliseconds: worth a thread, and short enough to share evenly


def shape_distances(
    masks: Iterable[np.ndarray], *, points: int = 100, reference_points: int = 32
) -> np.ndarray:
    """The (N, N) distances between N silhouettes: 0 for the same shape, and at most 2.

    The arguments are those of `shape_contexts`. An empty mask is at 1 from any that is not.
    """
    contexts = shape_contexts(masks, points=points, reference_points=reference_points)
    upper = np.triu_indices(len(contexts), 1)
    distances = np.zeros((len(contexts), len(contexts)))
    distances[upper] = context_distances(contexts, np.column_stack(upper))
    return distances + distances.T


def context_distances(contexts: np.ndarray, pairs: ArrayLike) -> np.ndarray:
    """The (M,) distances for (M, 2) `pairs` of indices into `shape_contexts`, on all cores."""
    contexts = np.ascontiguousarray(contexts, np.float32)
    indices = np.array(pairs, np.intp, order="C")
    if not indices.size:
        return np.zeros(0)
    if contexts.ndim != 3 or not 0 <= contexts.min(initial=0) <= contexts.max(initial=0) < 2**24:
        raise InputError("contexts must be the (N, bins, R) counts that shape_contexts returns")
    if indices.shape[1:] != (2,) or indices.min() < 0 or indices.max() >= len(contexts):
        raise InputError(f"pairs must be (M, 2) indices from 0 to {len(contexts) - 1}")
    totals = np.empty(len(indices))
    size = max(_COSTS_PER_TASK // contexts.shape[2] ** 2, 1)
    tasks = [slice(first, first + size) for first in range(0, len(indices), size)]
    thread_map(lambda task: matched_costs(contexts, indices[task], totals[task]), tasks)
    # The kernels work on counts. Dividing here normalises the histograms and averages the matches.
    counted = contexts.sum(axis=(1, 2)).max(initial=1)
    return 2 * totals.clip(min=0) / counted
