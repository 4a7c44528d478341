"""Write frames that come from no file, as a video or as a folder of images."""

from collections.abc import Iterable

import numpy as np

from posture.media import colour
from posture.media.destination import Destination
from posture.media.images import _image_data
from posture.media.write import write_video

FRAME_NAMES = "[0-9]" * 6 + ".png"


def write_frames(destination: Destination, frames: Iterable[np.ndarray], rate: float) -> None:
    """In a folder, the frames of an earlier and longer result go, since they would pass for new."""
    if not destination.is_folder:
        write_video(destination.path, frames, rate)
        return
    with destination.writing() as draft:
        for number, frame in enumerate(frames):
            (draft / f"{number:06}.png").write_bytes(_image_data(colour.from_rgb(frame), ".png"))
        for old in destination.path.glob(FRAME_NAMES):
            old.unlink()
