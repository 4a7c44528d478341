"""A subject's pixels, background and mask, moved into a rectangle of the scene."""

from dataclasses import dataclass

import cv2
import numpy as np

from compositing.geometry import corners, resizing, transformed, translation
from posture.insertion.footage import Backgrounds, Footage
from posture.scene.cutouts import as_float, box_around
from posture.scene.tracks import Sighting


@dataclass(frozen=True)
class Lifted:
    """Float32 pictures with and without the subject, and its mask from 0 to 1."""

    image: np.ndarray
    plate: np.ndarray
    rough: np.ndarray


def lifted(
    footage: Footage,
    backgrounds: Backgrounds,
    seen: Sighting,
    matrix: np.ndarray,
    size: tuple[int, int],
) -> Lifted:
    """A sighting, in a patch of `size` to which `matrix` takes its frame's pixels."""
    wanted = transformed(corners((-1, -1, *size)), np.linalg.inv(matrix))
    x0, y0, x1, y1 = box_around(wanted, footage.size, margin=2)
    box = min(x0, footage.size[0] - 1), min(y0, footage.size[1] - 1), max(x1, 1), max(y1, 1)
    plates, from_box = backgrounds.around(seen.frame), matrix @ translation(*box[:2])
    plate = plates.plate(seen.frame, box)
    image = as_float(footage.crop(seen.frame, box))
    return Lifted(
        moved(image, from_box, size),
        moved(plate, from_box, size),
        moved_mask(footage, seen, matrix, size),
    )


def moved_mask(
    footage: Footage, seen: Sighting, matrix: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    mask = cv2.copyMakeBorder(seen.mask, 2, 2, 2, 2, cv2.BORDER_CONSTANT).astype(np.float32)
    to_frame = resizing(footage.cast.size, footage.size) @ translation(seen.x - 2, seen.y - 2)
    return moved(mask, matrix @ to_frame, size, cv2.INTER_LINEAR)


def moved(
    image: np.ndarray, matrix: np.ndarray, size: tuple[int, int], filter: int = cv2.INTER_CUBIC
) -> np.ndarray:
    """The picture of `size` to which an affine `matrix` takes `image`, without aliasing."""
    if np.abs(matrix - translation(*matrix[:2, 2].round())).max() < 1e-6:
        filter = cv2.INTER_NEAREST
    scale = float(np.hypot(*matrix[:2, 0]))
    while scale < 0.35 and min(image.shape[:2]) > 1:
        image, matrix, scale = cv2.pyrDown(image), matrix @ np.diag([2, 2, 1]), 2 * scale
    if scale < 0.9:
        # A blur and not a resize, whose grid would shift with the crop and make edges crawl.
        sigma = 0.4 * (scale**-2 - 0.7) ** 0.5
        image = cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
    return cv2.warpAffine(image, matrix[:2], size, flags=filter, borderMode=cv2.BORDER_REPLICATE)
