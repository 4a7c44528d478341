"""Kernels that match two sets of shape contexts (Ling et al., eq. 1-3).

Plain loops without branches, which compile quickly and to vector instructions.
"""

import numpy as np

from posture.jit import kernel

_FAR = np.float32(1e30)  # stands for infinity, which fastmath forbids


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


@kernel(fastmath=True)
def hungarian(costs: np.ndarray) -> np.ndarray:
    """Eq. 2: the column for each row of (R, R) float32 `costs` that makes the least total.

    Jonker and Volgenant's form: a greedy start, then a shortest augmenting path for each row left.
    """
    count = len(costs)
    column_of, row_of = np.empty(count, np.int32), np.empty(count, np.int32)
    came_from, visited = np.empty(count, np.int32), np.empty(count, np.int32)
    price, open_price = np.empty(count, np.float32), np.empty(count, np.float32)
    distance, settled = np.empty(count, np.float32), np.empty(count, np.float32)

    for j in range(count):
        column_of[j], row_of[j], price[j], came_from[j] = -1, -1, _FAR, 0
    for i in range(count):
        for j in range(count):
            cheaper = costs[i, j] < price[j]
            came_from[j] = i if cheaper else came_from[j]
            price[j] = costs[i, j] if cheaper else price[j]
    for j in range(count):
        if column_of[came_from[j]] < 0:
            column_of[came_from[j]], row_of[j] = j, came_from[j]

    for free_row in range(count):
        if column_of[free_row] >= 0:
            continue
        for j in range(count):
            distance[j], open_price[j] = _FAR, price[j]
        row, column, visits = free_row, 0, 0
        offset = nearest = np.float32(0)
        while row >= 0:
            nearest = _FAR
            for j in range(count):
                through, known = offset + costs[row, j] - open_price[j], distance[j]
                came_from[j] = row if through < known else came_from[j]
                known = through if through < known else known
                distance[j] = known
                nearest = known if known < nearest else nearest
            column = 0
            while distance[column] != nearest:
                column += 1
            visited[visits], settled[visits] = column, nearest
            visits += 1
            distance[column], open_price[column] = _FAR, -_FAR - _FAR  # closes the column
            row = row_of[column]
            offset = nearest - costs[row, column] + price[column]
        for visit in range(visits):
            price[visited[visit]] += settled[visit] - nearest
        while column >= 0:
            row = came_from[column]
            row_of[column] = row
            column_of[row], column = column, column_of[row]
    return column_of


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
