"""Directing a still image: objects move as cut-outs over a filled background."""

from collections.abc import Iterator, Mapping

import cv2
import numpy as np

from compositing.filters import blurred, difference, spread, square, weighted
from compositing.geometry import corners, pulled, scaling, transformed, translation
from compositing.mattes import lift
from compositing.segmentation import cut_out
from posture.animation.footage import lay
from posture.animation.paths import Paths, centres_of, heights_of, start_of
from posture.scene.cast import Cast, Subject
from posture.scene.cutouts import Box, as_float, box_around, region
from posture.scene.tracks import sighting
from posture.source import FrameSource, reduced

# Outlines are found at no more than this many pixels along the box.
OUTLINE_PIXELS = 260
# Grey levels, and a multiple of the surroundings' own unevenness, by which an object stands out.
LEAST_CONTRAST, LEAST_RATIO = 18, 1.6
SEARCH_PIXELS = 48  # along the hole, when looking for a patch to fill it


def still_cast(source: FrameSource, boxes: Mapping[int, np.ndarray]) -> Cast:
    """Outline what each box holds, the nearest first. A box on nothing gets no subject."""
    image = reduced(source.frame(0), source.size)
    subjects, taken = {}, np.zeros(image.shape[:2], np.uint8)
    for id in sorted(boxes, key=lambda id: -boxes[id][3]):
        mask = _outline(image, boxes[id]) & ~taken
        if mask.any():
            subjects[id] = Subject([sighting(0, 0, 0, mask)])
            taken |= mask
    return Cast(source, source.size, [range(1)], subjects)


def _outline(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    extent = (box[2:] - box[:2]).max()
    near = box_around(corners(box), image.shape[1::-1], 6 + extent / 4)
    zoom = min(1, OUTLINE_PIXELS / extent)
    size = np.subtract(near[2:], near[:2])
    small = reduced(image[region(near)], tuple(np.ceil(size * zoom).astype(int).tolist()))
    inner = (box - np.tile(near[:2], 2)) * zoom + np.array([-1, -1, 1, 1])
    inside = np.zeros(small.shape[:2], np.uint8)
    inside[region(box_around(corners(inner), small.shape[1::-1]))] = 1
    mask = np.zeros(image.shape[:2], np.uint8)
    if inside.any() and not inside.all():
        unlike = _unlike_surroundings(small, inside)
        body = cut_out(small, inner, unlike, tight=True)
        if (unlike & body).sum() > max(0.05 * inside.sum(), 0.15 * body.sum()):
            mask[region(near)] = cv2.resize(body * 255, size.tolist()) > 127
    return mask


def _unlike_surroundings(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The pixels of a box that its surroundings, continued smoothly, do not explain."""
    pixels = blurred(as_float(image), 1.0)
    change = difference(pixels, spread(pixels, 1 - inside.astype(np.float32)))
    usual = np.percentile(
        difference(pixels, blurred(pixels, max(inside.shape) / 12))[inside == 0], 80
    )
    return inside & (change > max(LEAST_CONTRAST, LEAST_RATIO * usual))


def direct(cast: Cast, paths: Paths) -> Iterator[np.ndarray]:
    """Each cut-out keeps its place in its box, and grows with the box's height."""
    picture = cast.source.frame(0)
    masks = {id: cast[id][0] for id in paths}
    holes = {id: np.zeros(picture.shape[:2], np.uint8) for id in paths}
    for id, seen in masks.items():
        holes[id][seen.region] = seen.mask
    plate, cutouts = picture.copy(), {}
    grown = {id: cv2.dilate(holes[id], square(2 + masks[id].extent // 30)) for id in paths}
    unknown = np.bitwise_or.reduce(list(grown.values()))
    for id in paths:
        box, filling = _filling(plate, grown[id], unknown)
        lay(filling, box, plate)
        unknown &= ~grown[id]
    for id, seen in masks.items():
        box = box_around(corners(seen.box), cast.size, 4)
        body = holes[id][region(box)].astype(np.float32)
        pixels, behind = as_float(picture[region(box)]), as_float(plate[region(box)])
        cutouts[id] = box, lift(pixels, behind, body, blurred(cv2.dilate(body, square(1)), 0.7), 1)
    firsts = {id: path[start_of(path)] for id, path in paths.items()}
    for time in range(len(next(iter(paths.values())))):
        boxes = {id: path[max(time, start_of(path))] for id, path in paths.items()}
        image = plate.copy() if time else picture
        shown = [id for id, box in boxes.items() if time and np.isfinite(box[0])]
        for id in sorted(shown, key=lambda id: boxes[id][3]):
            _place(*cutouts[id], firsts[id], boxes[id], image)
        yield image


def _place(
    home: Box, layer: np.ndarray, first: np.ndarray, now: np.ndarray, image: np.ndarray
) -> None:
    zoom = heights_of(now) / heights_of(first)
    to_frame = translation(*centres_of(now) - 0.5) @ scaling(zoom, zoom)
    to_frame = to_frame @ translation(*np.subtract(home[:2], centres_of(first) - 0.5))
    box = box_around(
        transformed(corners((0, 0, *layer.shape[1::-1])), to_frame), image.shape[1::-1]
    )
    if box[0] < box[2] and box[1] < box[3]:
        layer = blurred(layer, 0.4 / zoom) if zoom < 0.7 else layer
        to_layer = np.linalg.inv(to_frame) @ translation(*box[:2])
        lay(pulled(layer, to_layer, (box[2] - box[0], box[3] - box[1])), box, image)


def _filling(image: np.ndarray, hole: np.ndarray, unknown: np.ndarray) -> tuple[Box, np.ndarray]:
    """A layer that covers a hole: the patch whose rim fits best, with the misfit spread inwards."""
    x, y, width, height = cv2.boundingRect(hole)
    rim = 3 + max(width, height) // 10
    box = box_around(corners((x, y, x + width, y + height)), image.shape[1::-1], rim)
    here, known = as_float(image[region(box)]), 1 - unknown[region(box)].astype(np.float32)
    patch = _likest_patch(image, box, unknown)
    filled = spread(here, known) if patch is None else patch + spread(here - patch, known)
    cover = blurred(cv2.dilate(hole[region(box)], square(1)).astype(np.float32), 0.7)
    return box, weighted(cv2.cvtColor(filled, cv2.COLOR_RGB2RGBA), cover)


def _likest_patch(image: np.ndarray, box: Box, unknown: np.ndarray) -> np.ndarray | None:
    """The float32 pixels of a box's size nearby, all known, that are most like its known ones."""
    width, height = box[2] - box[0], box[3] - box[1]
    near = box_around(corners(box), image.shape[1::-1], 2 * max(width, height))
    pixels, hidden = as_float(image[region(near)]), unknown[region(near)].astype(np.float32)
    step = max(1, max(width, height) // SEARCH_PIXELS)
    x, y = box[0] - near[0], box[1] - near[1]
    coarse, blocked = (
        blurred(i, step / 2)[y % step :: step, x % step :: step] for i in (pixels, hidden)
    )
    own = np.s_[
        y // step : -(-(y // step * step + height) // step),
        x // step : -(-(x // step * step + width) // step),
    ]
    known = (blocked[own] < 0.01).astype(np.float32)
    # The smooth guess inside the hole counts a little, so that no other object is copied in.
    weights = cv2.merge([0.3 + 0.7 * known] * 3)
    costs = cv2.matchTemplate(coarse, spread(coarse[own], known), cv2.TM_SQDIFF, mask=weights)
    costs[cv2.matchTemplate(blocked, np.ones_like(known), cv2.TM_CCORR) > 0.5] = np.inf
    row, column = np.unravel_index(costs[: len(costs) - 1 or 1].argmin(), costs.shape)
    patch = pixels[y % step + row * step :, x % step + column * step :][:height, :width]
    return patch if np.isfinite(costs[row, column]) and patch.shape[:2] == (height, width) else None
