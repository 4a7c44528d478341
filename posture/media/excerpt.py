"""Some frames of a source, as a source of their own."""

import numpy as np

from posture.media.fresh import Canvas
from posture.media.regions import Box, read_region
from posture.source import FrameSource

KEPT_THUMBNAIL_PIXELS = 120_000_000


class Excerpt:
    """The `frames` of a source, counted from 0. With `keep`, thumbnails are made only once."""

    def __init__(self, source: FrameSource, frames: range, *, keep: bool = True) -> None:
        self.size, self.rate = source.size, source.rate
        self._source, self._frames, self._keep = source, frames, keep
        self._kept: dict[tuple[int, tuple[int, int]], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._frames)

    def frame(self, index: int) -> np.ndarray:
        return self._source.frame(self._frames[index])

    def canvas(self, index: int) -> Canvas:
        return Canvas.of(self._source, self._frames[index])

    def region(self, index: int, box: Box) -> np.ndarray:
        return read_region(self._source, self._frames[index], box)

    def thumbnail(self, index: int, size: tuple[int, int]) -> np.ndarray:
        if (index, size) in self._kept:
            return self._kept[index, size]
        image = self._source.thumbnail(self._frames[index], size)
        if self._keep and len(self._kept) * size[0] * size[1] < KEPT_THUMBNAIL_PIXELS:
            self._kept[index, size] = image
        return image
