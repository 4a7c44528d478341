import cv2
import numpy as np
import pytest

from posture.evaluation import measures


@pytest.fixture
def pair():
    random = np.random.default_rng(0)
    truth = cv2.resize(random.integers(0, 256, (6, 8, 3), np.uint8), (32, 24))
    return (truth + random.normal(0, 12, truth.shape)).clip(0, 255).astype(np.uint8), truth


def test_psnr_is_opencvs_at_any_depth(pair):
    result, truth = pair
    for image in (result, result.astype(np.uint16) * 257):
        error = measures.squared_errors(image, truth).mean()
        assert measures.psnr(error) == pytest.approx(cv2.PSNR(result, truth), abs=1e-3)
    assert measures.psnr(0) == 100


@pytest.mark.parametrize(("row", "column"), [(5, 5), (12, 20), (18, 26)])
def test_ssim_is_wangs_formula(pair, row, column):
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    x, y = (
        (image[row - 5 : row + 6, column - 5 : column + 6] @ (0.299, 0.587, 0.114)).ravel()
        for image in pair
    )
    weights = np.outer(bell, bell).ravel()
    mx, my = np.average([x, y], axis=1, weights=weights)
    (vx, shared), (_, vy) = np.cov(x, y, aweights=weights, ddof=0)
    wanted = (2 * mx * my + 6.5025) * (2 * shared + 58.5225)
    wanted /= (mx**2 + my**2 + 6.5025) * (vx + vy + 58.5225)
    assert measures.ssim_map(*pair)[row, column] == pytest.approx(wanted, abs=1e-3)


def test_iou():
    first, second = (
        np.array([[[1, 1, 0]], [[0, 0, 0]]], bool),
        np.array([[[0, 1, 1]], [[0] * 3]], bool),
    )
    np.testing.assert_allclose(measures.iou(first, second), [1 / 3, np.nan])


@pytest.mark.parametrize(
    ("steps", "wanted"), [([2, 2, 2], 1), ([1, 1, 1], 0.5), ([4, 4, 4], 0.5), ([0, 0, 6], 0.2)]
)
def test_smoothness_falls_with_stalls_and_jumps(steps, wanted):
    assert measures.smoothness(steps, [2, 2, 2]) == pytest.approx(wanted)
