"""What can be chosen about an Xp-GAN model, and the two presets."""

from dataclasses import dataclass

CLIP_FRAMES = 16
GRAIN = 8  # the frames' sides are multiples of this
# The stages in order, each with its share of the budget.
STAGES = {"background": 0.02, "motion": 0.06, "content": 0.1, "decoder": 0.17, "adversarial": 0.65}


@dataclass(frozen=True)
class Settings:
    """The defaults are the published form; the paper gives no sizes.

    Attributes
    ----------
    layered : the content moves with the boxes, and the result is a layer over the background.
        Else the content is the opening picture as it is, and the decoder paints everything.
    object_pixels, most_pixels : the frames are reduced until a usual object's longer side and
        their own area are within these.
    crop, window : the side and the frames of a training sample. A crop of 0 is the whole frame.
    latent : the channels of L and of C.
    kernel : of the Gaussian that widens the masks.
    prior_share : of the adversarial steps, whose latents are drawn from a normal distribution.
    """

    layered: bool = False
    object_pixels: int = 256
    most_pixels: int = 512 * 288
    crop: int = 0
    window: int = CLIP_FRAMES
    filters: int = 64
    latent: int = 16
    kernel: int = 10
    batch: int = 2
    prior_share: float = 0.5
    learning_rate: float = 2e-4


PRESETS = {
    "paper": Settings(),
    "small": Settings(
        layered=True,
        object_pixels=56,
        most_pixels=1_400_000,
        crop=96,
        window=3,
        filters=16,
        latent=8,
        kernel=3,
        batch=3,
        prior_share=0.1,
        learning_rate=3e-3,
    ),
}
