import cv2
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from compositing.poisson import poisson_blend
from posture.example import walking_clip


def exact(source, target, mask, mixed):
    """Equation 7 of Pérez et al., written out pixel by pixel."""
    pixels = list(zip(*np.nonzero(mask)))
    number = {pixel: index for index, pixel in enumerate(pixels)}
    matrix, load = sparse.dok_array((len(pixels),) * 2), np.zeros((len(pixels), 3))
    for index, (y, x) in enumerate(pixels):
        for near in (y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1):
            if 0 <= near[0] < mask.shape[0] and 0 <= near[1] < mask.shape[1]:
                own, other = source[y, x] - source[near], target[y, x] - target[near]
                load[index] += np.where(mixed & (abs(other) > abs(own)), other, own)
                matrix[index, index] += 1
                if near in number:
                    matrix[index, number[near]] = -1
                else:
                    load[index] += target[near]
    result = target.astype(float)
    result[mask] = spsolve(matrix.tocsr(), load)
    return result


def pictures(size):
    source, target = (walking_clip(1, size, seed=seed)[0].astype(np.float32) for seed in (1, 2))
    return source, 255 - target[::-1].copy()


def mask_of(kind, size):
    mask, random = np.zeros(size[::-1], bool), np.random.default_rng(0)
    if kind == "ragged":
        return cv2.resize(random.random((7, 6)), size, interpolation=cv2.INTER_CUBIC) > 0.45
    if kind == "specks":
        return random.random(mask.shape) > 0.4
    mask[{"inner": np.s_[3:-4, 5:-2], "corner": np.s_[9:, :-7], "all but one": np.s_[:]}[kind]] = 1
    mask[20, 20] = kind != "all but one"
    return mask


@pytest.mark.parametrize("large", [0, 10**6])
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("kind", ["inner", "corner", "ragged", "specks", "all but one"])
def test_agrees_with_a_sparse_solve(kind, mixed, large, monkeypatch):
    monkeypatch.setattr("compositing.poisson.LARGE", large)
    (source, target), mask = pictures((45, 58)), mask_of(kind, (45, 58))
    before = source.copy(), target.copy()
    result = poisson_blend(source, target, mask, mixed=mixed)
    assert abs(result - exact(source, target, mask, mixed))[mask].mean() < 1
    assert np.array_equal(result[~mask], target[~mask])
    assert np.array_equal(before, (source, target))


def test_one_pixel_is_the_mean_of_its_neighbours_plus_the_sources_bump():
    source, target = np.zeros((2, 3, 3, 3), np.float32)
    source[1, 1], target[0, 1], target[1, 0] = 10, 40, 80
    assert poisson_blend(source, target, source[..., 0])[1, 1] == pytest.approx([40] * 3, abs=0.01)


def test_an_empty_mask_gives_the_target_and_a_full_one_the_source():
    source, target = pictures((40, 30))
    assert np.array_equal(poisson_blend(source, target, np.zeros((30, 40))), target)
    assert poisson_blend(source, target, np.ones((30, 40))) == pytest.approx(source, abs=0.01)
