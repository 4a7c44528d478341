import av
import cv2
import numpy as np

from posture.example import Figure, main, walking_clip, walking_example


def test_the_seed_fixes_the_clip():
    first, same, other = (walking_clip(3, (65, 49), noise=3, shake=1, seed=s) for s in (1, 1, 2))
    assert (first.shape, first.dtype) == ((3, 49, 65, 3), np.uint8)
    assert (first == same).all() and (first != other).mean() > 0.9


def test_masks_cover_the_figure_and_the_rest_is_background_or_shadow():
    example = walking_example(4)
    change = example.frames.astype(int) - walking_clip(4, figures=[])
    for mask, difference in zip(example.masks[0], change):
        assert np.abs(difference[mask]).max(axis=1).mean() > 40
        outside = difference[cv2.dilate(mask.astype(np.uint8), np.ones((5, 5))) == 0]
        assert outside.max() == 0 and 100 < (outside.min(axis=1) < -5).sum() < mask.sum()


def test_a_foot_stays_planted_while_the_body_moves():
    masks = walking_example(12, (320, 360), figures=[Figure(x=0.3)]).masks[0]
    soles = masks[:, int(0.88 * 360) - 2]
    assert soles.all(axis=0).sum() >= 14  # the length of a shoe
    assert np.nonzero(masks[-1])[1].mean() - np.nonzero(masks[0])[1].mean() > 60


def test_a_fractional_period_repeats_on_the_spot():
    clip = walking_clip(16, figures=[Figure(x=0.5, motion="exercise", period=7.5)]).astype(int)
    assert np.abs(clip[15] - clip[0]).max() <= 1 < np.abs(clip[8] - clip[0]).max()


def test_the_camera_moves_the_whole_scene():
    example = walking_example(3, figures=[Figure(motion="exercise", period=1)], pan=(-3, 2))
    np.testing.assert_array_equal(example.camera[2], (-6, 4))
    assert np.abs(example.frames[2, :-4, 6:].astype(int) - example.frames[0, 4:, :-6]).max() <= 1


def test_the_later_figure_hides_the_earlier():
    back, front = Figure(x=0.5), Figure(x=0.52, direction=-1)
    alone = walking_example(1, figures=[back]).masks[0]
    masks = walking_example(1, figures=[back, front]).masks
    np.testing.assert_array_equal(masks[0], alone & ~masks[1])
    assert masks[0].sum() < 0.8 * alone.sum()


def test_the_command_blacks_out_frames_20_to_30(tmp_path):
    assert main([str(tmp_path / "clip.mp4")]) == 0
    with av.open(tmp_path / "clip.mp4") as video:
        levels = [frame.to_ndarray(format="rgb24").mean() for frame in video.decode(video=0)]
    assert list(np.flatnonzero(np.array(levels) < 5)) == list(range(20, 31))
