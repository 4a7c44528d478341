"""Edits in which some frames are only partly new, and their other pixels stay as decoded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import av
import cv2
import numpy as np

from posture.media import colour
from posture.media.edit import Edit, Patch


@dataclass(frozen=True, kw_only=True)
class RetouchedEdit(Edit):
    """An edit whose patches may redraw part of a frame.

    Attributes
    ----------
    originals : for each output frame, the clip's frame that stood there, or else the nearest.
    redrawn : gives the upright bool mask of an output frame's new pixels, or None if all are.
    """

    originals: np.ndarray
    redrawn: Callable[[int], np.ndarray | None]

    def new_pictures(self, patch: Patch) -> Iterator[av.VideoFrame]:
        stored = self.clip.orientation.stored
        for frame, image in zip(patch.frames, patch.draw(), strict=True):
            original, mask = self.clip.picture(int(self.originals[frame])), self.redrawn(frame)
            if mask is None or not colour.is_planar_yuv(original):
                yield colour.Painter(original)(stored(image))
            else:
                yield _merged(original, stored(image), stored(mask.view(np.uint8)))


def _merged(original: av.VideoFrame, image: np.ndarray, mask: np.ndarray) -> av.VideoFrame:
    """A copy of a YUV picture with `image` under the mask.

    A chroma sample that also colours a pixel outside the mask stays as it is.
    """
    copier = colour.picture_copier(original)
    copier.vpush(original)
    picture = copier.vpull()
    cells = colour.pooled_to_chroma(cv2.merge([mask * 255] * 3), original)[..., 0] == 255
    values = colour.to_planes(image, original)
    for plane, new, where in zip(colour.planes(picture), values, (mask.view(bool), cells, cells)):
        np.copyto(plane, new, where=where)
    return picture
