import cv2
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist

from posture.errors import InputError
from posture.example import walking_example
from posture.shape import context_distances, shape_contexts, shape_distances
from posture.shape.contours import contour_points, hull_references
from posture.shape.matching import hungarian


@pytest.fixture(scope="module")
def masks():
    return walking_example(24).masks[0]


@pytest.mark.parametrize("seed", range(100))
def test_hungarian_matches_scipy(seed):
    random = np.random.default_rng(seed)
    columns = random.integers(1, 110)
    shape = (columns if seed % 3 else random.integers(1, columns + 1), columns)
    costs = [
        random.random(shape),
        random.integers(0, 3, shape),
        np.zeros(shape),
        np.outer(random.random(shape[0]), random.random(columns)),
        random.integers(0, 9, shape) / 7 + random.random(columns),
    ][seed % 5].astype(np.float32)
    found = hungarian(costs)
    assert len(set(found)) == len(costs)
    least = costs[linear_sum_assignment(costs)].sum()
    assert costs[range(len(costs)), found].sum() == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("references", [1, 13, 100])
def test_distances_match_the_equations_with_scipy(masks, references):
    histograms = shape_contexts(masks[::4], reference_points=references).transpose(0, 2, 1) / 99
    distances = shape_distances(masks[::4], reference_points=references)
    for i, j in np.ndindex(distances.shape):
        p, q = histograms[i][:, None], histograms[j]
        costs = ((p - q) ** 2 / np.maximum(p + q, 1e-9)).sum(axis=2) / 2
        assert distances[i, j] == pytest.approx(
            2 * costs[linear_sum_assignment(costs)].mean(), abs=1e-5
        )


def test_histograms_match_numpy(masks):
    points = contour_points(masks[3], 60)
    rings = [0, *(0.2 * pdist(points).mean() * 2 ** np.arange(4)), np.inf]
    contexts = shape_contexts(masks[3:4], points=60, reference_points=9)[0]
    for histogram, reference in zip(contexts.T, hull_references(points, 9)):
        offsets = (np.delete(points, reference, axis=0) - points[reference]) @ [1, 1j]
        degrees = (np.angle(offsets, deg=True) + 7.5) % 360
        expected = np.histogram2d(abs(offsets), degrees, [rings, np.arange(0, 361, 30)])[0]
        np.testing.assert_array_equal(histogram, expected.ravel())


def test_points_are_shared_among_pieces_and_references_avoid_hollows():
    mask = np.zeros((60, 200), bool)
    mask[10:41, 10:41] = mask[10:21, 180:191] = True
    assert (contour_points(mask, 80)[:, 0] > 100).sum() == pytest.approx(20, abs=1)
    mask[:, 100:] = mask[20:31, 20:31] = False
    points = contour_points(mask, 100)
    assert (np.abs(points[hull_references(points, 16)] - 25).max(axis=1) == 15).all()


def test_posture_matters_and_position_and_size_do_not(masks):
    larger = cv2.resize(masks[0].astype(np.float32), None, fx=2, fy=2)
    moved = np.roll(masks[0], 90, axis=1) * np.uint8(255)
    distances = shape_distances([masks[0], moved, larger, masks[22], masks[5]])[0]
    assert distances[1] == 0
    assert distances[2:4].max() < distances[4] / 3


def test_empty_tiny_and_full_masks():
    masks = np.zeros((6, 9, 9), bool)
    masks[2, 4, 4] = masks[3, 0, :] = masks[4, ::4, ::4] = masks[5] = True
    distances = shape_distances(masks)
    np.testing.assert_allclose(distances[0], [0, 0, 1, 1, 1, 1])
    assert all(0 < distance <= 2 for distance in distances[2:, 2:][np.triu_indices(4, 1)])
    assert shape_distances(masks[:0]).shape == (0, 0)
    assert shape_distances(masks[:2]).tolist() == [[0, 0], [0, 0]]


def test_chosen_pairs_agree_with_the_matrix(masks):
    pairs = np.random.default_rng(0).integers(0, len(masks), (2, 900))
    chosen = context_distances(shape_contexts(masks), pairs.T)
    np.testing.assert_allclose(chosen, shape_distances(masks)[tuple(pairs)], atol=1e-5)


def test_bad_input_is_named(masks):
    with pytest.raises(InputError, match=r"shape \(H, W\)"):
        shape_distances(masks[0])
    with pytest.raises(InputError, match="points=1"):
        shape_distances(masks, points=1)
    with pytest.raises(InputError, match="from 0 to 1"):
        context_distances(shape_contexts(masks[:2]), [(0, 2)])
    with pytest.raises(InputError, match="counts"):
        context_distances(np.full((2, 60, 4), np.nan), [(0, 1)])
