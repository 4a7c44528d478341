import cv2
import numpy as np
import pytest

from compositing.filters import square
from compositing.refining import refined
from posture.evaluation.measures import iou
from posture.example import Figure, walking_example

SIZE, FIGURE = (320, 180), Figure(x=0.3, height=0.7)


@pytest.fixture(scope="module")
def walk():
    example = walking_example(12, SIZE, figures=[FIGURE], noise=2)
    return example.frames, example.masks[0], walking_example(1, SIZE, figures=[]).frames[0]


def coarse(mask):
    small = cv2.resize(mask * np.uint8(255), (53, 30), interpolation=cv2.INTER_AREA)
    return cv2.morphologyEx(
        (cv2.resize(small, SIZE) > 127).view(np.uint8), cv2.MORPH_CLOSE, square(4)
    )


@pytest.mark.parametrize("frame", [0, 4, 8, 11])
def test_a_coarse_outline_becomes_the_true_one(walk, frame):
    frames, masks, plate = walk
    rough = coarse(masks[frame])
    fine = refined(frames[frame], plate, rough, np.zeros_like(rough))
    assert 1 - iou(fine > 0, masks[frame]) < 0.7 * (1 - iou(rough > 0, masks[frame]))


def test_legs_that_the_plate_holds_too_stay(walk):
    frames, masks, plate = walk
    rough, shins = masks[0].astype(np.uint8), np.flatnonzero(masks[0].any(axis=1))[-30]
    plate = np.vstack([plate[:shins], frames[0][shins:]])
    fine = refined(frames[0], plate, rough, np.zeros_like(rough))
    assert fine[shins:].sum() > 0.7 * rough[shins:].sum()


def test_a_neighbour_keeps_his_own_pixels():
    plate, masks = np.full((60, 60, 3), 200, np.uint8), np.zeros((2, 60, 60), np.uint8)
    masks[0, 10:50, 15:30] = masks[1, 10:50, 30:45] = 1
    image = np.where(masks.any(axis=0)[..., None], np.uint8(20), plate)
    assert iou(refined(image, plate, *masks) > 0, masks[0] > 0) > 0.97
