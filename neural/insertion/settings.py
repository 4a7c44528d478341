"""What can be chosen about an insertion model, and the two presets."""

from dataclasses import dataclass

# The paper's method; its two earlier forms (figure 3); and its four baselines.
OBJECTIVES = ("full", "fake-pairs", "no-embedding", "adversarial", "pixel", "perceptual", "cycle")
FORMS = ("matte", "published", "published-as-written")


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's, where it gives any.

    Attributes
    ----------
    form : "matte" predicts a matte and a correction. "published" paints the whole patch, and its
        fake pairs keep the object's own border; "published-as-written" gives them the place's.
    levels : how often the U-Net halves the patch.
    embedding : the length of the vector e.
    frames : of a training clip.
    history, noise : how many earlier results the generator sees, and the noise on them.
    fake_weight : the paper's λ, on the adversarial terms of the fake pairs.
    content_weight : on equation 2, and on what stands in its place in the baselines.
    """

    objective: str = "full"
    form: str = "published"
    height: int = 256
    width: int = 128
    filters: int = 64
    judge_filters: int = 64
    levels: int = 6
    embedding: int = 64
    batch: int = 1
    frames: int = 4
    history: int = 2
    noise: float = 0.01
    fake_weight: float = 0.1
    content_weight: float = 100.0
    learning_rate: float = 2e-4


PRESETS = {
    "paper": Settings(),
    "small": Settings(
        form="matte",
        height=96,
        width=48,
        filters=16,
        judge_filters=8,
        levels=4,
        embedding=8,
        frames=3,
        noise=0.05,
        content_weight=400.0,
        learning_rate=2e-3,
    ),
}
