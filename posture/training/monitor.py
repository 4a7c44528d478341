"""What a training run leaves beside its model: loss curves and a sheet of samples."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from neural.checkpoint import Checkpoint
from posture.media import Destination


def companions(model: Path) -> tuple[Path, Path]:
    """The files of the curves and of the samples."""
    return model.with_name(f"{model.name}.curves.png"), model.with_name(f"{model.name}.samples.png")


def report(
    model: Path, note: Callable[[str], None], state: Checkpoint, spent: float, samples: np.ndarray
) -> None:
    curves, sheet = companions(model)
    with Destination(curves).writing() as draft:
        _plot(state.curves).savefig(draft, format="png")
    with Destination(sheet).writing() as draft:
        Image.fromarray(samples).save(draft, "png", compress_level=1)
    losses = (f"{name} {value:.4g}" for name, value in state.curves[-1].items() if name != "step")
    note(f"{spent:.0%}, step {state.step}, {state.seconds / 60:.1f} min: {', '.join(losses)}")


def _plot(curves: list[dict[str, float]]) -> Figure:
    """A panel for each loss, which shares it with its held-out twin."""
    names = list(dict.fromkeys(name for row in curves for name in row if name != "step"))
    panels = list(dict.fromkeys(name.removeprefix("held-out ") for name in names))
    figure = Figure(figsize=(7, 0.6 + 1.4 * len(panels)))
    axes = dict(zip(panels, figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]))
    for name in names:
        points = [(row["step"], row[name]) for row in curves if name in row]
        panel = axes[name.removeprefix("held-out ")]
        panel.plot(*zip(*points), ".-", label=name)
        panel.legend(loc="upper right")
    axes[panels[-1]].set_xlabel("step")
    return figure
