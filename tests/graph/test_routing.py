from itertools import pairwise, product

import numpy as np
import pytest

from graph import Router, motion_limits, observed_steps, trajectory_graph
from graph.mrf import max_product
from graph.routing import WIDENINGS
from graph.search import two_way_search


def circle(frames, period):
    phase = 2 * np.pi * np.asarray(frames) / period
    return np.column_stack([np.cos(phase), np.sin(phase)])


def router_of(points, frames):
    return Router(trajectory_graph(points, observed_steps(frames)))


@pytest.mark.parametrize("seed", range(60))
def test_belief_propagation_matches_brute_force(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 5, random.integers(1, 7))
    own, steps, turns = (
        [random.random(sizes[t : t + span]) for t in range(len(sizes) - span + 1)]
        for span in (1, 2, 3)
    )

    def total(path):
        terms = [(t, c) for costs in (own, steps, turns) for t, c in enumerate(costs)]
        return sum(c[path[t : t + c.ndim]] for t, c in terms)

    best = min(product(*map(range, sizes)), key=total)
    assert max_product(own, steps, turns) == (list(best), pytest.approx(total(best)))


@pytest.mark.parametrize("seed", range(20))
def test_search_keeps_the_postures_on_the_cheapest_routes(seed):
    random = np.random.default_rng(seed)
    own = random.random((4, 5))
    steps = np.where(random.random((5, 5)) < 0.3, random.random((5, 5)), np.inf)
    through = np.full((4, 5), np.inf)
    for path in product(range(5), repeat=4):
        cost = own[range(4), path].sum() + steps[path[:-1], path[1:]].sum()
        np.minimum.at(through, (range(4), path), cost)
    for keep in (None, 2):
        expected = [[p for p in row.argsort()[:keep] if row[p] < np.inf] for row in through]
        kept = two_way_search(own, steps, keep) or [[]] * 4
        assert [list(postures) for postures in kept] == expected


@pytest.mark.parametrize("seed", range(60))
def test_route_matches_brute_force(seed):
    random = np.random.default_rng(seed)
    frames = [0, 1, 2, 6, 7, 8]
    points = circle(frames, 14) + random.normal(0, 0.06, (6, 2))
    router = router_of(points, frames)
    graph, limits = router.graph, router.limits
    length, weight = int(random.integers(1, 3)), random.choice([0, 0.5, 1])
    start = [None, {2: 0.0}, {0: 0.3, 1: 0.1}][seed % 3]
    end = [None, {3: 0.0}, {4: 0.2, 5: 0.4}, {0: 0.0}][seed % 4]
    own, steps = random.random((length, 6)), random.random((6, 6))

    def total(first, inner, last, factor):
        path = [*first, *inner, *last]
        cost = own[range(length), inner].sum()
        cost += sum(start[p] for p in first) + sum(end[p] for p in last)
        for a, b in pairwise(path):
            far = np.linalg.norm(points[b] - points[a]) > factor * limits.radius
            cost += np.inf if far and not graph.has_edge(a, b) else steps[a, b]
        path = [q for p in first for q in graph.pred[p]] + path
        path += [q for p in last for q in graph.succ[p]]
        for a, b, c in zip(path, path[1:], path[2:]):
            u, v = complex(*points[b] - points[a]), complex(*points[c] - points[b])
            turn = abs(np.angle(v / u)) if u and v else np.pi / 2
            if turn > factor * limits.angle and not (graph.has_edge(a, b) and graph.has_edge(b, c)):
                return np.inf
            cost += weight * ((turn - limits.mean_turn) / limits.turn_deviation) ** 2 / 2
        return cost

    firsts, lasts = ([(p,) for p in side] if side else [()] for side in (start, end))
    paths = list(product(firsts, product(range(6), repeat=length), lasts))
    least = ((factor, min(total(*path, factor) for path in paths)) for factor in WIDENINGS)
    factor, cost = next(found for found in least if found[1] < np.inf)

    route = router.route(
        length, start, end, self_costs=own, step_costs=steps, turn_weight=weight, candidates=None
    )
    first, last = ([] if p is None else [p] for p in (route.start, route.end))
    assert route.widening == factor
    assert route.cost == pytest.approx(cost, rel=2e-3)
    assert total(first, route.postures, last, factor) == pytest.approx(cost, rel=2e-3)


def test_limits_ignore_gaps_and_one_bad_posture():
    frames = np.r_[0:50, 57:110]
    points = circle(frames, 12)
    points[20] = 9
    limits = motion_limits(trajectory_graph(points, observed_steps(frames)))
    assert limits.radius == pytest.approx(2 * np.sin(np.pi / 12))
    assert limits.angle == pytest.approx(np.pi / 6)


@pytest.mark.parametrize("length", [1, 7, 11, 300])
@pytest.mark.parametrize("free", [None, "start", "end"])
def test_periodic_motion_is_continued(length, free):
    frames = np.r_[0:30, 30 + length : 60 + length]
    points = circle(frames, 12)
    ends = {"start": 29, "end": 30, free or "start": None if free else 29}
    route = router_of(points, frames).route(length, **ends)
    np.testing.assert_allclose(
        points[route.postures], circle(range(30, 30 + length), 12), atol=1e-9
    )
    assert route.widening == 1


def test_limits_widen_until_the_searches_meet():
    points = np.array([0, 1, 2, 3, 4.4, 5.8, 6.8, 7.8])[:, None]
    route = router_of(points, [0, 1, 2, 3, 99, 5, 6, 7]).route(1, 3, 5)
    assert (list(route.postures), route.widening) == ([4], 1.5)


@pytest.mark.parametrize("frames", [[0], [0, 5], [0, 1], [0, 1, 2, 6, 7, 8]])
def test_identical_postures_have_a_route(frames):
    route = router_of(np.zeros((len(frames), 3)), frames).route(4, 0, len(frames) - 1, candidates=1)
    assert (len(route.postures), route.widening) == (4, 1)


def test_ends_can_be_named_in_four_ways():
    router = router_of(circle(range(12), 12), range(12))
    costs = np.where(np.arange(12) == 2, 0, np.inf)
    for start in (2, np.int64(2), [2, 9], np.array([2, 9]), {2: 1.0}, costs):
        route = router.route(3, start, 6)
        assert (route.start, *route.postures, route.end) == (2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": -1}, "from 0 to 3"),
        ({"self_costs": np.zeros((3, 4))}, r"shape \(2, 4\)"),
        ({"step_costs": np.full((4, 4), np.nan)}, "NaN"),
        ({"step_costs": np.full((4, 4), np.inf)}, "every route"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        router_of(circle(range(4), 9), range(4)).route(2, **options)
