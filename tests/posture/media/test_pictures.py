from fractions import Fraction

import av
import numpy as np
import pytest
from av.codec.context import Flags

from posture.inpaint import inpaint_video
from posture.media import clip as clip_module
from posture.media import colour, open_clip, write_video

pytestmark = pytest.mark.usefixtures("calls")


def tags(picture):
    names = ("colorspace", "color_range", "color_primaries", "color_trc", "interlaced_frame")
    return picture.format.name, picture.width, picture.height, *(getattr(picture, n) for n in names)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"colorspace": 1, "color_primaries": 1, "color_trc": 1},
        {"pixels": "yuvj420p", "color_range": 2},
        {"pixels": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 18},
        {"pixels": "yuv444p"},
    ],
)
def test_new_frames_keep_the_tags_and_make_no_step_in_colour(make, show, walk, settings):
    odd = settings.get("pixels") == "yuv444p"
    source = make(frames=walk[:, odd:, odd:].copy(), **settings)
    before, after = show(source), show(inpaint_video(source, missing="20-24").output)
    assert {tags(picture) for picture in after.pictures} == {tags(before.pictures[0])}
    unit = 4 if "10" in settings.get("pixels", "") else 1
    for new, old in zip(colour.planes(after.pictures[22]), colour.planes(before.pictures[19])):
        assert abs(new.mean() - old.mean()) < 0.15 * unit


@pytest.mark.parametrize("pixels", ["yuv420p", "yuvj422p", "yuv444p10le", "yuv411p"])
@pytest.mark.parametrize("size", [(32, 24), (33, 21)])
def test_any_picture_survives_the_trip_through_rgb(pixels, size):
    """Random planes lie mostly outside what RGB can hold."""
    rng, picture = np.random.default_rng(0), av.VideoFrame(*size, pixels)
    for plane in colour.planes(picture):
        plane[:] = rng.integers(0, 2 ** colour.bit_depth(picture), plane.shape)
    painted = colour.Painter(picture)(colour.to_rgb(picture))
    for new, old in zip(colour.planes(painted), colour.planes(picture)):
        assert np.array_equal(new, old)


@pytest.mark.parametrize(("matrix", "yuv"), [(1, (63, 102, 240)), (6, (81, 90, 240))])
def test_the_matrix_follows_the_tag(matrix, yuv):
    picture = av.VideoFrame(16, 16, "yuv420p")
    picture.colorspace = matrix
    for plane, value in zip(colour.planes(picture), yuv):
        plane[:] = value
    for image in (colour.to_rgb(picture), colour.thumbnail(picture, (4, 4))):
        assert np.abs(image.astype(int) - (255, 0, 0)).max() <= 1


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.gif"])
def test_write_video_keeps_frames_and_rate(tmp_path, walk, name):
    write_video(tmp_path / name, walk[:12], 20)
    clip = open_clip(tmp_path / name)
    assert (len(clip), clip.rate) == (12, pytest.approx(20))
    error = clip.frame(7).astype(float) - walk[7]
    assert np.abs(error.mean(axis=(0, 1))).max() < 0.6 and np.abs(error).mean() < 3


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_turned_video_is_analysed_upright_and_stays_turned(make, show, walk, degrees, mirror):
    stored = np.rot90(walk[:20, :, ::-1] if mirror else walk[:20], -degrees // 90, (1, 2))
    source = make(frames=np.ascontiguousarray(stored), turn=(degrees, mirror))
    output = inpaint_video(source, missing="8-10").output
    for clip, index in ((open_clip(source), 7), (open_clip(output), 9)):
        assert clip.size == (128, 72)
        assert np.abs(clip.frame(index).astype(int) - walk[7]).mean() < 4
        assert np.abs(clip.thumbnail(index, (64, 36)).astype(int) - walk[7, ::2, ::2]).mean() < 8
    assert show(output).pictures[9].rotation == show(source).pictures[9].rotation


def test_a_container_without_rotation_gets_upright_pictures(make, tmp_path, walk):
    source = make(frames=np.rot90(walk[:20], -1, (1, 2)).copy(), turn=(90,))
    clip = open_clip(inpaint_video(source, tmp_path / "out.ts", "8").output)
    assert np.abs(clip.frame(15).astype(int) - walk[15]).mean() < 4


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_interlaced_video_keeps_its_pixel_shape_and_field_order(make, show, walk, calls, suffix):
    woven = walk[::2].copy()
    woven[:, ::2] = walk[1::2, ::2]  # the bottom field comes first
    source = make(
        f"in.{suffix}",
        woven,
        flags=Flags.interlaced_dct | Flags.global_header * (suffix != "ts"),
        sample_aspect_ratio=Fraction(8, 9),
    )
    report = inpaint_video(source, missing="12-14")
    before, after = open_clip(source), open_clip(report.output)
    assert (after.pixel_shape, after.field_order) == (Fraction(8, 9), before.field_order)
    assert all(picture.interlaced_frame for picture in show(report.output).pictures)
    assert calls[0].gap == range(24, 30)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts"])
def test_frames_in_any_order_with_a_tiny_cache(make, show, monkeypatch, name):
    monkeypatch.setattr(clip_module, "CACHE_BYTES", 1)
    source = make(name, coding="keyint=8:bframes=3:open-gop=1")
    clip, truth = open_clip(source), show(source)
    for index in np.random.default_rng(0).integers(0, 60, 30).tolist():
        assert clip.picture(index).to_ndarray(format="rgb48le").tobytes() == truth.data[index]
    assert len(clip._cache) <= 4
