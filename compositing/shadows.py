"""The shadow that ties an inserted object to the ground."""

import numpy as np

from compositing.devices import Array, operations

TOUCH_DARKNESS, POOL_DARKNESS = 0.5, 0.35
# How far the shadow reaches below the object and beside it, in its heights.
DEPTH, SPREAD = 0.08, 0.08


def contact_shadow(alpha: Array, ground: float, height: float) -> Array:
    """The (H, W) share of the light that an object of `height` takes from the row `ground`.

    It is darkest where the object touches the ground, with a soft pool under the rest of it.
    """
    ops = operations(alpha)
    shadow = ops.xp.zeros_like(alpha)
    top, bottom = max(round(ground - 0.3 * height), 0), round(ground + DEPTH * height) + 1
    if top >= min(bottom, len(alpha)):
        return shadow
    above = (ground - np.arange(top, min(bottom, len(alpha)))[:, None]) / height
    low = alpha[top:bottom] * ops.put(np.clip(1.2 - above / 0.1, 0, 1))
    drop = max(1, round(0.012 * height))
    lowered = ops.xp.zeros_like(low)
    lowered[drop:] = low[:-drop]
    touch = ops.averaged(ops.averaged(lowered, drop), drop)
    bulk = (alpha[:bottom].sum(0)[None] / (0.3 * height)).clip(0, 1)
    pool = ops.blurred(bulk, 0.035 * height) * ops.put(np.exp(-(((above - 0.015) / 0.04) ** 2)))
    shadow[top:bottom] = 1 - (1 - TOUCH_DARKNESS * touch) * (1 - POOL_DARKNESS * pool)
    return shadow
