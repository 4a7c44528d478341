import cv2
import numpy as np
import pytest

from compositing.harmonising import blur_of, grain_of, harmonised, light_of, relighting
from compositing.keying import Matte
from compositing.shadows import contact_shadow
from posture.example import walking_clip

PICTURE = walking_clip(1, (160, 90))[0]
RED = [200, 50, 50, 1]


def matrix_to(image):
    clear = np.ones(PICTURE.shape[:2], bool)
    return relighting(light_of(PICTURE, clear), light_of(np.uint8(image), clear))


def test_the_same_light_changes_nothing():
    assert matrix_to(PICTURE) == pytest.approx(np.eye(3, 4), abs=1e-6)


def test_dusk_darkens_and_warm_light_warms():
    assert np.diag(matrix_to(PICTURE * 0.3)) == pytest.approx([0.42] * 3, abs=0.05)
    red, green, blue = np.diag(matrix_to(PICTURE * [1.1, 0.95, 0.75]))
    assert red > 1.03 * green > 1.1 * blue


def test_a_green_field_is_not_green_light():
    gains = np.diag(matrix_to(PICTURE * [0.7, 1.1, 0.5]))
    assert gains.max() / gains.min() < 1.08


def test_a_monochrome_scene_takes_the_colour_out():
    grey = cv2.cvtColor(PICTURE, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, axis=2)
    assert np.ptp(matrix_to(grey) @ RED) < 1
    assert np.ptp(matrix_to(np.full_like(grey, 150)) @ RED) > 100  # a blank wall says nothing


@pytest.mark.parametrize("sigma", [1.0, 2.0])
def test_blur_is_measured(sigma):
    board = np.kron(np.indices((4, 5)).sum(axis=0) % 2, np.ones((40, 40))).astype(np.float32) * 200
    assert blur_of(board) < 0.5
    assert blur_of(cv2.GaussianBlur(board, (0, 0), sigma)) == pytest.approx(sigma, rel=0.15)


@pytest.mark.parametrize("noise", [0, 3, 8])
def test_grain_is_measured_despite_texture_and_movers(noise):
    clean = np.float32(walking_clip(2)[..., 1])
    noisy = clean + noise * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    assert grain_of(*noisy) == pytest.approx(noise, abs=0.1 + 0.1 * noise)


def test_light_and_grain_go_to_the_object_alone():
    alpha = np.pad(np.ones((40, 40), np.float32), 8)
    matte, light = Matte(alpha, cv2.merge([100 * alpha] * 3)), np.c_[np.eye(3) / 2, [10] * 3]
    colour = harmonised(matte, light, 0, 4, np.random.default_rng(0)).colour
    assert (colour[alpha > 0].mean(), colour[alpha > 0].std()) == pytest.approx((60, 4), abs=0.3)
    assert not colour[alpha == 0].any()


def test_the_shadow_is_darkest_at_the_feet_and_fades_when_they_leave_the_ground():
    standing = np.zeros((120, 60), np.float32)
    standing[5:105, 22:38] = 1
    shadow = contact_shadow(standing, 105, 100)
    assert shadow[105, 30] > 0.4
    assert max(shadow[:85].max(), shadow[114:].max(), shadow[:, :10].max()) < 0.01
    assert (
        0.1
        < contact_shadow(
            np.roll(standing[:], -15, axis=0) * (np.arange(120) < 100)[:, None].astype(np.float32),
            105,
            100,
        ).max()
        < 0.36
    )
