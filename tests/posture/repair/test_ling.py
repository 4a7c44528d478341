import numpy as np
import pytest

from posture.errors import InputError
from posture.example import Figure, walking_example
from posture.repair.ling import ling_route


def iou(first, second):
    return ((first & second).sum(axis=(1, 2)) / (first | second).sum(axis=(1, 2))).mean()


@pytest.fixture(scope="module", params=["walk", "exercise"])
def masks(request):
    figure = Figure(x=0.5, height=0.7, motion=request.param, period=21.4)
    speed = 0.7 * figure.height * 140 / figure.period if request.param == "walk" else 0
    return walking_example(70, (140, 140), figures=[figure], pan=(speed, 0)).masks[0]


# At a free end nothing in the paper's potentials sets the pace, so less is asked there.
@pytest.mark.parametrize(
    ("gap", "factor"),
    [(range(30, 37), 0.7), (range(20, 31), 0.7), (range(0, 5), 0.9), (range(65, 70), 0.9)],
)
def test_the_route_beats_holding_the_nearer_end(masks, gap, factor):
    frames = np.setdiff1d(range(len(masks)), gap)
    route = ling_route(masks[frames], frames, gap)
    held = masks[[frames[np.abs(frames - frame).argmin()] for frame in gap]]
    error = 1 - iou(route.silhouettes(masks[frames]), masks[gap])
    assert error < factor * (1 - iou(held, masks[gap]))


@pytest.mark.parametrize("frames", [[4], [4, 8], [0, 1, 20], [2, 3, 4, 8, 9]])
@pytest.mark.parametrize("value", [False, True])
def test_the_smallest_banks_still_fill_the_gap(frames, value):
    bank = np.full((len(frames), 6, 5), value)
    restored = ling_route(bank, frames, range(5, 8), (0, 0)).silhouettes(bank)
    np.testing.assert_array_equal(restored, np.full((3, 6, 5), value))


@pytest.mark.parametrize("frames", [[0, 1], [0, 2, 1], [0, 1, 5]])
def test_frames_that_do_not_fit_are_refused(frames):
    with pytest.raises(InputError, match="frame"):
        ling_route(np.ones((3, 4, 4), bool), frames, range(5, 8))


def test_each_step_can_be_left_out(masks):
    gap = range(20, 31)
    frames = np.setdiff1d(range(len(masks)), gap)

    def weights(*without):
        return ling_route(masks[frames], frames, gap, without=without).weights

    plain = weights("synthesis")
    np.testing.assert_array_equal(plain[:, 0], plain[:, 1])
    assert (weights("synthesis", "radius") != plain).any()
    assert (weights("synthesis", "mrf") != plain).any()
    with pytest.raises(InputError, match="isomap"):
        weights("isomap")
