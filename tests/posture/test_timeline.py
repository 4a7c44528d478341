import numpy as np
import pytest

from posture.ranges import Span, parse_spans
from posture.timeline import Hole, Timeline, find_holes


def timeline_of(numbers, additions=None):
    return Timeline(numbers * 40, 40, 0.001, find_holes(numbers * 40), additions)


@pytest.mark.parametrize("jitter", [0, 4])
def test_holes_are_counted_under_jitter(jitter):
    numbers = np.r_[0:40, 41:90, 101:150]
    times = numbers * 33.37 + np.random.default_rng(0).uniform(-jitter, jitter, len(numbers))
    assert find_holes(times.round().astype(int)) == (Hole(40, 1), Hole(89, 11))


@pytest.mark.parametrize(
    "numbers",
    [
        np.r_[0:70, 70:100:2],
        np.r_[0:60:2, 60:90],
        np.r_[0:40, 40:70:3, 70:120],
        np.flatnonzero(np.arange(200) % 5),
        np.flatnonzero(np.arange(400) % 25 != 9),
        np.cumsum(np.random.default_rng(0).integers(1, 9, 200)),
    ],
    ids=["slower", "faster", "slow stretch", "24 in 30", "24 in 25", "variable"],
)
def test_changing_rates_are_no_holes(numbers):
    assert not any(hole.sure for hole in find_holes(numbers * 100))


def test_frames_are_counted_as_shown_and_holes_by_their_own_numbers():
    timeline = timeline_of(np.r_[0:20, 25:50, 61:100])
    assert timeline.locate(Span(20, 24)) == range(20, 25)
    assert timeline.locate(Span(50, 60)) == timeline.locate(Span(45, 55)) == range(50, 61)
    assert timeline.locate(Span(30, 31)) == range(35, 37)
    assert timeline.locate(Span(18, 27)) == range(18, 28)
    assert timeline.locate(Span(21, 22)) == range(26, 28)
    assert timeline.locate(Span(80, None)) == range(96, 100)


@pytest.mark.parametrize("seed", range(10))
def test_any_stretch_is_spelt_so_that_it_is_found_again(seed):
    rng = np.random.default_rng(seed)
    absent = np.r_[15 : 15 + rng.integers(1, 9), 50 : 50 + rng.integers(1, 9)]
    timeline = timeline_of(np.setdiff1d(np.arange(90), absent))
    for start, length in zip(rng.integers(0, 75, 60).tolist(), rng.integers(1, 15, 60).tolist()):
        slots = range(start, start + length)
        (span,) = parse_spans(timeline.spelling(slots))
        assert timeline.locate(span) == slots


def test_added_frames_take_time_and_no_numbers():
    timeline = timeline_of(np.r_[0:20, 22:40], {5: 3, 20: 1, 38: 2})
    assert timeline.times.tolist() == list(range(0, 46 * 40, 40))
    assert np.flatnonzero(timeline.added).tolist() == [5, 6, 7, 25, 44, 45]
    assert timeline.pauses == [(200, 120), (880, 40), (1600, 80)]
    assert timeline.locate(Span(5, 6)) == range(8, 10)
