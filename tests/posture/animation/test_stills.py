import numpy as np
import pytest

from posture.animate import animate_frames
from posture.errors import InputError
from posture.example import Figure


def test_a_cut_out_moves_over_a_filled_background(stage):
    image, mask = stage.frames[30], stage.masks[0, 30]
    result = animate_frames(image, {1: stage.path(30, {10: (120, -10)})})
    assert len(result) == 11 and np.array_equal(result[0], image)
    there = np.roll(mask, (-10, 120), axis=(0, 1))
    assert np.abs(result[10][there].astype(int) - image[mask]).mean() < 8
    assert np.abs(result[10][mask].astype(int) - stage.empty[0][mask]).mean() < 15
    assert result[10][mask].std(axis=0).min() > 5  # textured, and no smooth smear


def test_cut_outs_grow_and_overlap_by_their_boxes(make_stage):
    two = make_stage((Figure(x=0.2, height=0.4), Figure(x=0.8, height=0.4, shirt=(20, 200, 20))), 1)
    red, green = two.box(0), two.box(0, 1)
    for lead, hidden in ((3, 1), (-3, 0)):
        image = animate_frames(
            two.frames[0], {1: {0: red, 1: green + (0, lead) * 2}, 2: {0: green}}
        )[1]
        assert two.shirt(image, hidden).sum() < 0.3 * two.shirt(image, 1 - hidden).sum()
    doubled = animate_frames(two.frames[0], {1: {0: red, 1: np.r_[2 * red[:2] - red[2:], red[2:]]}})
    assert two.shirt(doubled[1]).sum() / two.shirt(doubled[0]).sum() == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize(
    "box", [(220, 10, 250, 70), (220, 60, 260, 140), (0, 0, 320, 180), (5, 5, 6, 6)]
)
def test_a_box_on_nothing_is_named(stage, box):
    with pytest.raises(InputError, match="path 3 .* is on nothing"):
        animate_frames(stage.frames[30], {1: {0: stage.box(30)}, 3: {0: box}})
