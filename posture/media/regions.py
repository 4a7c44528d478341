"""Reading and replacing one rectangle of a frame, at the cost of that rectangle alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import av
import numpy as np

from posture.media import colour
from posture.media.clip import Clip
from posture.media.edit import Edit, Patch
from posture.source import FrameSource

Box = tuple[int, int, int, int]
# A frame's number, a box in its upright picture, and the RGB pixels to put there.
Change = tuple[int, Box, np.ndarray]

_CELL = 4  # no chroma sample covers more pixels a side, not even of one field


def read_region(clip: FrameSource, index: int, box: Box) -> np.ndarray:
    """``clip.frame(index)[y0:y1, x0:x1]``."""
    if not isinstance(clip, Clip):
        return clip.frame(index)[_within(box, None)]
    picture = clip.picture(index)
    outer = aligned_box(clip, box)
    image = clip.orientation.upright(colour.to_rgb(cropped(picture, outer)))
    return image[_within(box, outer)]


def retouch(clip: Clip, frames: range, changes: Callable[[], Iterator[Change]]) -> Edit:
    """The edit that makes `changes`, which come in rising order and lie within `frames`.

    Every other pixel reaches the encoder as it was decoded. A writer may ask for them twice.
    """
    kept, patch = np.arange(len(clip)), Patch(frames, lambda: iter(()), partial=True)
    kept[frames.start : frames.stop] = -1
    return _Retouch(clip, kept, clip.times, [patch], changes=changes)


@dataclass(frozen=True, kw_only=True)
class _Retouch(Edit):
    changes: Callable[[], Iterator[Change]]

    def new_pictures(self, patch: Patch) -> Iterator[av.VideoFrame]:
        at, copier = patch.frames.start, None
        for index, box, pixels in self.changes():
            yield from (self.clip.picture(frame, keep=False) for frame in range(at, index))
            at, picture, outer = index + 1, self.clip.picture(index), aligned_box(self.clip, box)
            part, turn = cropped(picture, outer), self.clip.orientation
            old = colour.to_rgb(part)
            new = turn.upright(old).copy()
            new[_within(box, outer)] = pixels
            if not colour.is_planar_yuv(picture):
                yield colour.Painter(picture)(turn.stored(new))
                continue
            copier = copier or colour.picture_copier(picture)
            copier.vpush(picture)
            picture = copier.vpull()
            returned, wanted = (colour.to_planes(i, part) for i in (old, turn.stored(new)))
            for plane, before, after in zip(_views(picture, outer), returned, wanted):
                np.copyto(plane, after, where=after != before)
            yield picture
        yield from (self.clip.picture(frame, keep=False) for frame in range(at, patch.frames.stop))


def aligned_box(clip: Clip, box: Box) -> Box | None:
    """The box grown to whole chroma cells; None where the picture must be converted whole."""
    model = clip.model
    if clip.orientation.matrix or model.interlaced_frame or not colour.is_planar_yuv(model):
        return None
    x0, y0 = (edge - edge % _CELL for edge in box[:2])
    x1, y1 = (min(edge + -edge % _CELL, side) for edge, side in zip(box[2:], clip.size))
    return (x0, y0, x1, y1) if min(x1 - x0, y1 - y0) >= _CELL else None


def _within(box: Box, outer: Box | None) -> tuple[slice, slice]:
    x, y = outer[:2] if outer else (0, 0)
    return np.s_[box[1] - y : box[3] - y, box[0] - x : box[2] - x]


def _views(picture: av.VideoFrame, box: Box | None) -> list[np.ndarray]:
    x0, y0, x1, y1 = box or (0, 0, picture.width, picture.height)
    views = []
    for plane in colour.planes(picture):
        down, across = -(-picture.height // plane.shape[0]), -(-picture.width // plane.shape[1])
        views.append(plane[y0 // down : -(-y1 // down), x0 // across : -(-x1 // across)])
    return views


def cropped(picture: av.VideoFrame, box: Box | None) -> av.VideoFrame:
    if box is None:
        return picture
    part = av.VideoFrame(box[2] - box[0], box[3] - box[1], picture.format.name)
    part.colorspace, part.color_range = picture.colorspace, picture.color_range
    for plane, values in zip(colour.planes(part), _views(picture, box)):
        plane[:] = values
    return part
