import numpy as np
import pytest

from posture.shape.synthesis import Split, find_split, recombine, useful_combinations


def puppet(arm, leg):
    """A trunk with an arm in rows 10-19 and a leg in rows 36-55."""
    mask = np.zeros((60, 40), bool)
    mask[4:56, 8:14] = mask[10:20, 14 : 14 + 2 * arm] = mask[36:56, 14 : 14 + 2 * leg] = True
    return mask


PUPPETS = np.array([puppet(t % 7, t % 5) for t in range(30)])


@pytest.mark.parametrize("direction", [(1, 0), (-3, 0), (0, 0), (5, 0.4)])
def test_the_split_lies_between_the_moving_parts(direction):
    split = find_split(PUPPETS, direction)
    np.testing.assert_array_equal(recombine(puppet(6, 0), puppet(1, 4), split), puppet(6, 4))


def test_vertical_travel_splits_left_from_right():
    split = find_split(PUPPETS.transpose(0, 2, 1), (0, 1))
    np.testing.assert_array_equal(recombine(puppet(6, 0).T, puppet(1, 4).T, split), puppet(6, 4).T)


def test_a_body_that_never_moves_is_halved():
    assert find_split(np.array([puppet(0, 0)] * 3)).depth((60, 40))[29:31, 0].tolist() == [
        -0.5,
        0.5,
    ]


@pytest.mark.parametrize("shape", [(60, 40), (180, 120, 4), (120, 200, 1)])
def test_layers_of_any_size_are_joined_on_the_same_line(shape):
    first, second = np.full(shape, 10, np.float32), np.full(shape, 20, np.float32)
    joined = recombine(first, second, Split((0, 60), 15), feather=0.1)
    rows = (np.arange(shape[0]) + 0.5) / shape[0]
    assert joined.shape == shape
    np.testing.assert_allclose(joined.T - np.interp(rows, [0.2, 0.3], [10, 20]), 0, atol=1e-4)


def test_combinations_supply_the_postures_that_were_never_seen():
    gap = range(12, 17)
    frames = np.setdiff1d(range(30), gap)
    bank, split = PUPPETS[frames], find_split(PUPPETS)
    made = [recombine(*bank[pair], split) for pair in useful_combinations(bank, frames, gap, split)]
    for hidden in PUPPETS[gap]:
        assert not any((hidden == mask).all() for mask in bank)
        assert any((hidden == mask).all() for mask in made)
    assert len(useful_combinations(bank, frames, gap, split, limit=4)) == 4
