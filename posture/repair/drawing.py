"""Drawings: layers described as weighted sums of warped pictures.

A drawing is worked out at low resolution on a stage that follows the subject, and can be warped,
mixed and painted at any size. Each real pixel is thus resampled once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from compositing.filters import blurred, weighted
from compositing.flow import chained, inverted, mismatch
from compositing.geometry import warped
from posture.jit import kernel
from posture.repair.flow import ALIKE, dense_flow
from posture.scene.cutouts import Picture

# The mismatch, in grey levels, at which a picture keeps half of its say in a morph.
GHOST = 45


@dataclass(frozen=True)
class Term:
    """Stage pixel p shows `picture` at the world point `to_world` (p + `flow`), times `weight`."""

    picture: Callable[[], Picture]
    to_world: np.ndarray
    flow: np.ndarray
    weight: np.ndarray


Drawing = list[Term]


def plain(picture: Callable[[], Picture], to_world: np.ndarray, size: tuple[int, int]) -> Drawing:
    shape = size[::-1]
    return [Term(picture, to_world, np.zeros((*shape, 2), np.float32), np.ones(shape, np.float32))]


def moved(drawing: Drawing, flow: np.ndarray) -> Drawing:
    """The drawing whose pixel p is this one's at p + flow(p)."""
    return [replace(t, flow=chained(flow, t.flow), weight=warped(t.weight, flow)) for t in drawing]


def faded(drawing: Drawing, weight: np.ndarray | float) -> Drawing:
    return [replace(term, weight=term.weight * np.float32(weight)) for term in drawing]


def paint(drawing: Drawing, to_stage: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The premultiplied RGBA layer of `size`, whose pixels `to_stage` takes onto the stage."""
    layer = np.zeros((size[1], size[0], 4), np.float32)
    for term in drawing:
        picture = term.picture()
        while _magnification(picture.from_world @ term.to_world @ to_stage) > 1.7:
            if min(picture.image.shape[:2]) < 4:
                break
            picture = picture.halved
        to_picture = picture.from_world @ term.to_world
        _add_warped(layer, to_stage, term.flow, term.weight, to_picture, picture.image)
    return layer


def sketch(drawing: Drawing) -> np.ndarray:
    """The drawing at the stage's own resolution."""
    return paint(drawing, np.eye(3), drawing[0].weight.shape[::-1])


def _magnification(matrix: np.ndarray) -> float:
    return abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]) ** 0.5 / abs(matrix[2, 2])


def morph(drawings: Sequence[Drawing], weights: Sequence[float]) -> Drawing:
    """The weighted mean of several drawings, in shape as well as colour, so that it stays sharp."""
    if len(drawings) == 1:
        return drawings[0]
    order = np.argsort(weights, kind="stable")[::-1]
    shares = [np.float32(weights[i] / sum(weights)) for i in order]
    leader, *others = (sketch(drawings[i]) for i in order)
    flows = [dense_flow(leader, other, stiffness=ALIKE) for other in others]
    # What cannot be brought into line with the leader would be a ghost.
    errors = [mismatch(leader, warped(o, f), 1.5) for o, f in zip(others, flows, strict=True)]
    trust = [share / (1 + (error / GHOST) ** 2) for share, error in zip(shares[1:], errors)]
    total = reduce(np.add, trust) + shares[0]
    says = [blurred(t / total, 2) for t in trust]
    back = inverted(reduce(np.add, map(weighted, flows, says)))
    mixed = faded(moved(drawings[order[0]], back), warped(shares[0] / total, back))
    for index, flow, weight in zip(order[1:], flows, trust, strict=True):
        mixed += faded(moved(drawings[index], chained(back, flow)), warped(weight / total, back))
    return mixed


@kernel(fastmath=True)
def _add_warped(
    layer: np.ndarray,
    to_stage: np.ndarray,
    flow: np.ndarray,
    weight: np.ndarray,
    to_picture: np.ndarray,
    picture: np.ndarray,
) -> None:
    """Add one term to `layer`: its maps sampled bilinearly, its picture bicubically."""
    rows, columns = weight.shape
    height, width = picture.shape[:2]
    one = np.float32(1)
    for y in range(layer.shape[0]):
        for x in range(layer.shape[1]):
            u, v = _project(to_stage, x, y)
            su, sv = min(max(u, 0.0), columns - 1.001), min(max(v, 0.0), rows - 1.001)
            i, j = int(sv), int(su)
            a, b = np.float32(su - j), np.float32(sv - i)
            mix = (one - a) * (one - b), a * (one - b), (one - a) * b, a * b
            share = _bilinear(weight, i, j, mix)
            if abs(share) < 1e-3:
                continue
            u += _bilinear(flow[:, :, 0], i, j, mix)
            v += _bilinear(flow[:, :, 1], i, j, mix)
            u, v = _project(to_picture, u, v)
            u, v = min(max(u, 0.0), width - 1.0), min(max(v, 0.0), height - 1.0)
            i, j = int(v), int(u)
            if picture[i, j, 3] == 0 and picture[i, j, 1] == 0:
                continue
            across, down = _cubic(np.float32(u - j)), _cubic(np.float32(v - i))
            red = green = blue = alpha = np.float32(0)
            for row in range(4):
                line = np.uint32(min(max(i + row - 1, 0), height - 1))
                for column in range(4):
                    place = np.uint32(min(max(j + column - 1, 0), width - 1))
                    tap = down[row] * across[column]
                    red += tap * picture[line, place, 0]
                    green += tap * picture[line, place, 1]
                    blue += tap * picture[line, place, 2]
                    alpha += tap * picture[line, place, 3]
            layer[y, x, 0] += share * red
            layer[y, x, 1] += share * green
            layer[y, x, 2] += share * blue
            layer[y, x, 3] += share * alpha


@kernel(fastmath=True)
def _project(matrix: np.ndarray, x: float, y: float) -> tuple[float, float]:
    scale = 1 / max(matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2], 1e-9)
    u = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]
    return u * scale, (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]) * scale


@kernel(fastmath=True)
def _bilinear(values: np.ndarray, i: int, j: int, mix: tuple[float, ...]) -> float:
    top, left = np.uint32(i), np.uint32(j)
    bottom, right = np.uint32(i + 1), np.uint32(j + 1)
    upper = mix[0] * values[top, left] + mix[1] * values[top, right]
    return upper + mix[2] * values[bottom, left] + mix[3] * values[bottom, right]


@kernel(fastmath=True)
def _cubic(t: np.float32) -> tuple[np.float32, ...]:
    """Keys's four taps, a little sharper than Catmull-Rom to make up for averaging."""
    rest, sharpness = np.float32(1) - t, np.float32(-0.65)
    first, last = sharpness * t * rest * rest, sharpness * rest * t * t
    second = rest * rest * (np.float32(1) + t + t) - last
    return first, second, np.float32(1) - first - second - last, last
