"""Lifting a mover off a known background, with its soft edge and its shadow."""

import cv2
import numpy as np

from compositing.filters import blurred, difference, square, weighted

# Grey levels from which a change beside the body counts as its shadow, and fully so.
SHADOW = (2.5, 6.0)
BRIGHTER = 5.0


def shadow_support(image: np.ndarray, plate: np.ndarray, body: np.ndarray) -> np.ndarray:
    """The float32 0..1 area that a body changes: itself, its fringe and its shadows."""
    change = blurred(cv2.subtract(image, plate, dtype=cv2.CV_32F), 1.2)
    brighter = _grey(change) > BRIGHTER
    change = difference(change, np.zeros_like(change))
    # Light that is far from the body is neither limb nor shadow, but a flaw of the plate.
    far = cv2.distanceTransform(1 - body, cv2.DIST_L2, 3) > 2 + 0.15 * cv2.countNonZero(body) ** 0.5
    change[far & (cv2.dilate(brighter.view(np.uint8), square(1)) > 0)] = 0
    noise = float(np.sort(change[::3, ::3], axis=None)[change[::3, ::3].size // 3])
    near = cv2.dilate(body, square(2))
    low, high = (level + 2 * noise for level in SHADOW)
    _, labels = cv2.connectedComponents((change > low).view(np.uint8) | near)
    attached = np.zeros(labels.max() + 1, np.float32)
    attached[labels[body > 0]] = 1
    strength = np.clip((change - low) / (high - low), 0, 1) * attached[labels]
    return blurred(cv2.dilate(np.maximum(strength, cv2.dilate(body, square(1))), square(1)), 0.8)


def lift(
    image: np.ndarray, plate: np.ndarray, body: np.ndarray, support: np.ndarray, edge: int
) -> np.ndarray:
    """The premultiplied RGBA layer that, laid over `plate`, gives `image` wherever `support` is 1.

    All inputs are float32. `body` is a 0..1 mask that may be `edge` pixels off. A shadow comes
    out as half-transparent black, so that it darkens any other ground as it did its own.
    """
    change = difference(image, plate)
    contrast = np.maximum(cv2.dilate(change, square(edge + 1)) * np.float32(0.75), np.float32(24))
    fringe = np.minimum(change / contrast, 1) * cv2.dilate(body, square(edge))
    dimming = 1 - (_grey(image) + np.float32(16)) / (_grey(plate) + np.float32(16))
    alpha = cv2.max(cv2.max(fringe, dimming), cv2.erode(body, square(edge)))
    layer = cv2.cvtColor(image - weighted(plate, 1 - alpha), cv2.COLOR_RGB2RGBA)
    layer[..., 3] = alpha
    return weighted(layer, support)


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def over(layer: np.ndarray, background: np.ndarray) -> np.ndarray:
    """A premultiplied float32 RGBA layer over an RGB background."""
    behind = weighted(background, 1 - np.clip(cv2.extractChannel(layer, 3), 0, 1))
    return cv2.add(cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), behind)
