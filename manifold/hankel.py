"""Filling the holes of a time series by minimising the rank of its Hankel matrix (Ding et al.)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_ROUNDS = 30


def complete_series(
    series: np.ndarray, *, rows: int | None = None, noise: float = 1e-6
) -> np.ndarray:
    """A copy of (T, D) `series` whose rows with NaN follow the simplest linear recurrence.

    The coordinates' Hankel matrices H stand side by side, so that they share one recurrence.
    log det(HHᵀ + δI) stands for the rank, and is minimised by reweighted least squares as δ falls.

    Parameters
    ----------
    rows : of H; by default half the series.
    noise : singular values below this share of the largest count as zero.
    """
    series = np.array(series, float)
    if series.ndim != 2 or np.isinf(series).any():
        raise ValueError(f"the series must be (T, D) without infinities; got shape {series.shape}")
    lost = np.isnan(series).any(axis=1)
    rows = (len(series) + 1) // 2 if rows is None else rows
    if lost.all() or not 1 <= rows <= len(series) or not 0 < noise <= 1:
        raise ValueError(f"need a known value, 1 to {len(series)} {rows=}, and {noise=} up to 1")
    mean = series[~lost].mean(axis=0)
    filled = np.where(lost[:, None], 0, series - mean)
    for floor in np.geomspace(1, noise, _ROUNDS) if lost.any() and filled.any() else ():
        hankel = sliding_window_view(filled, rows, axis=0).reshape(-1, rows)
        squares, axes = np.linalg.eigh(hankel.T @ hankel)
        weights = axes / (squares.clip(min=0) / squares[-1] + floor**2) @ axes.T
        form = np.zeros((len(series), len(series)))  # trace(Hᵀ weights H) = xᵀ form x
        for first in range(len(series) - rows + 1):
            form[first : first + rows, first : first + rows] += weights
        filled[lost] = -np.linalg.solve(form[lost][:, lost], form[lost][:, ~lost] @ filled[~lost])
    series[lost] = filled[lost] + mean
    return series
