import numpy as np
import pytest

from graph.mrf import greedy, max_product


def problem(seed, frames=5, count=3):
    random = np.random.default_rng(seed)
    own, steps, turns = (random.random((frames - n, *[count] * (n + 1))) for n in range(3))
    turns[random.random(turns.shape) < 0.6] = np.inf
    return own, steps, turns


def test_it_finds_a_route_whenever_there_is_one_and_seldom_the_best():
    worse = 0
    for own, steps, turns in map(problem, range(100)):
        (path, cost), (_, least) = greedy(own, steps, turns), max_product(own, steps, turns)
        parts = [
            costs[(time, *path[time : time + span])]
            for span, costs in enumerate((own, steps, turns), start=1)
            for time in range(len(costs))
        ]
        assert cost == pytest.approx(sum(parts))
        assert np.isfinite(cost) == np.isfinite(least) and cost >= least - 1e-9
        worse += cost > least + 1e-9
    assert worse > 30
