"""Scenes with holes in them: the pixels of a mask, or of a subject that is to go."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from compositing.filters import blurred, disc, spread, square
from compositing.geometry import corners, pulled, transformed, translation
from posture.jit import thread_map
from posture.scene.camera import Camera
from posture.scene.cast import Cast, camera_of
from posture.scene.casting import find_tracks
from posture.scene.cutouts import Box, box_around, region
from posture.scene.model import Scene
from posture.scene.movers import Movers, find_movers
from posture.scene.shots import is_cut
from posture.scene.tracks import sighting
from posture.scene.window import Window, thumbnail_size
from posture.source import FrameSource

# A frame's (H, W) bool mask, or None where nothing is masked.
MaskOf = Callable[[int], np.ndarray | None]

# For so long, someone may be wholly behind a mask and still be known again.
MASKED_SECONDS = 4.0
# In body lengths: the rim that an outline may miss, and how far a shadow may reach.
RIM, SHADOW_REACH = 0.025, 1.0
# A shadow takes at least this share of the light: at its heart, and at its edge.
SHADOW_DEPTHS = 0.08, 0.025


@dataclass(frozen=True)
class Holes:
    """What is redrawn. By frame, as uint8 0/1 thumbnails: all of it, and the part that hides.

    A shadow is redrawn and hides nothing. With `exact` masks, no other pixel may change.
    """

    window: Window
    thumbnails: dict[int, np.ndarray]
    hiding: dict[int, np.ndarray]
    exact: MaskOf | None = None

    def alpha(self, frame: int) -> tuple[Box, np.ndarray]:
        """A full-size box with some room around a frame's hole, and how much is redrawn in it."""
        window = self.window
        x, y, width, height = cv2.boundingRect(self.thumbnails[frame])
        outline = corners((x - 6, y - 6, x + width + 5, y + height + 5))
        box = box_around(transformed(outline, window.to_full), window.source.size)
        if self.exact and (mask := self.exact(frame)) is not None:
            return box, mask[region(box)].astype(np.float32)
        # The soft edge lies outside the hole, so that nothing of the subject shines through.
        inner = self.thumbnails[frame].astype(np.float32)
        soft = np.maximum(np.minimum(2 * cv2.blur(inner, (3, 3)), 1), inner)
        to_small = np.linalg.inv(window.to_full) @ translation(*box[:2])
        return box, pulled(soft, to_small, (box[2] - box[0], box[3] - box[1]), cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class _Veiled:
    """A source that shows the plate's thumbnail in place of masked pixels, which hold anything."""

    source: FrameSource
    mask_of: MaskOf
    plates: Mapping[int, np.ndarray]

    @property
    def size(self) -> tuple[int, int]:
        return self.source.size

    @property
    def rate(self) -> float:
        return self.source.rate

    def __len__(self) -> int:
        return len(self.source)

    def frame(self, index: int) -> np.ndarray:
        image, mask = self.source.frame(index), self.mask_of(index)
        if mask is None:
            return image
        plate = cv2.resize(self.plates[index], self.size).astype(image.dtype)
        return cv2.copyTo(
            plate * (np.iinfo(image.dtype).max // 255), mask.view(np.uint8), image.copy()
        )

    def thumbnail(self, index: int, size: tuple[int, int]) -> np.ndarray:
        return self.source.thumbnail(index, size)


def masked_scenes(
    source: FrameSource, mask_of: MaskOf, frames: Sequence[int], far: Sequence[int], *, exact: bool
) -> Iterator[tuple[Scene, Holes]]:
    """The scene of each shot in `frames`, worked out without reading a masked pixel.

    The `far` frames may show more of a fixed camera's background. Unless `exact`, the masks
    outline subjects, whose rims and shadows are holes as well.
    """
    size = thumbnail_size(source.size)
    thumbnails, covers = {}, {}
    for frame in sorted({*frames, *far}):
        thumbnails[frame] = source.thumbnail(frame, size)
        if (mask := mask_of(frame)) is not None:
            cover = _reduced(mask, size)
            covers[frame] = cover if exact else _with_rim(cover)
            thumbnails[frame] = _smoothed_over(thumbnails[frame], covers[frame])
    whole, nothing = Window(source, thumbnails), np.zeros(size[::-1], np.uint8)

    def differ(first: int, second: int) -> bool:
        either = covers.get(first, nothing) | covers.get(second, nothing)
        return is_cut(
            thumbnails[first], cv2.copyTo(thumbnails[first], either, thumbnails[second].copy())
        )

    cuts = [index for index in range(1, len(frames)) if differ(frames[index - 1], frames[index])]
    for start, stop in zip([0, *cuts], [*cuts, len(frames)]):
        shot = list(frames[start:stop])
        if not covers.keys() & shot:
            continue
        # A frame that is largely smoothed over would pass for one in which the camera has moved.
        plain = [frame for frame in shot if covers.get(frame, nothing).mean() < 0.2]
        camera = camera_of(whole.part(plain if len(plain) > len(shot) / 2 else shot))
        if not camera.fixed and len(camera.views) < len(shot):
            camera = camera_of(whole.part(shot))
        alike = [
            f
            for f in far
            if camera.fixed and not differ(shot[0], f) and camera_of(whole.part([shot[0], f])).fixed
        ]
        window = whole.part({*shot, *alike})
        hiding = {frame: covers[frame] for frame in window.thumbnails if frame in covers}
        movers = find_movers(window, camera, lambda frame: covers.get(frame, nothing))
        masks = {f: mask & (1 - covers.get(f, nothing)) for f, mask in movers.masks.items()}
        window = Window(
            _Veiled(source, mask_of, movers.plates), _emptied(window, hiding, movers.plates)
        )
        holes = hiding
        if not exact:
            holes = _with_shadows(window, movers.plates, hiding, lambda frame: nothing, camera)
            masks = {f: mask & (1 - holes.get(f, nothing)) for f, mask in masks.items()}
        near = Movers({frame: masks[frame] for frame in shot}, movers.plates)
        tracks = find_tracks(shot, window, camera, near, hidden_seconds=MASKED_SECONDS)
        masks = {frame: mask | holes.get(frame, nothing) for frame, mask in masks.items()}
        yield (
            Scene(window, camera, masks, movers.plates, tracks),
            Holes(window, holes, hiding, mask_of if exact else None),
        )


def scene_without(
    cast: Cast, ids: Collection[int], frames: range, reach: int, lost: np.ndarray
) -> tuple[Scene, Holes]:
    """The cast's scene with holes in place of some subjects. `lost` marks the unusable frames."""
    scene = cast.scene(frames, reach)
    nothing = np.zeros(cast.size[::-1], np.uint8)
    staying = [track for track in scene.tracks if track.id not in ids]

    def bodies(frame: int) -> np.ndarray:
        mask = nothing.copy()
        for seen in (track.sightings[frame] for track in staying if frame in track.sightings):
            mask[seen.region] |= seen.mask
        return mask

    hiding = {}
    for frame in (f for f in scene.masks if not lost[f]):
        parts = [_footprint(scene, cast, id, frame) for id in ids if frame in cast[id]]
        if parts:
            hiding[frame] = np.bitwise_or.reduce(parts)
    holes = _with_shadows(scene.window, scene.plates, hiding, bodies, scene.camera)
    masks = {f: (m | holes.get(f, nothing)) | np.uint8(lost[f]) for f, m in scene.masks.items()}
    tracks = [
        replace(t, sightings={f: s for f, s in t.sightings.items() if not lost[f]}) for t in staying
    ]
    tracks = [track for track in tracks if track.sightings]
    return replace(scene, masks=masks, tracks=tracks), Holes(scene.window, holes, hiding)


def _footprint(scene: Scene, cast: Cast, id: int, frame: int) -> np.ndarray:
    """A subject's body with all that may be part of it."""
    seen, mask = cast[id][frame], np.zeros(cast.size[::-1], np.uint8)
    mask[seen.region] = seen.mask
    unclaimed = scene.masks[frame].copy()
    for other in cast.at(frame).values():
        unclaimed[other.region] &= 1 - other.mask
    mask |= unclaimed & cv2.dilate(mask, square(2 + seen.extent // 8))
    return _with_rim(mask)


def _with_rim(mask: np.ndarray) -> np.ndarray:
    """An outline with its dents closed and a rim around it."""
    if not mask.any():
        return mask
    rim = 1 + round(RIM * max(cv2.boundingRect(mask)[2:]) ** 0.9)
    return cv2.erode(cv2.dilate(mask, disc(3 * rim)), disc(2 * rim))


def _with_shadows(
    window: Window,
    plates: Mapping[int, np.ndarray],
    hiding: dict[int, np.ndarray],
    bodies: Callable[[int], np.ndarray],
    camera: Camera,
) -> dict[int, np.ndarray]:
    """Each mask with the dimmed ground that adjoins it, short of the other `bodies` and theirs."""

    def grown(frame: int) -> np.ndarray:
        mask = hiding[frame].copy()
        seen = sighting(frame, 0, 0, mask)
        box = region(box_around(corners(seen.box), window.size, SHADOW_REACH * seen.extent))
        own, others = mask[box], bodies(frame)[box]
        sigma = 1.0 if camera.fixed else 2.0
        image, plate = (
            blurred(cv2.cvtColor(picture[frame][box], cv2.COLOR_RGB2GRAY) + np.float32(12), sigma)
            for picture in (window.thumbnails, plates)
        )
        dimming = 1 - image / plate
        dimming -= np.median(dimming[::3, ::3])
        noise = 3 * float(np.median(np.abs(dimming[::3, ::3])))
        distance = cv2.distanceTransform(1 - own, cv2.DIST_L2, 3)
        free = 1 - cv2.dilate(others, square(1))
        if others.any():
            free &= 0.5 * distance < cv2.distanceTransform(1 - others, cv2.DIST_L2, 3)
        heart, edge = ((dimming > depth + noise).view(np.uint8) & free for depth in SHADOW_DEPTHS)
        count, labels = cv2.connectedComponents(edge)
        adjoins = np.bincount(labels[distance < 2 + 0.1 * seen.extent], minlength=count) > 0
        shadow = adjoins[labels].view(np.uint8) & edge
        shadow &= (distance < 0.3 * seen.extent) | cv2.dilate(heart, square(3))
        own |= cv2.dilate(shadow, square(2)) & free
        return mask

    return dict(zip(hiding, thread_map(grown, hiding)))


def _emptied(
    window: Window, covers: Mapping[int, np.ndarray], plates: Mapping[int, np.ndarray]
) -> dict[int, np.ndarray]:
    return {
        frame: cv2.copyTo(plates[frame], covers[frame], image.copy()) if frame in covers else image
        for frame, image in window.thumbnails.items()
    }


def _reduced(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The thumbnail pixels that any masked pixel has a part in."""
    if mask.shape[::-1] == size:
        return mask.astype(np.uint8)
    reach = -(-mask.shape[1] // size[0])
    return cv2.resize(
        cv2.dilate(mask.view(np.uint8), square(reach)), size, interpolation=cv2.INTER_NEAREST_EXACT
    )


def _smoothed_over(image: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """A thumbnail with nothing in the covered part for the camera's tracker to hold on to."""
    x, y, width, height = cv2.boundingRect(cover)
    box, image = np.s_[max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4], image.copy()
    image[box] = cv2.convertScaleAbs(
        spread(image[box].astype(np.float32), 1 - cover[box].astype(np.float32))
    )
    return image
