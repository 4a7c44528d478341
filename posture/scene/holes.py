"""Scenes with holes in them: the pixels of a mask, or of a subject that is to go."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from compositing.filters import blurred, disc, spread, square
from compositing.geometry import box_size, corners, pulled, transformed, translation
from posture.jit import thread_map
from posture.scene.cast import Cast, camera_of
from posture.scene.casting import find_tracks
from posture.scene.cutouts import Box, box_around, region
from posture.scene.model import Scene
from posture.scene.movers import Movers, evenly, find_movers
from posture.scene.outlines import SHADES, shades
from posture.scene.shots import is_cut
from posture.scene.tracks import Sighting, Track, sighting, united
from posture.scene.window import Window, thumbnail_size
from posture.source import FrameSource

# A frame's (H, W) bool mask, or None where nothing is masked.
MaskOf = Callable[[int], np.ndarray | None]

# For so long, someone may be wholly behind a mask and still be known again.
MASKED_SECONDS = 4.0
# The rim that an outline may miss grows with the root of the body's length.
RIM = 0.2
SHADOW_REACH = 1.0  # in body lengths
# Log odds that a colour is the removed subject's, from which a pixel is suspect, and is taken.
SUSPICION = 0.3, 2.0
# A shadow takes at least this share of the light: at its heart, and at its edge.
SHADOW_DEPTHS = 0.08, 0.025


@dataclass(frozen=True)
class Holes:
    """What is redrawn. By frame, as uint8 0/1 thumbnails: all of it, and the part that hides.

    A shadow is redrawn and hides nothing. With `exact` masks, no other pixel may change. The
    `suspect` part is someone else's, or else a piece of a removed subject that passed for theirs.
    """

    window: Window
    thumbnails: dict[int, np.ndarray]
    hiding: dict[int, np.ndarray]
    exact: MaskOf | None = None
    suspect: dict[int, np.ndarray] = field(default_factory=dict)
    in_front: set[tuple[int, int]] = field(default_factory=set)  # id and frame

    def hiding_of(self, track: Track) -> dict[int, np.ndarray]:
        """What may hide a subject: nothing while it stands in front of those who are removed."""
        return {f: mask for f, mask in self.hiding.items() if (track.id, f) not in self.in_front}

    def alpha(self, frame: int) -> tuple[Box, np.ndarray]:
        """A full-size box with some room around a frame's hole, and how much is redrawn in it."""
        window = self.window
        x, y, width, height = cv2.boundingRect(self.thumbnails[frame])
        outline = corners((x - 6, y - 6, x + width + 5, y + height + 5))
        box = box_around(transformed(outline, window.to_full), window.source.size)
        if self.exact and (mask := self.exact(frame)) is not None:
            return box, mask[region(box)].astype(np.float32)
        # The soft edge lies outside the hole, so that nothing of the subject shines through.
        inner = (self.thumbnails[frame] > self.suspect.get(frame, 0)).astype(np.float32)
        return box, enlarged(window, np.maximum(cv2.blur(inner, (3, 3)), inner), box)


def enlarged(window: Window, image: np.ndarray, box: Box) -> np.ndarray:
    """A full-size box of something that is given at the thumbnails' size."""
    to_small = np.linalg.inv(window.to_full) @ translation(*box[:2])
    return pulled(image, to_small, box_size(box), cv2.BORDER_REPLICATE)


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
            covers[frame] = _reduced(mask, size)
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
        near = Movers({frame: masks[frame] for frame in shot}, movers.plates)
        tracks = find_tracks(shot, window, camera, near, hidden_seconds=MASKED_SECONDS)
        tracks = [track for track in tracks if not _is_fragment(track, hiding)]
        _adopt(Scene(window, camera, masks, movers.plates, tracks), hiding)
        holes = hiding
        if not exact:
            holes = _with_shadows(Scene(window, camera, masks, movers.plates, tracks), hiding)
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
    tracks = [
        replace(track, sightings={f: seen for f, seen in track.sightings.items() if not lost[f]})
        for track in scene.tracks
    ]
    staying = [track for track in tracks if track.sightings and track.id not in ids]
    nothing = np.zeros(cast.size[::-1], np.uint8)
    hiding: dict[int, np.ndarray] = {}
    suspect: dict[int, np.ndarray] = {}
    palettes = {track: _palette(track, scene.window) for track in tracks if track.sightings}
    boxes = {track.id: cast.boxes(track.id) for track in palettes}
    in_front = {
        (track.id, frame)
        for track in staying
        for frame, box in boxes[track.id].items()
        if frame in scene.masks
        and all(_is_nearer(box, boxes[id][frame]) for id in ids if frame in boxes.get(id, ()))
    }
    for track in (track for track in palettes if track.id in ids):
        for frame, box in boxes[track.id].items():
            if frame in scene.masks and not lost[frame]:
                own, maybe = _footprint(
                    scene, track, frame, box * cast.size[0] / cast.source.size[0], palettes
                )
                if cast[track.id].stays:
                    own = _generous(own)
                if own.any():
                    hiding[frame] = hiding.get(frame, nothing) | own
                    suspect[frame] = suspect.get(frame, nothing) | maybe
    scene = replace(scene, tracks=staying)
    holes = _with_shadows(scene, hiding)
    suspect = {frame: mask & (1 - holes[frame]) for frame, mask in suspect.items()}
    holes = {frame: mask | suspect[frame] for frame, mask in holes.items()}
    masks = {
        f: mask | hiding.get(f, nothing) | np.uint8(lost[f]) for f, mask in scene.masks.items()
    }
    return replace(scene, masks=masks), Holes(
        scene.window, holes, hiding, suspect=suspect, in_front=in_front
    )


def _is_nearer(box: np.ndarray, other: np.ndarray) -> bool:
    """Whether the feet in one box are plainly lower in the picture than those in another."""
    return bool(box[3] > other[3] + 0.1 * (other[3] - other[1]))


def _generous(mask: np.ndarray) -> np.ndarray:
    """An outline that motion has not confirmed, grown by what it may lack: a head, or shoes."""
    reach = cv2.boundingRect(mask)[3] * np.array([0.05, 0.16])
    return cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, 2 * reach.astype(int) + 1))


def _palette(track: Track, window: Window) -> np.ndarray:
    """The share of each of `shades` in a subject, from frames in which it is alone."""
    frames = [frame for frame, seen in sorted(track.sightings.items()) if not seen.shared]
    samples = (track.sightings[frame] for frame in evenly(frames or sorted(track.sightings), 12))
    found = [shades(window.thumbnails[s.frame][s.region])[s.mask > 0] for s in samples]
    counts = np.bincount(np.concatenate(found), minlength=SHADES)
    return counts / counts.sum()


def _footprint(
    scene: Scene, subject: Track, frame: int, box: np.ndarray, palettes: Mapping[Track, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """A subject's pixels, and those in its `box` that went to others and have its colours."""
    own, maybe = np.zeros((2, *scene.masks[frame].shape), np.uint8)
    seen, unclaimed = subject.sightings.get(frame), scene.masks[frame].copy()
    if seen is None:
        return own, maybe
    own[seen.region] = seen.mask
    near = region(box_around(corners(box), scene.window.size, 0.1 * (box[3] - box[1])))
    for other, palette in palettes.items():
        if theirs := other.sightings.get(frame):
            unclaimed[theirs.region] &= 1 - theirs.mask
            if other is not subject and theirs.shared and seen.shared:
                odds = np.log((palettes[subject] + 2e-4) / (palette + 2e-4)).astype(np.float32)
                odds = blurred(odds[shades(scene.window.thumbnails[frame][theirs.region])], 0.8)
                maybe[theirs.region] |= theirs.mask * (
                    np.digitize(odds, SUSPICION).astype(np.uint8)
                )
    inside = np.zeros_like(own)
    inside[near] = 1
    own |= (unclaimed | (maybe > 1)) & inside
    return own, (maybe > 0) & inside


def _is_fragment(track: Track, hiding: Mapping[int, np.ndarray]) -> bool:
    """Whether a track is small and never away from a mask: a shadow, a fringe, or two feet."""

    def beside(seen: Sighting) -> bool:
        box = np.s_[max(seen.y - 3, 0) : seen.box[3] + 3, max(seen.x - 3, 0) : seen.box[2] + 3]
        if (cover := hiding.get(seen.frame)) is None or not cover[box].any():
            return False
        return len(seen.mask) < 0.5 * cv2.boundingRect(cover)[3] or seen.area < 0.15 * cover.sum()

    count = sum(map(beside, track.sightings.values()))
    return track.zone is None and count > 0.8 * len(track.sightings)


def _adopt(scene: Scene, hiding: Mapping[int, np.ndarray]) -> None:
    """Give the scraps that show around a mask to whoever is expected there, in those colours."""
    scraps = {frame: scene.masks[frame].copy() for frame in hiding}
    travellers = [track for track in scene.tracks if track.zone is None]
    for seen in (s for track in travellers for f, s in track.sightings.items() if f in hiding):
        scraps[seen.frame][seen.region] &= 1 - seen.mask
    for track in travellers:
        frames = track.frames
        sightings = [track.sightings[frame] for frame in frames]
        areas = np.array([seen.area for seen in sightings])
        whole = areas >= 0.8 * np.percentile(areas, 75)
        path, palette = track.path(scene.camera)[whole], _palette(track, scene.window)
        half = 0.6 * np.percentile([seen.mask.shape[::-1] for seen in sightings], 85, axis=0)
        for frame in (f for f in hiding if frames[0] <= f <= frames[-1]):
            place = np.array([np.interp(frame, frames[whole], axis) for axis in path.T])
            centre = scene.camera.from_world(frame, place)
            box = box_around(np.array([centre - half, centre + half]), scene.window.size)
            part = scraps[frame][region(box)]
            if part.any() and hiding[frame][region(box)].any():
                own = palette[shades(scene.window.thumbnails[frame][region(box)])] > 2e-4
                if (found := part & cv2.dilate(cv2.medianBlur(own & part, 3), square(1))).any():
                    part ^= found
                    scrap, rest = sighting(frame, *box[:2], found), track.sightings.get(frame)
                    track.sightings[frame] = united(rest, scrap) if rest else scrap


def _with_shadows(scene: Scene, hiding: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """Each mask with a rim and the dimmed ground beside it, short of the scene's subjects."""
    window = scene.window

    def grown(frame: int) -> np.ndarray:
        mask = hiding[frame].copy()
        x, y, width, height = cv2.boundingRect(mask)
        extent = max(width, height)
        near = box_around(
            corners((x, y, x + width, y + height)), window.size, 4 + SHADOW_REACH * extent
        )
        box = region(near)
        own, others = mask[box], np.zeros_like(mask[box])
        for track in scene.tracks:
            if track.zone is None and frame in track.sightings:
                others |= track.sightings[frame].within(near)
        image, plate = (
            blurred(
                cv2.cvtColor(pictures[frame][box], cv2.COLOR_RGB2GRAY) + np.float32(12),
                1.0 if scene.camera.fixed else 2.0,
            )
            for pictures in (window.thumbnails, scene.plates)
        )
        dimming = 1 - image / plate
        dimming -= np.median(dimming[::4, ::4])
        noise = 3 * float(np.median(np.abs(dimming[::4, ::4])))
        distance = cv2.distanceTransform(1 - own, cv2.DIST_L2, 3)
        free = 1 - cv2.dilate(others, square(1))
        if others.any():
            free &= 0.5 * distance < cv2.distanceTransform(1 - others, cv2.DIST_L2, 3)
        heart, edge = ((dimming > depth + noise).view(np.uint8) & free for depth in SHADOW_DEPTHS)
        count, labels = cv2.connectedComponents(edge)
        adjoins = np.bincount(labels[distance < 2 + 0.1 * extent], minlength=count) > 0
        shadow = adjoins[labels].view(np.uint8) & edge
        shadow &= (distance < 0.3 * extent) | cv2.dilate(heart, square(3))
        rim = 1 + round(RIM * np.sqrt(extent))
        closed = cv2.erode(cv2.dilate(own, disc(3 * rim)), disc(2 * rim))
        own |= (cv2.dilate(shadow, square(2)) & free) | (closed & (1 - others))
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
