import numpy as np

from posture.scene.depth import in_front


def test_one_order_holds_through_each_meeting():
    own = np.tile([10.0, 0, 20, 30], (8, 1))
    others = own + np.outer([20, 8, 2, 8, 20, 8, 2, np.nan], (1, 0, 1, 0))
    lead = np.array([5, -1, 2, -1, 5, 1, -2, np.nan])
    assert np.flatnonzero(in_front(own, others, lead)).tolist() == [1, 2, 3]


def test_someone_who_plainly_overtakes_comes_to_the_front():
    boxes = np.tile([10.0, 0, 20, 30], (5, 1))
    assert in_front(boxes, boxes, np.array([-20, -9, -2, 2, 9])).tolist() == [False] * 4 + [True]
