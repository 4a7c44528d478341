"""Directing a take with Xp-GAN, which is given the opening picture and everybody's boxes."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from compositing.filters import blurred, weighted
from compositing.geometry import corners
from posture.animation.take import Take
from posture.errors import InputError
from posture.report import Observer
from posture.scene.cutouts import as_float, box_around, region
from posture.training.extra import neural_errors

with neural_errors():
    from neural.xpgan.animator import Animator
    from posture.training.takes import picture_at

MOST_STRANGENESS = 0.4  # of the opening picture; with more, it shows another scene
CLEARED = 0.2  # of an object's height: how far around its first box its shadow is taken away too


def director(model: str | os.PathLike[str]) -> Callable[[Take, Observer], Iterator[np.ndarray]]:
    with neural_errors():
        return partial(direct, Animator.load(model))


def direct(animator: Animator, take: Take, observer: Observer) -> Iterator[np.ndarray]:
    """The take's frames. Those without a path follow their filmed boxes, and are generated too."""
    source, size = take.source, animator.size
    opening = picture_at(source, take.opening, size)
    if animator.strangeness(opening) > MOST_STRANGENESS:
        raise InputError(
            "the model was trained on another scene or in other light; `posture train xpgan` "
            "makes one for this video"
        )
    zoom = np.tile(np.divide(size, source.size), 2)
    boxes = [{id: b * zoom for id, b in take.boxes(time).items()} for time in range(len(take))]
    looks = {
        id: (picture_at(source, frame, size), take.filmed_boxes(frame)[id] * zoom)
        for id, frame in _best_frames(take, set().union(*boxes)).items()
    }
    empty = _emptied(take, animator.background(opening))
    return (_over(empty, *layer) for layer in animator.layers(opening, boxes, looks))


def _best_frames(take: Take, ids: set[int]) -> dict[int, int]:
    """Where each object's looks are taken: the opening picture, or a latecomer's largest view."""
    frames = {}
    for id in ids:
        boxes = take.cast.boxes(id)
        seen = [frame for frame in take.footage if frame in boxes]
        whole = np.prod([boxes[frame][2:] - boxes[frame][:2] for frame in seen], axis=1)
        frames[id] = (
            seen[0] if seen[0] == take.opening and id in take.paths else seen[whole.argmax()]
        )
    return dict(sorted(frames.items(), key=lambda item: item[1]))


def _emptied(take: Take, background: np.ndarray) -> np.ndarray:
    """The opening picture, with the model's coarser background only where someone stood."""
    picture, cleared = take.source.frame(take.opening), np.zeros(background.shape[:2], np.float32)
    zoom = np.tile(np.divide(background.shape[1::-1], take.source.size), 2)
    for box in take.filmed_boxes(take.opening).values():
        margin = 3 + CLEARED * (box[3] - box[1]) * zoom[1]
        cleared[region(box_around(corners(box * zoom), background.shape[1::-1], margin))] = 1
    return _over(picture, background, blurred(cleared, 1.5))


def _over(picture: np.ndarray, colours: np.ndarray, matte: np.ndarray) -> np.ndarray:
    """A copy of a full-size picture under a small layer."""
    size, top = picture.shape[1::-1], np.iinfo(picture.dtype).max
    layer = cv2.resize(as_float(colours), size, interpolation=cv2.INTER_CUBIC).clip(0, 255)
    change = weighted(layer * np.float32(top / 255) - picture, cv2.resize(matte, size))
    return (picture + change + np.float32(0.5)).astype(picture.dtype)
