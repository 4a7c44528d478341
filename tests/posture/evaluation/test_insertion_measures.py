from dataclasses import replace

import numpy as np
import pytest

from posture.evaluation.insertion import (
    Sample,
    detector_recall,
    flicker,
    object_insertion_score,
    opacity,
)
from posture.example import walking_clip, walking_example


def test_equation_13_by_hand():
    source, scene = np.full((1, 6, 3), 200), np.zeros((1, 6, 3))
    result = np.array([[200, 101, 100, 0, 150, 0]])[..., None].repeat(3, axis=2)
    sample = Sample(result, source, scene, np.array([[1, 1, 1, 1, 0, 0]], bool))
    assert object_insertion_score(sample) == pytest.approx((2 / 3, 2 / 4, 4 / 7))
    unsure = replace(sample, ignored=np.array([[0, 0, 0, 1, 1, 0]], bool))
    assert object_insertion_score(unsure) == pytest.approx((1, 2 / 3, 0.8))


def composite(frame, share=1.0, gain=1.0):
    example, scene = walking_example(2), np.float32(walking_clip(1, figures=(), seed=4)[0])
    source, mask = np.float32(example.frames[frame]), example.masks[0, frame]
    return Sample(scene + share * mask[..., None] * (gain * source - scene), source, scene, mask)


def test_a_ghost_has_a_perfect_score_and_half_the_opacity():
    assert object_insertion_score(composite(0, share=0.55))[2] > 0.99
    assert opacity(composite(0, share=0.55)) == pytest.approx(0.55, abs=0.01)
    assert opacity(composite(0, gain=0.6)) == pytest.approx(1, abs=0.01)


def test_flicker_sees_a_change_of_light_and_not_the_motion():
    earlier, later = composite(0), composite(1)
    calm = flicker(earlier, later)
    assert calm < 0.3 * abs(later.result - earlier.result)[later.truth].mean()
    assert flicker(earlier, composite(1, gain=1.2)) > calm + 5


def test_a_detection_counts_from_half_the_union():
    box, image = np.array([0, 0, 10, 10]), np.zeros((1, 1, 3))
    answers = iter([[[0, 0, 10, 5]], [[0, 0, 10, 4.9], [20, 20, 30, 30]], [], [[5, 5, 9, 9], box]])
    assert detector_recall(lambda _: np.array(next(answers)), [(image, box)] * 4) == 0.5
