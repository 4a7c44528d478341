"""Frames that are only partly new, also where no untouched frame is encoded beside them."""

import numpy as np
import pytest

from posture import inpaint_video, insert_video, media
from posture.example import Figure, walking_example
from posture.media.colour import planes

COUNT, SIZE = 30, (192, 108)


def lumas(path):
    clip = media.open_clip(path)
    return np.stack([planes(clip.picture(frame))[0] for frame in range(len(clip))])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("lossless") / "in.mp4"
    walker = Figure(x=0.15, ground=0.95, height=0.4)
    media.write_video(path, walking_example(COUNT, SIZE, figures=[walker], noise=3).frames, 25)
    return path


@pytest.mark.parametrize("change", ["mask", "remove", "insert"])
def test_untouched_pixels_stay_exact_when_every_frame_changes(video, tmp_path, change):
    output, mask = tmp_path / "out.mp4", np.zeros(SIZE[::-1], bool)
    mask[70:90, 20:60] = True
    if change == "insert":
        insert_video(video, video, output, at=(90, 104), height=40, lossless=True)
    else:
        request = {"masks": mask} if change == "mask" else {"remove": 1}
        inpaint_video(video, output, lossless=True, **request)
    changed = lumas(video) != lumas(output)
    assert changed.any(axis=(1, 2)).all()
    assert not changed[:, :30].any()


def test_retouched_frames_after_a_gap_are_not_taken_for_untouched(video, tmp_path):
    inpaint_video(video, tmp_path / "out.mp4", "3-4", remove=1)
    inpaint_video(video, tmp_path / "exact.mp4", "3-4", remove=1, lossless=True)
    before, spliced, exact = (
        lumas(path).astype(int)[5:]
        for path in (video, tmp_path / "out.mp4", tmp_path / "exact.mp4")
    )
    walker = abs(exact - before) > 20
    assert abs(spliced - exact)[walker].mean() < 5
