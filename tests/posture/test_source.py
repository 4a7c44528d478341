import numpy as np

from posture.source import ArraySource, Remembering, Renumbered

FRAMES = np.random.default_rng(0).integers(0, 255, (6, 8, 12, 3), np.uint8)


def test_the_latest_thumbnails_are_kept():
    source = Remembering(ArraySource(FRAMES), pixels=3 * 24)
    first = [source.thumbnail(frame, (6, 4)) for frame in (0, 1, 2, 0, 3)]
    source.forget_all_but(np.arange(6) != 3)
    assert source.thumbnail(0, (6, 4)) is first[0] and source.thumbnail(2, (6, 4)) is first[2]
    for frame, old in ((1, first[1]), (3, first[4])):
        new = source.thumbnail(frame, (6, 4))
        assert new is not old and np.array_equal(new, old)


def test_crops_pass_through_other_sources():
    source = Remembering(Renumbered(ArraySource(FRAMES), np.array([4, 2]), 25))
    assert np.array_equal(source.crop(1, (3, 1, 7, 6)), FRAMES[2, 1:6, 3:7])
