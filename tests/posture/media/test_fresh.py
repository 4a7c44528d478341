from fractions import Fraction

import av
import numpy as np
import pytest

from posture.media import Destination, open_clip
from posture.media.fresh import Canvas, write_frames


def rewritten(source, output, footage, count):
    clip = open_clip(source)
    frames = (Canvas.of(clip, footage[min(time, len(footage) - 1)]) for time in range(count))
    write_frames(Destination(output), frames, count, clip.rate, (clip, footage))
    return output


def pitch(frames):
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return np.abs(np.fft.rfft(samples, frames[0].sample_rate)).argmax()


@pytest.mark.parametrize(
    ("source", "codec", "output"),
    [("in.mp4", "aac", "out.mp4"), ("in.ts", "mp2", "out.mkv"), ("in.mov", "pcm_s16le", "o.webm")],
)
def test_new_frames_get_the_sound_of_their_footage(make, tmp_path, source, codec, output):
    result = rewritten(make(source, sounds=[(codec, 0)]), tmp_path / output, range(25, 50), 40)
    with av.open(result) as container:
        sound = list(container.decode(audio=0))
    assert sound[0].time == pytest.approx(0, abs=0.04)
    assert sound[-1].time == pytest.approx(1, abs=0.05)
    # The tone is at 300 + 400 t hertz, and the footage begins after a second.
    assert pitch([frame for frame in sound if 0.45 < frame.time < 0.53]) == pytest.approx(
        900, abs=20
    )
    assert len(open_clip(result)) == 40


@pytest.mark.parametrize(("turn", "shape"), [(None, Fraction(4, 3)), ((90,), Fraction(3, 4))])
def test_new_frames_keep_the_shape_of_the_pixels(make, tmp_path, turn, shape):
    source = make(turn=turn, sample_aspect_ratio=Fraction(4, 3))
    assert open_clip(rewritten(source, tmp_path / "out.mp4", range(5), 5)).pixel_shape == shape
