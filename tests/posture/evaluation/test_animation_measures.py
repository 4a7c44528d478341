import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.stats import bootstrap

from posture.errors import InputError
from posture.evaluation import animation as measures
from posture.example import Figure, walking_example

RATE, HEIGHT = 25, 99
PACE = 0.7 / 22 * RATE  # the generated walker's, in heights a second


def boxes_of(masks):
    found = (np.argwhere(mask)[:, ::-1] for mask in masks)
    return {time: np.r_[at.min(axis=0), at.max(axis=0) + 1.0] for time, at in enumerate(found)}


@pytest.fixture(scope="module")
def filmed():
    example = walking_example(44)
    return example, boxes_of(example.masks[0]), walking_example(44, figures=()).frames[0]


@pytest.mark.parametrize(("off", "within"), [(0, 1), (0.12, 1), (0.3, 0)])
def test_adherence_reads_the_distance_from_the_true_path(filmed, off, within):
    example, boxes, empty = filmed
    paths = {5: {time: box + (0, off * HEIGHT) * 2 for time, box in boxes.items()}}
    scores = measures.path_adherence(example.frames, paths, background=empty, rate=RATE)
    assert scores.within == within
    assert scores.error == pytest.approx(off, abs=0.04)
    assert scores.iou == pytest.approx((1 - off) / (1 + off), abs=0.3)
    assert len(scores.tracked[5]) == 44


def test_one_object_cannot_answer_for_two_paths_nor_none_for_one(filmed):
    example, boxes, empty = filmed
    assert measures.path_adherence(example.frames, {1: boxes, 2: boxes}, rate=RATE).within == 0.5
    nobody = measures.path_adherence([empty] * 44, {1: boxes}, rate=RATE)
    assert (nobody.within, nobody.error, nobody.iou) == (0, 1, 0)
    with pytest.raises(InputError, match="paths last 44 frames and the result 9"):
        measures.path_adherence(example.frames[:9], {1: boxes})


@pytest.mark.parametrize("drag", [0, 1, 2])
def test_sliding_is_the_speed_at_which_a_walker_is_dragged(filmed, drag):
    example, _, empty = filmed
    frames, masks = np.repeat(empty[None], 44, axis=0), example.masks[0].copy()
    for time, image in enumerate(frames):
        masks[time] = np.roll(masks[time], drag * time, axis=1)
        image[masks[time]] = np.roll(example.frames[time], drag * time, axis=1)[masks[time]]
    found = measures.foot_sliding(frames, {1: boxes_of(masks)}, background=empty, rate=RATE)
    assert found == pytest.approx(drag * RATE / HEIGHT, abs=0.06 * PACE)


@pytest.mark.parametrize("count", [5, 200])
def test_the_frechet_distance_is_scipys(count):
    random = np.random.default_rng(count)
    first, second = (random.normal(size=(count, 8)) @ random.normal(size=(8, 8)) for _ in range(2))
    a, b = (np.cov(x.T) + 1e-12 * np.eye(8) for x in (first, second))
    shift = np.square(first.mean(axis=0) - second.mean(axis=0)).sum()
    expected = shift + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert measures.frechet_distance(first, second) == pytest.approx(expected, rel=1e-4)
    assert measures.frechet_distance(first, first) == pytest.approx(0, abs=1e-9)


def test_the_interval_is_the_bootstrap_of_the_sets():
    random = np.random.default_rng(0)
    real, made = random.normal(size=(3000, 4)), random.normal(1, size=(3000, 4))
    found = measures.fid(real, made)
    each = [measures.frechet_distance(real, part) for part in np.split(made, 15)]
    interval = bootstrap([each], np.mean, method="percentile").confidence_interval
    assert found.value == pytest.approx(4, abs=0.25)
    assert (found.best, found.worst) == pytest.approx((min(each), max(each)))
    assert (found.low, found.high) == pytest.approx(tuple(interval), abs=0.03)
    with pytest.raises(InputError, match="20 made ones in 15 sets"):
        measures.fid(real, made[:20])


def test_other_weights_are_refused(tmp_path):
    weights = pytest.importorskip("safetensors.numpy")
    pytest.importorskip("torch")
    weights.save_file({"stem.weight": np.zeros(3, np.float32)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="cannot load Inception"):
        measures.inception_features(
            [np.zeros((9, 9, 3), np.uint8)], str(tmp_path / "other.safetensors")
        )


def test_two_who_touch_throughout_are_told_apart():
    figures = (
        Figure(x=0.2, ground=0.75, height=0.45),
        Figure(x=0.26, height=0.45, shirt=(9, 200, 9)),
    )
    pair, empty = (walking_example(30, figures=some) for some in (figures, ()))
    paths = {id: boxes_of(masks) for id, masks in enumerate(pair.masks)}
    assert measures.path_adherence(pair.frames, paths, background=empty.frames[0]).within > 0.9
