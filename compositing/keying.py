"""Full-size segmentation against a clean plate, and compositing, on arrays or tensors."""

from dataclasses import dataclass

from compositing.devices import Array, operations

# Grey levels, as the length of a difference in RGB. Below the first, a change is noise.
NOISE = 9.0
# An edge with this contrast counts as much as the rough mask does.
TELLING = 30.0
# A pixel is opaque from this share of the strongest change near it.
OPAQUE = 0.85


@dataclass(frozen=True)
class Matte:
    """The (H, W) `alpha` from 0 to 1, and the (H, W, 3) `colour` premultiplied by it."""

    alpha: Array
    colour: Array


def key(image: Array, plate: Array, rough: Array, slack: int) -> Matte:
    """The object in `image`, without its shadow, and with the plate's colour out of its edge.

    Parameters
    ----------
    image, plate : float32 (H, W, 3), with and without the object.
    rough : its float32 (H, W) mask from 0 to 1, whose outline may be `slack` pixels off.
    """
    ops = operations(image)
    xp, body = ops.xp, rough.round()
    core, near = ops.eroded(body, slack), ops.dilated(body, slack)

    # The plate lacks the object's shadow and any change of light. Both show beside the object.
    reach, clear = 2 * slack + 2, 1 - near
    drift = ops.averaged(ops.weighted(image - plate, clear), reach)
    background = plate + ops.weighted(drift, 1 / (ops.averaged(clear, reach) + 0.02))

    change = image - background
    change = xp.sqrt(ops.dot(change, change))
    contrast = ops.dilated(change, slack + 1)
    share = ((change - NOISE) / (OPAQUE * contrast - NOISE).clip(1, None)).clip(0, 1)
    trust = contrast * contrast
    trust = trust / (trust + TELLING**2)
    alpha = xp.maximum((rough + trust * (share - rough)) * near, core)
    colour = image - ops.weighted(background, 1 - alpha)
    return Matte(alpha, xp.minimum(colour.clip(0, None), ops.as_colour(255 * alpha)))


def composited(matte: Matte, scene: Array, shadow: Array | None = None) -> Array:
    """The matte over a float32 scene, which `shadow` darkens first."""
    behind = 1 - matte.alpha if shadow is None else (1 - matte.alpha) * (1 - shadow)
    return matte.colour + operations(scene).weighted(scene, behind)
