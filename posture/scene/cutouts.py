"""Full-size backgrounds, and subjects cut out of their frames."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from compositing.filters import blurred, difference, largest_channel, square, weighted
from compositing.geometry import (
    box_size,
    corners,
    pulled,
    resizing,
    size_of,
    transformed,
    translation,
)
from compositing.mattes import lift, shadow_support
from compositing.plates import light_change, mean_plate
from posture.jit import thread_map
from posture.scene.model import Scene
from posture.scene.tracks import Sighting, Track

Box = tuple[int, int, int, int]

PICTURE_BYTES, CROP_BYTES, PLATE_BYTES = 120 << 20, 200 << 20, 100 << 20
FRAME_BYTES = 12 << 20
# Large subjects are lifted in strips, which keeps the temporary arrays small.
STRIP_PIXELS = 100_000
DRAFT_PIXELS = 120_000
# A moving camera's plate serves this many frames.
PLATE_SPACING = 20
PLATE_VIEWS = 10
# How far from the body its shadow is looked for, in body lengths: as a rule, and if it is deep.
SHADOW_REACH = 0.3, 0.9
DEEP_SHADOW = 14  # grey levels
# The share of a mover's surroundings over which its shadow fades out at their edge.
FADE = 0.08
# The opacity above which a pixel is body or hard shadow.
SOLID = 0.4


@dataclass(frozen=True, eq=False)
class Picture:
    """Premultiplied float32 RGBA pixels, and the matrix from world coordinates to them."""

    image: np.ndarray
    from_world: np.ndarray

    @cached_property
    def outlines(self) -> np.ndarray:
        """(2, 4, 2) world corners of the box around its solid part, and of the whole picture."""
        x, y, width, height = cv2.boundingRect((self.image[::2, ::2, 3] > SOLID).view(np.uint8))
        whole = 0, 0, *size_of(self.image)
        solid = 2 * np.array([x, y, x + width, y + height]) if width else whole
        points = np.array([corners(solid), corners(whole)]) - 0.5
        return transformed(points, np.linalg.inv(self.from_world))

    @cached_property
    def halved(self) -> "Picture":
        return self.halve()

    def halve(self) -> "Picture":
        size = size_of(self.image)
        half = (size[0] + 1) // 2, (size[1] + 1) // 2
        return Picture(cv2.resize(self.image, half), resizing(size, half) @ self.from_world)


def region(box: Box) -> tuple[slice, slice]:
    return slice(box[1], box[3]), slice(box[0], box[2])


def box_around(points: np.ndarray, size: tuple[int, int], margin: float = 0) -> Box:
    """The whole pixels that cover `points`, within a picture of `size`. May be empty."""
    (xs, ys), (width, height) = points.T.tolist(), size
    x0, x1 = (min(max(x, 0), width) for x in (min(xs) - margin, max(xs) + margin))
    y0, y1 = (min(max(y, 0), height) for y in (min(ys) - margin, max(ys) + margin))
    return math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)


def as_float(image: np.ndarray) -> np.ndarray:
    """Pixels of any depth as float32 from 0 to 255."""
    return image * np.float32(1 / 257) if image.dtype == np.uint16 else image.astype(np.float32)


def quantised(image: np.ndarray, depth: np.dtype) -> np.ndarray:
    """The inverse of `as_float`, rounded and clipped."""
    if depth == image.dtype:
        return image
    gain, kind = (1, cv2.CV_8U) if depth == np.uint8 else (257, cv2.CV_16U)
    return cv2.addWeighted(image, gain, image, 0, 0, dtype=kind)


class Cutouts:
    """Cuts subjects out on demand, at full size or from the thumbnails. Threads may share it."""

    def __init__(self, scene: Scene, gap: range, *, full: bool) -> None:
        self.scene, self._gap, self._full = scene, gap, full
        self.size = scene.window.source.size if full else scene.window.size
        self._enlarge = resizing(scene.window.size, self.size)
        self._lock = threading.RLock()
        self._plates: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._frames: OrderedDict[int, np.ndarray] = OrderedDict()
        self._pictures: OrderedDict[tuple[Track, int], Picture] = OrderedDict()
        self._drafts: dict[tuple[Track, int], Picture] = {}
        self._crops: dict[tuple[int, Box], np.ndarray] = {}
        self._bytes = self._crop_bytes = 0
        self._good = np.array(list(scene.masks))

    def nearest(self, frame: int) -> int:
        """The scene's frame that is closest to this one."""
        return int(self._good[np.abs(self._good - frame).argmin()])

    def from_world(self, frame: int) -> np.ndarray:
        return self._enlarge @ self.scene.camera.view(frame)

    def frame(self, frame: int) -> np.ndarray:
        if not self._full:
            return self.scene.window.thumbnails[frame]
        with self._lock:
            if frame not in self._frames:
                self._frames[frame] = self.scene.window.source.frame(frame)
                if len(self._frames) > 1 + FRAME_BYTES // self._frames[frame].nbytes:
                    self._frames.popitem(last=False)
            return self._frames[frame]

    def prefetch(self, wanted: Iterable[tuple[Track, int]]) -> None:
        """Cut out what will be needed, reading each frame once and in order."""
        thread_map(lambda key: self.draft(*key), sorted(set(wanted), key=lambda key: key[1]))

    def draft(self, track: Track, frame: int) -> Picture:
        """The picture at a size that is enough to work out flows, and small enough to be kept."""
        if (track, frame) not in self._drafts:
            picture = self.picture(track, frame)
            while np.prod(size_of(picture.image)) > DRAFT_PIXELS:
                picture = picture.halve()
            self._drafts[track, frame] = picture
        return self._drafts[track, frame]

    def picture(self, track: Track, frame: int) -> Picture:
        key = track, frame
        picture = self._pictures.get(key)
        if picture is None:
            seen = track.sightings[frame]
            picture = self._lifted(seen) if track.zone is None else self._opaque(seen)
            with self._lock:
                self._bytes += 0 if key in self._pictures else picture.image.nbytes
                self._pictures[key] = picture
                while self._bytes > PICTURE_BYTES and len(self._pictures) > 1:
                    self._bytes -= self._pictures.popitem(last=False)[1].image.nbytes
        return picture

    def emptied(self, frame: int, subjects: Iterable[Track]) -> np.ndarray:
        """A float32 frame with the background in place of those subjects that can be lifted."""
        image = as_float(self.frame(frame))
        for track in subjects:
            if track.zone is None and frame in track.sightings:
                box, layers = self._setting(track.sightings[frame])
                plate, support, _ = layers(box)
                original = as_float(self.frame(frame)[region(box)])
                image[region(box)] += weighted(plate - original, support)
        return image

    def _crop(self, frame: int, box: Box) -> np.ndarray:
        """A part of a frame. A fifth of a picture's size, it spares a second decoding."""
        crop = self._crops.get((frame, box))
        if crop is None:
            crop = self.frame(frame)[region(box)]
            if self._crop_bytes + crop.nbytes < CROP_BYTES:
                self._crop_bytes += crop.nbytes
                self._crops[frame, box] = crop.copy()
        return crop

    def _picture(self, image: np.ndarray, frame: int, box: Box) -> Picture:
        return Picture(image, translation(-box[0], -box[1]) @ self.from_world(frame))

    def _opaque(self, seen: Sighting) -> Picture:
        outline = transformed(corners(seen.box), self.from_world(seen.frame))
        box = box_around(outline, self.size, margin=4)
        if box[0] == box[2] or box[1] == box[3]:
            box = 0, 0, 1, 1
        image = cv2.cvtColor(as_float(self._crop(seen.frame, box)), cv2.COLOR_RGB2RGBA)
        return self._picture(image, seen.frame, box)

    def _lifted(self, seen: Sighting) -> Picture:
        box, layers = self._setting(seen)
        crop, edge = self._crop(seen.frame, box), max(1, round(0.8 * self._enlarge[0, 0]))
        height, width = crop.shape[:2]
        image, step = (
            np.empty((height, width, 4), np.float32),
            max(32 * edge, STRIP_PIXELS // width),
        )
        for start in range(0, height, step):
            top, bottom = max(start - edge - 1, 0), min(start + step + edge + 1, height)
            plate, support, body = layers((box[0], box[1] + top, box[2], box[1] + bottom))
            strip = lift(as_float(crop[top:bottom]), plate, body, support, edge)
            image[start : start + step] = strip[start - top :][:step]
        return self._picture(image, seen.frame, box)

    def _setting(self, seen: Sighting) -> tuple[Box, Callable[[Box], tuple[np.ndarray, ...]]]:
        """The box around a mover, and for any part of it the plate, changed area and body."""
        scene, frame = self.scene, seen.frame
        near = self.surroundings(seen)
        body = np.zeros(scene.masks[frame].shape, np.uint8)
        body[seen.region] = seen.mask
        body, movers = body[region(near)], scene.masks[frame][region(near)]
        small, small_plate = (
            i[frame][region(near)] for i in (scene.window.thumbnails, scene.plates)
        )
        support = shadow_support(small, small_plate, body) * self.own_side(body, movers, near)

        x, y, width, height = cv2.boundingRect((support > 0.02).view(np.uint8))
        tight = corners((x - 1.5, y - 1.5, x + width + 0.5, y + height + 0.5)) + near[:2]
        box = box_around(transformed(tight, self._enlarge), self.size)
        solid, light = _solid(body, small, small_plate), None
        if self._full:
            clear = (1 - cv2.dilate(support, square(1))) * (1 - cv2.dilate(movers, square(2)))
            light = light_change(small, self.plate(frame, near, small=True), clear)
        to_small = translation(-near[0], -near[1]) @ np.linalg.inv(self._enlarge)

        def layers(part: Box) -> tuple[np.ndarray, ...]:
            def enlarged(image: np.ndarray) -> np.ndarray:
                size = box_size(part)
                return pulled(image, to_small @ translation(*part[:2]), size, cv2.BORDER_REPLICATE)

            plate = self.plate(frame, part)
            if light is not None:
                plate = plate + enlarged(light)
            return plate, enlarged(support), enlarged(solid)

        return box, layers

    def surroundings(self, seen: Sighting) -> Box:
        """The thumbnail's box around a mover, longer on each side that a deep shadow crosses."""
        scene = self.scene
        near, far = (
            box_around(corners(seen.box), scene.window.size, 4 + reach * seen.extent)
            for reach in SHADOW_REACH
        )
        image, plate = (
            i[seen.frame][region(near)] for i in (scene.window.thumbnails, scene.plates)
        )
        darker = largest_channel(cv2.subtract(plate, image)) > DEEP_SHADOW
        darker &= scene.masks[seen.frame][region(near)] == 0
        rim = max(2, round(FADE * max(darker.shape)))
        rims = darker[:, :rim], darker[:rim], darker[:, -rim:], darker[-rim:]
        x0, y0, x1, y1 = (b if r.sum() > 2 * rim else a for a, b, r in zip(near, far, rims))
        return x0, y0, x1, y1

    def own_side(self, body: np.ndarray, movers: np.ndarray, box: Box) -> np.ndarray:
        """1 where this body is the nearest mover, fading out towards the box's inner edges."""
        height, width = body.shape
        share = np.ones(body.shape, np.float32)
        others = movers & ~cv2.dilate(body, square(0))
        if cv2.countNonZero(others) > 0.02 * cv2.countNonZero(body):
            own, other = (
                cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3) for mask in (body, others)
            )
            share = np.clip(0.5 + (other - own) / 2, 0, 1)
        fade = max(2.0, FADE * max(width, height))
        for axis, length in enumerate((width, height)):
            ramp = np.minimum(np.arange(length, dtype=np.float32) / np.float32(fade), 1)
            low = ramp if box[axis] > 0 else np.ones_like(ramp)
            high = ramp[::-1] if box[axis + 2] < self.scene.window.size[axis] else 1
            share *= np.expand_dims(low * high, axis)
        return share

    def plate(self, frame: int, box: Box, small: bool = False) -> np.ndarray:
        """The float32 background in a box of a frame."""
        scene = self.scene
        if not self._full:
            return as_float(scene.plates[frame][region(box)])
        spacing = 1 << 30 if scene.camera.fixed else PLATE_SPACING
        centre = self._gap.start + round((frame - self._gap.start) / spacing) * spacing
        key = self.nearest(centre)
        with self._lock:
            if key not in self._plates:
                while len(self._plates) * self.size[0] * self.size[1] * 6 > PLATE_BYTES:
                    del self._plates[next(iter(self._plates))]
                plate = quantised(mean_plate(self._views(key)), np.dtype(np.uint16))
                self._plates[key] = (
                    plate,
                    cv2.resize(plate, scene.window.size, interpolation=cv2.INTER_AREA),
                )
            plate = self._plates[key][small]
        if scene.camera.fixed:
            return as_float(plate[region(box)])
        matrix = (scene.camera.between if small else self._between)(frame, key) @ translation(
            *box[:2]
        )
        size = box_size(box)
        return as_float(pulled(plate, matrix, size, cv2.BORDER_REPLICATE))

    def _between(self, first: int, second: int) -> np.ndarray:
        return self.from_world(second) @ np.linalg.inv(self.from_world(first))

    def _views(self, key: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """The nearest frames that between them show each pixel's background twice, with weights."""
        scene = self.scene
        chosen: dict[int, np.ndarray] = {}
        times_seen = np.zeros(scene.window.size[::-1], np.float32)
        offsets = [sign * round(1.45**step) for step in range(1, 15) for sign in (1, -1)]
        nearest = (self.nearest(key + offset) for offset in [0, *offsets])
        for frame in dict.fromkeys(nearest):
            change = blurred(difference(scene.window.thumbnails[frame], scene.plates[frame]), 1.0)
            busy = cv2.dilate(scene.masks[frame], square(3))
            doubt = cv2.dilate(change, square(1)).astype(np.float32) / 6
            clear = (1 - busy) / (1 + doubt**2) ** 2
            if not scene.camera.fixed:
                clear = cv2.erode(
                    pulled(clear, scene.camera.between(key, frame), scene.window.size), square(1)
                )
            lacking = (times_seen < 1.5) & (blurred((clear > 0).astype(np.float32), 1) > 0.5)
            if len(chosen) < 3 or lacking.sum() > 0.15 * (times_seen < 1.5).sum() > 0:
                chosen[frame] = clear / np.float32(1 + abs(frame - key) / 20) ** 2
                times_seen += (clear > 0.02) * np.minimum(4 * clear, 1)
            if len(chosen) == PLATE_VIEWS:
                break
        for frame, weight in sorted(chosen.items()):
            image = as_float(self.frame(frame))
            if not scene.camera.fixed:
                image = pulled(image, self._between(key, frame), self.size, cv2.BORDER_REPLICATE)
            yield image, cv2.resize(weight, self.size)
        # Where none of them is clear, the thumbnail's plate is blurred but free of movers.
        coarse = as_float(cv2.resize(scene.plates[key], self.size))
        yield coarse, np.full(self.size[::-1], 1e-3, np.float32)


def _solid(body: np.ndarray, image: np.ndarray, plate: np.ndarray) -> np.ndarray:
    """The float32 body, with the holes of a faint match closed and the gaps between limbs open."""
    contours, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = cv2.drawContours(np.zeros_like(body), contours, -1, 1, cv2.FILLED)
    ratios = cv2.split((image + np.float32(12)) / (plate + np.float32(12)))
    least, most = np.minimum.reduce(ratios), np.maximum.reduce(ratios)
    unlike = np.maximum(np.maximum(0.8 - least, most - 1.02), 1.5 * (most - least) - 0.06)
    return outline * np.clip(cv2.medianBlur(unlike, 3) * 8, 0, 1)
