"""Poisson blending (Pérez et al. 2003), by conjugate gradients with a multigrid preconditioner."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from compositing.boxes import box_of, grown, region
from compositing.devices import Array, Operations, operations

# The root mean square of a step, in grey levels, after which about half a level is left to do.
LAST_STEP = 2.5
MOST_STEPS = 40
# Unknowns that are solved for directly.
COARSEST = 60
# With more pixels than this, the CPU solves for each channel on a thread of its own.
LARGE = 100_000


def poisson_blend(source: Array, target: Array, mask: Array, *, mixed: bool = False) -> Array:
    """The picture that has the source's gradients inside the mask, and is the target outside.

    Parameters
    ----------
    source, target : float32 (H, W, 3) from 0 to 255, both NumPy arrays or both torch tensors.
    mask : (H, W), set where it is not 0. It may touch the picture's border, where the solution
        is free; if it covers everything, the result has the source's mean.
    mixed : take the target's gradient wherever it is the stronger one.

    The result is not clipped.
    """
    ops = operations(source)
    inside = (operations(mask).get(mask) != 0).view(np.uint8)
    result = target + 0
    if not inside.any():
        return result
    near = region(grown(box_of(inside), inside.shape[::-1], 1))
    source, target, inside = source[near], target[near], inside[near]
    apart = isinstance(source, np.ndarray) and inside.size > LARGE
    grids = _grids(inside.astype(np.float32), ops, 1 if apart else 3)

    def change(source: Array, target: Array) -> Array:
        # What is added to the source: it is smooth, and outside the mask it is known.
        offset, within = target - source, grids[0].inside
        load = ops.cross_sum(offset - offset * within)
        if mixed:
            _add_stronger_gradients(load, offset, target + source)
        load *= within
        added = _solve(load, grids, cv2.countNonZero(inside) * (1 if apart else 3), ops)
        if inside.all():
            added -= added.mean((0, 1))
        added -= offset
        added *= within
        return added

    if apart:
        with ThreadPoolExecutor(3) as pool:
            result[near] += cv2.merge(list(pool.map(change, cv2.split(source), cv2.split(target))))
    else:
        result[near] += change(source, target)
    return result


def _add_stronger_gradients(load: Array, offset: Array, total: Array) -> None:
    """From the target minus the source, and plus it: b is stronger than a if (b - a)(b + a) > 0."""
    for before, after in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        gain, stronger = offset[after] - offset[before], total[after] - total[before]
        stronger *= gain
        gain *= stronger > 0
        load[after] += gain
        load[before] -= gain


@dataclass(frozen=True)
class _Grid:
    """The operator x -> `inside` * (`centre` * x - cross_sum(x)), for one channel or three.

    `relaxation` is `inside` / `centre`. The coarsest grid has the operator's `inverse` as well.
    """

    inside: Array
    centre: Array
    relaxation: Array
    inverse: np.ndarray | None


def _grids(inside: np.ndarray, ops: Operations, channels: int) -> list[_Grid]:
    """From the finest to the coarsest. Masks are small, so this is worked out on the CPU."""
    host, grids = operations(inside), []
    ties = host.cross_sum(1 - inside) * inside
    while True:
        centre = host.cross_sum(inside) + ties
        last = cv2.countNonZero(inside) <= COARSEST
        planes = inside, centre, inside / np.maximum(centre, np.float32(1))
        spread = [ops.put(cv2.merge([plane] * channels)) for plane in planes]
        grids.append(
            _Grid(spread[0], spread[1], spread[2], _inverse(inside, centre) if last else None)
        )
        if last:
            return grids
        # A tie is 1 over the distance to the boundary, in cells. The coarse cell's centre is half
        # a fine cell further from it if the cell is full, and as much nearer if it is half full.
        ties, fullness = 2 * host.halved(ties), host.halved(inside)
        ties = 2 * ties / np.maximum(1 + ties * (2 * fullness - 1.5), np.float32(0.35))
        inside = np.ceil(fullness)


def _inverse(inside: np.ndarray, centre: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(inside)
    apart = abs(rows - rows[:, None]) + abs(columns - columns[:, None])
    # The trifle makes room for a mask without any boundary.
    return np.linalg.inv(np.diag(centre[rows, columns] + 1e-4) - (apart <= 1))


def _solve(residual: Array, grids: list[_Grid], unknowns: int, ops: Operations) -> Array:
    """Flexible conjugate gradients, since the V-cycle is not quite symmetric."""

    def dot(first: Array, second: Array) -> float:
        return float(first.reshape(-1) @ second.reshape(-1))

    grid, solution = grids[0], ops.xp.zeros_like(residual)
    direction: Array = None
    image: Array = None
    energy = 1.0
    for _ in range(MOST_STEPS):
        guess = _v_cycle(residual, grids, ops)
        if direction is not None:
            ops.accumulate(guess, direction, dot(guess, image) / energy)
        direction, image = guess, ops.cross_sum(guess)
        image *= grid.inside
        image -= grid.centre * direction  # the operator's, negated
        energy = -dot(direction, image)
        if energy <= 1e-12:
            break
        length = dot(direction, residual) / energy
        ops.accumulate(solution, direction, length)
        if length**2 * dot(direction, direction) < unknowns * LAST_STEP**2:
            break
        ops.accumulate(residual, image, length)
    return solution


def _v_cycle(load: Array, grids: list[_Grid], ops: Operations) -> Array:
    grid = grids[0]
    if grid.inverse is not None:
        inside = np.atleast_3d(ops.get(grid.inside))[..., 0] > 0
        solution = np.zeros(load.shape, np.float32)
        solution[inside] = grid.inverse @ ops.get(load)[inside]
        return ops.put(solution)
    solution = load * grid.relaxation  # a damped Jacobi step from zero
    residual = ops.cross_sum(solution)
    residual *= grid.inside
    coarse = _v_cycle(4 * ops.halved(residual), grids[1:], ops)
    correction = ops.resized(coarse, (2 * coarse.shape[0], 2 * coarse.shape[1]))
    solution += correction[: load.shape[0], : load.shape[1]]
    solution *= grid.inside
    solution = ops.cross_sum(solution)
    solution += load
    solution *= grid.relaxation
    return solution
