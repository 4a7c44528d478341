import numpy as np
import pytest
from scipy.spatial.distance import cdist

from manifold import placed, shortest_path

# Most of a circle, whose ends are near each other but not neighbours.
ANGLES = np.linspace(0, 1.5 * np.pi, 60)
ARC = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


def test_the_shortest_path_follows_the_manifold():
    path, walked = shortest_path(cdist(ARC, ARC), (), 0, 59)
    assert path[0] == 0 and path[-1] == 59 and (np.diff(path) > 0).all()
    assert walked == pytest.approx(ANGLES[path], rel=0.02)


def test_an_observed_step_is_a_way_too():
    path, walked = shortest_path(cdist(ARC, ARC), [(59, 0)], 0, 59)
    assert path.tolist() == [0, 59] and walked[-1] == pytest.approx(2**0.5)


def test_further_postures_land_on_or_between_their_likes():
    np.testing.assert_allclose(placed(ARC, cdist(ARC, ARC)), ARC, atol=1e-9)
    between = (ARC[1:] + ARC[:-1]) / 2
    np.testing.assert_allclose(placed(ARC, cdist(between, ARC)), between, atol=0.002)
