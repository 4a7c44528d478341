import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.manifold import Isomap

from manifold import isomap

pytestmark = pytest.mark.filterwarnings("error")


def spans(points):
    return cdist(points, points)


def test_matches_plain_isomap_on_a_connected_graph():
    points = np.random.default_rng(0).normal(size=(60, 5))
    expected = Isomap(n_neighbors=8, n_components=4).fit_transform(points)
    np.testing.assert_allclose(spans(isomap(spans(points))), spans(expected), atol=1e-6)


def test_steps_join_the_clusters_that_neighbours_leave_apart():
    phase = np.repeat(np.linspace(0, 1.5 * np.pi, 10), 4)
    distances = spans(np.column_stack([np.cos(phase), np.sin(phase)]))
    steps = [(i, i + 4) for i in range(36)]
    points = isomap(distances, steps, neighbours=3)
    assert spans(points)[0, -1] == pytest.approx(9 * distances[0, 4])


def test_unmeasured_pairs_and_separate_pieces():
    line = spans(np.r_[0:10, 14:24][:, None])
    points = isomap(np.where(line <= 5, line, np.inf), neighbours=2)
    np.testing.assert_allclose(spans(points), line, atol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 2, 30])
def test_identical_postures_share_a_point(count):
    np.testing.assert_array_equal(isomap(np.zeros((count, count))), np.zeros((count, 4)))


@pytest.mark.parametrize("seed", range(80))
def test_odd_small_banks_are_spread_out_the_same_way_every_time(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 9 if seed % 2 else 60)
    values = [[1.0], [1, 2], [0, 1, np.inf], random.random(50)][seed // 2 % 4]
    distances = np.triu(random.choice(values, (count, count)), 1)
    distances[0], distances[0, 0] = 1, 0
    distances += distances.T
    points = isomap(distances)
    assert 0.05 < spans(points).max() < 2 * count
    np.testing.assert_array_equal(points, isomap(distances))


@pytest.mark.parametrize("distances", [np.zeros((2, 3)), -np.ones((2, 2)), np.full((2, 2), np.nan)])
def test_bad_distances_are_refused(distances):
    with pytest.raises(ValueError, match="distances must"):
        isomap(distances)
