import numpy as np
import pytest

from manifold import complete_series


def waves(seed, length=80):
    """Three mixtures of two sinusoids: a recurrence of order 4, and a constant."""
    random = np.random.default_rng(seed)
    angles = np.outer(np.arange(length), 2 * np.pi / random.uniform((7, 16), (12, 30)))
    return np.hstack([np.sin(angles), np.cos(angles)]) @ random.normal(size=(4, 3)) + 5


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("lost", [np.s_[30:45], np.s_[:8], np.s_[72:], np.r_[5:9, 20, 50:61]])
def test_a_linear_recurrence_is_completed_exactly(seed, lost):
    truth = waves(seed)
    series = truth.copy()
    series[lost] = np.nan
    np.testing.assert_allclose(complete_series(series), truth, atol=1e-3)
    assert np.isnan(series[lost]).all()


def test_noise_is_not_amplified():
    truth = waves(0)
    series = truth + np.random.default_rng(1).normal(0, 0.1, truth.shape)
    series[30:45] = np.nan
    completed = complete_series(series, noise=0.03)
    assert np.sqrt(np.mean((completed - truth)[30:45] ** 2)) < 0.1
    np.testing.assert_array_equal(completed[:30], series[:30])


def test_one_known_value_is_repeated():
    np.testing.assert_array_equal(complete_series([[np.nan], [3], [np.nan]]), [[3]] * 3)


@pytest.mark.parametrize("series", [[1, 2], [[np.nan]], [[1], [np.inf]]])
def test_what_cannot_be_completed_is_refused(series):
    with pytest.raises(ValueError):
        complete_series(series)
