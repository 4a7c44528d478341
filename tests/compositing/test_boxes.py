import numpy as np
import pytest

from compositing.boxes import box_iou, box_of, grown, meet, overlaps, region


@pytest.mark.parametrize("seed", range(20))
def test_boxes_agree_with_their_masks(seed):
    random = np.random.default_rng(seed)
    corners = random.integers(0, 12, (2, 2))
    boxes = np.hstack([corners, corners + random.integers(1, 9, (2, 2))])
    first, second = masks = np.zeros((2, 20, 24), bool)
    for mask, box in zip(masks, boxes):
        mask[region(box)] = True
    assert box_of(first) == tuple(boxes[0])
    assert overlaps(*boxes) == (first & second).sum()
    assert meet(*boxes) == (first & second).any()
    assert box_iou(*boxes) == pytest.approx((first & second).sum() / (first | second).sum())


def test_a_grown_box_has_whole_pixels_within_the_picture():
    assert grown(np.array([1.5, 4.2, 9.1, 6.0]), (10, 20), 2) == (0, 2, 10, 8)
