"""The footage under a result: emptied of the directed objects, with the others left in."""

from __future__ import annotations

from collections.abc import Set
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

from compositing.filters import square, weighted
from compositing.geometry import pulled, size_of, translation
from compositing.mattes import over
from posture.animation.paths import overlaps, start_of
from posture.scene.cutouts import Box, Cutouts, as_float, region
from posture.scene.tracks import Track

if TYPE_CHECKING:
    from posture.animation.take import Take

# Thumbnail pixels and frames that are held at once, for a stretch and the postures around it.
SCENE_PIXELS, SCENE_FRAMES = 100_000_000, 700
LEAST_REACH = 20


class Footage:
    """Holds the scene of one stretch at a time, so memory does not grow with the result."""

    def __init__(self, take: Take) -> None:
        self._take = take
        self._room = min(SCENE_PIXELS // (take.cast.size[0] * take.cast.size[1]), SCENE_FRAMES)
        self._open: dict[int, Cutouts] = {}
        self._held: dict[tuple[int, frozenset[int]], np.ndarray] = {}

    def stretch(self, time: int) -> int:
        return (self._take.filmed(time) - self._take.opening) // (self._room // 2)

    def cutouts(self, time: int) -> Cutouts:
        take, stretch, length = self._take, self.stretch(time), self._room // 2
        if stretch not in self._open:
            self._open.clear()
            frames = take.footage[stretch * length : (stretch + 1) * length]
            lends = stretch in (self.stretch(start_of(path)) for path in take.paths.values())
            reach = self._reach(frames) if lends else LEAST_REACH
            self._open[stretch] = Cutouts(take.cast.scene(frames, reach), frames, full=True)
        return self._open[stretch]

    @cached_property
    def cameras(self) -> np.ndarray:
        """The (T - 1, 3, 3) homographies from each frame of the result to the next."""
        take = self._take
        cameras = np.tile(np.eye(3), (len(take) - 1, 1, 1))
        if not self.cutouts(0).scene.camera.fixed:
            for time, frame in enumerate(take.footage[:-1]):
                view = self.cutouts(time).from_world
                cameras[time] = view(frame + 1) @ np.linalg.inv(view(frame))
        return cameras

    def without(self, time: int, ids: frozenset[int]) -> np.ndarray:
        """A new full-size frame, with the background in place of those subjects."""
        cutouts, key = self.cutouts(time), (self._take.filmed(time), ids)
        if key not in self._held:
            image = cutouts.frame(key[0]).copy()
            for track in cutouts.scene.tracks:
                if track.id in ids and key[0] in track.sightings:
                    box, plate, support, _ = cutouts._setting(track.sightings[key[0]])
                    lay(weighted(cv2.cvtColor(plate, cv2.COLOR_RGB2RGBA), support), box, image)
            if time < len(self._take.footage):
                return image
            self._held = {key: image}
        return self._held[key].copy()

    def hide(self, layer: np.ndarray, box: Box, ground: float, time: int, gone: Set[int]) -> None:
        """Clear a layer where it is behind someone filmed, whose feet are below `ground`."""
        frame, cutouts = self._take.filmed(time), self.cutouts(time)
        filmed = self._take.filmed_boxes(frame)
        for track in cutouts.scene.tracks:
            if track.id in gone or frame not in track.sightings:
                continue
            if filmed[track.id][3] > ground and overlaps(filmed[track.id], np.array(box)):
                layer[:] = weighted(layer, 1 - self._body(cutouts, track, frame, box))

    def _body(self, cutouts: Cutouts, track: Track, frame: int, box: Box) -> np.ndarray:
        """The opacity of a filmed subject within a box, without its shadow."""
        picture, seen = cutouts.picture(track, frame), track.sightings[frame]
        size = box[2] - box[0], box[3] - box[1]
        to_world = np.linalg.inv(cutouts.from_world(frame)) @ translation(*box[:2])
        alpha = pulled(cv2.extractChannel(picture.image, 3), picture.from_world @ to_world, size)
        near = cv2.dilate(np.pad(seen.mask, 2), square(1)).astype(np.float32)
        to_near = translation(2 - seen.x, 2 - seen.y) @ cutouts.scene.camera.view(frame) @ to_world
        return np.clip(alpha, 0, 1) * pulled(near, to_near, size_of(alpha))

    def _reach(self, frames: range) -> int:
        """As far to each side as there is room for; where the shot ends, further to the other."""
        shot = next(shot for shot in self._take.cast.shots if frames.start in shot)
        spare = self._room - len(frames)
        return spare - min(frames.start - shot.start, shot.stop - frames.stop, spare // 2)


def lay(layer: np.ndarray, box: Box, image: np.ndarray) -> None:
    """Lay a premultiplied float32 RGBA layer over a box of an integer frame, in place."""
    mixed = cv2.max(over(layer, as_float(image[region(box)])), (0, 0, 0, 0))
    deep = image.dtype != np.uint8
    image[region(box)] = (
        np.minimum(mixed * 257 + 0.5, 65535) if deep else cv2.convertScaleAbs(mixed)
    )
