import av
import numpy as np
import pytest

from posture import media
from posture.example import walking_clip
from posture.media.colour import planes
from posture.media.retouch import retouch

BOX = 13, 7, 30, 41
INSIDE = np.s_[7:41, 13:30]


def written(path, codec, pixel_format, size, rotation=0):
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 25, width=size[0], height=size[1], pix_fmt=pixel_format)
        stream.gop_size = 3
        if rotation:
            stream.set_display_rotation(rotation)
        for image in walking_clip(6, size, noise=3):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        output.mux(stream.encode(None))
    return media.open_clip(path)


@pytest.mark.parametrize(
    ("codec", "pixel_format", "size", "rotation"),
    [
        ("libx264", "yuv420p", (64, 48), 0),
        ("libx264", "yuv420p", (64, 48), 90),
        ("ffv1", "yuv420p", (31, 41), 0),
        ("ffv1", "yuv422p10le", (64, 48), 0),
        ("ffv1", "bgr0", (64, 48), 0),
    ],
)
def test_only_the_box_changes(tmp_path, codec, pixel_format, size, rotation):
    clip = written(tmp_path / "in.mkv", codec, pixel_format, size, rotation)
    assert np.array_equal(clip.crop(4, BOX), clip.frame(4)[INSIDE])
    white = np.iinfo(clip.frame(0).dtype).max
    pixels = np.full_like(clip.crop(4, BOX), white // 4)
    edit = retouch(clip, range(6), lambda: iter([(1, BOX, pixels), (4, BOX, pixels)]))
    media.write_edit(edit, media.Destination(tmp_path / "out.mkv"), lossless=True)
    result = media.open_clip(tmp_path / "out.mkv")
    for frame in range(6):
        changed = (result.frame(frame) != clip.frame(frame)).any(axis=2)
        assert changed.any() == (frame in (1, 4))
        changed[6:42, 12:31] = False  # a chroma sample may straddle the box's edge
        assert not changed.any()
    assert abs(result.frame(4)[9:39, 15:28] / white - 0.25).max() < 0.01
    if pixel_format != "bgr0":
        assert np.array_equal(planes(result.picture(4))[0][:5], planes(clip.picture(4))[0][:5])
