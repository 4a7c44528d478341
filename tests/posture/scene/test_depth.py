import numpy as np

from posture.scene.depth import in_front


def test_one_order_holds_through_each_meeting():
    own = np.tile([10.0, 0, 20, 30], (8, 1))
    others = own + np.outer([20, 8, 2, 8, 20, 8, 2, np.nan], (1, 0, 1, 0))
    lead = np.array([5, -1, 2, -1, 5, 1, -2, np.nan])
    assert np.flatnonzero(in_front(own, others, lead)).tolist() == [1, 2, 3]
