"""Our Poisson solver against `cv2.seamlessClone`, and against an exact sparse solve.

    python benchmarks/poisson.py FOOTAGE [--exact]

The exact solve at 1000x500 takes a minute, so it needs --exact.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from compositing.poisson import poisson_blend
from posture import media

RIM = 10


def exact(source: np.ndarray, target: np.ndarray, mask: np.ndarray, mixed: bool) -> np.ndarray:
    """The least-squares fit to the wanted gradients, by LU decomposition."""
    height, width = mask.shape
    down, across = (sparse.diags([-1.0, 1.0], [0, 1], (n - 1, n)) for n in (height, width))
    gradient = sparse.vstack(
        [sparse.kron(down, sparse.eye(width)), sparse.kron(sparse.eye(height), across)], "csc"
    )
    source, result = (image.reshape(-1, 3).astype(float) for image in (source, target))
    wanted, other, inside = gradient @ source, gradient @ result, mask.ravel() > 0
    if mixed:
        wanted = np.where(abs(other) > abs(wanted), other, wanted)
    free, fixed = gradient[:, inside], gradient[:, ~inside] @ result[~inside]
    solver = splu((free.T @ free).tocsc(), permc_spec="MMD_AT_PLUS_A")
    result[inside] = solver.solve(free.T @ (wanted - fixed))
    return result.reshape(height, width, 3)


def masks(height: int, width: int) -> dict[str, np.ndarray]:
    oval = cv2.ellipse(
        np.zeros((height, width), np.uint8), ((width / 2, height / 2), (width, height), 0), 255, -1
    )
    cells = np.random.default_rng(0).random((12, 6))
    ragged = np.uint8(255) * (
        cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC) > 0.4
    )
    shapes = {"oval": oval, "ragged": ragged, "box": np.full_like(oval, 255)}
    return {name: np.pad(mask, RIM) for name, mask in shapes.items()}


def ours(source: np.ndarray, target: np.ndarray, mask: np.ndarray, mixed: bool) -> np.ndarray:
    """From uint8 to uint8, as OpenCV's is."""
    result = poisson_blend(np.float32(source), np.float32(target), mask, mixed=mixed)
    return cv2.convertScaleAbs(np.maximum(result, 0))


def theirs(source: np.ndarray, target: np.ndarray, mask: np.ndarray, mixed: bool) -> np.ndarray:
    centre, mode = (mask.shape[1] // 2, mask.shape[0] // 2), [cv2.NORMAL_CLONE, cv2.MIXED_CLONE]
    return cv2.seamlessClone(source, target, mask.copy(), centre, mode[mixed])


def timed(work: Callable[[], object], repeats: int) -> np.ndarray:
    """The least wall time and the least CPU time."""
    times = []
    for _ in range(repeats):
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        times.append([time.perf_counter(), time.process_time()] - start)
    return np.min(times, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("footage", type=Path)
    parser.add_argument("--exact", action="store_true")
    options = parser.parse_args()
    pictures = [
        media.open_clip(options.footage / n).frame(60) for n in ("walk_720p.mp4", "pets.mp4")
    ]
    print("size      mask    gradients  ms (CPU)  speed-up: wall   CPU  mean error")
    for height, width, repeats in (256, 128, 12), (1000, 500, 2):
        pair = [cv2.resize(picture, (width + 2 * RIM, height + 2 * RIM)) for picture in pictures]
        for name, mask in masks(height, width).items():
            for mixed in (False, True):
                own, peer = (timed(partial(f, *pair, mask, mixed), repeats) for f in (ours, theirs))
                error = np.nan
                if options.exact or height < 500:
                    truth = exact(*pair, mask, mixed).clip(0, 255)
                    error = abs(ours(*pair, mask, mixed) - truth)[mask > 0].mean()
                wall, processor = peer / own
                print(
                    f"{f'{height}x{width}':10}{name:8}{'mixed' if mixed else 'plain':10}"
                    f"{own[1] * 1e3:9.1f}{wall:16.2f}{processor:6.2f}{error:12.2f}"
                )


if __name__ == "__main__":
    main()
