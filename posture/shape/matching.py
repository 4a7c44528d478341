"""Kernels that match two sets of shape contexts (Ling et al., eq. 1-3).

Plain loops, which compile quickly and to vector instructions.
"""

import numpy as np

from posture.jit import kernel

_FAR = np.float32(np.inf)
_STRIDE = 1_000_003  # a prime: taking neighbouring rows far apart shortens the paths by a fifth


@kernel
def chi_squared(first: np.ndarray, second: np.ndarray, costs: np.ndarray) -> None:
    """Eq. 1 into (R, R) `costs`, for two (bins, R) float32 sets of histograms.

    (a - b)² / (a + b) = a + b - 4ab / (a + b), so only the bins where a > 0 need a division.
    """
    bins, count = first.shape
    halves = np.zeros(count, np.float32)
    for k in range(bins):
        for j in range(count):
            halves[j] += np.float32(0.5) * second[k, j]
    for i in range(count):
        for j in range(count):
            costs[i, j] = halves[j]
        for k in range(bins):
            a = first[k, i]
            if a > 0:
                half, twice = np.float32(0.5) * a, a + a
                for j in range(count):
                    costs[i, j] += half - twice * second[k, j] / (a + second[k, j])


@kernel
def hungarian(costs: np.ndarray) -> np.ndarray:
    """Eq. 2: the column for each row of non-negative float32 `costs` that makes the least total.

    Each row in turn is added by a shortest augmenting path. There are no more rows than columns.
    """
    rows, columns = costs.shape
    column_of, row_of = np.empty(columns, np.int32), np.empty(columns, np.int32)
    price, open_price = np.empty(columns, np.float32), np.empty(columns, np.float32)
    distance = np.empty(columns, np.float32)
    # For each step of one search: the row left, its distance, the column reached, and its distance.
    left, reached = np.empty(columns, np.int32), np.empty(columns, np.int32)
    offsets, settled = np.empty(columns, np.float32), np.empty(columns, np.float32)

    for j in range(columns):
        row_of[j], price[j] = -1, costs[0, j] if rows == columns else 0
    for i in range(rows if rows == columns else 0):
        for j in range(columns):
            price[j] = min(price[j], costs[i, j])

    for turn in range(rows):
        for j in range(columns):
            distance[j], open_price[j] = _FAR, price[j]
        row, offset, step = turn * _STRIDE % rows, np.float32(0), -1
        while row >= 0:
            # Non-negative floats sort as their bits do, and only an integer minimum is vectorised.
            bits = np.float32(_FAR).view(np.int32)
            for j in range(columns):
                through, known = offset + costs[row, j] - open_price[j], distance[j]
                distance[j] = known = through if through < known else known
                bits = min(bits, np.float32(known).view(np.int32))
            nearest, column = np.int32(bits).view(np.float32), np.int32(0)
            for j in range(columns):
                column = max(column, np.int32(j) if distance[j] == nearest else np.int32(0))
            step += 1
            left[step], offsets[step], reached[step], settled[step] = row, offset, column, nearest
            distance[column], open_price[column] = _FAR, -_FAR  # closes the column
            row = row_of[column]
            offset = nearest - costs[row, column] + price[column]
        for earlier in range(step):
            price[reached[earlier]] += settled[earlier] - settled[step]
        # Finding the path again costs less than noting every column's predecessor on the way.
        while step >= 0:
            column, best, least = reached[step], 0, _FAR
            for earlier in range(step + 1):
                through = offsets[earlier] + costs[left[earlier], column]
                if through < least:
                    best, least = earlier, through
            row_of[column], column_of[left[best]] = left[best], column
            step = best - 1
    return column_of[:rows]


@kernel
def matched_costs(contexts: np.ndarray, pairs: np.ndarray, totals: np.ndarray) -> None:
    """Eq. 2's least total into `totals`, for (M, 2) `pairs` of (N, bins, R) `contexts`."""
    count = contexts.shape[2]
    costs = np.empty((count, count), np.float32)
    for pair in range(len(pairs)):
        chi_squared(contexts[pairs[pair, 0]], contexts[pairs[pair, 1]], costs)
        column_of = hungarian(costs)
        total = 0.0
        for i in range(count):
            total += costs[i, column_of[i]]
        totals[pair] = total
