import cv2
import numpy as np
import pytest

from posture.media.filters import minterpolate


def test_minterpolate_moves_a_texture_evenly():
    noise = np.random.default_rng(0).integers(0, 256, (16, 28, 3), np.uint8)
    wide = cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    truth = [np.ascontiguousarray(wide[:, shift : shift + 144]) for shift in range(0, 10, 2)]
    made = list(minterpolate(truth[0], truth[-1], 3))
    for image, true in zip(made, truth[1:-1], strict=True):
        assert cv2.PSNR(image[:, 32:-32], true[:, 32:-32]) > 32


@pytest.mark.parametrize(("shape", "dtype"), [((5, 7), np.uint8), ((33, 47), np.uint16)])
def test_any_size_and_depth_comes_back(shape, dtype):
    unit = np.iinfo(dtype).max // 255
    dark, light = (np.full((*shape, 3), level * unit, dtype) for level in (40, 200))
    (middle,) = minterpolate(dark, light, 1)
    assert middle.dtype == dtype and middle.shape == dark.shape
    np.testing.assert_allclose(middle / unit, 120, atol=2)
