"""A comparison's figures, as text, JSON and CSV."""

import csv
import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from posture.report import Gap

Scores = dict[str, float]


@dataclass(frozen=True)
class Measure:
    """How a figure is shown. `better` is 1 where more is, -1 where less is, and else 0."""

    heading: str
    decimals: int
    better: int
    meaning: str

    def shown(self, value: float) -> str:
        return "-" if math.isnan(value) else f"{value:.{self.decimals}f}"


MEASURES = {
    "psnr": Measure("PSNR", 2, 1, "decibels, over the whole frame"),
    "moving_psnr": Measure("PSNR moving", 2, 1, "decibels, where the true frames change"),
    "ssim": Measure("SSIM", 3, 1, "structural similarity of the whole frame"),
    "moving_ssim": Measure("SSIM moving", 3, 1, "the same where the true frames change"),
    "iou": Measure("IoU", 3, 1, "overlap with the true silhouettes"),
    "smoothness": Measure("smoothness", 3, 1, "1 with neither stalls nor jumps against the truth"),
    "confidence": Measure("confidence", 2, 0, "what the repair expected without the truth, 0 to 1"),
    "precision": Measure("precision", 3, 1, "the share of the inserted pixels that are object"),
    "recall": Measure("recall", 3, 1, "the share of the object that was inserted"),
    "ois": Measure("OIS", 3, 1, "the harmonic mean of precision and recall"),
    "opacity": Measure("opacity", 3, 0, "1 where nothing of the scene shows through"),
    "flicker": Measure("flicker", 2, -1, "grey levels of change along the true motion"),
    "within": Measure("on path", 3, 1, "the share of frames within 0.2 heights of the path"),
    "error": Measure("distance", 3, -1, "the median distance from the path, in heights"),
    "box_iou": Measure("box IoU", 3, 1, "overlap of the object's box with the path's"),
    "sliding": Measure("sliding", 3, -1, "the planted foot's speed, in heights a second"),
    "fid": Measure("FID", 1, -1, "Fréchet Inception distance from the footage"),
    "seconds": Measure("seconds", 2, -1, "wall-clock time"),
}


@dataclass(frozen=True)
class Comparison(Mapping[str, Scores]):
    """Each method's scores, as in ``comparison["auto"]["psnr"]``. NaN is what was not measured.

    Attributes
    ----------
    gaps : for `compare_inpaint`, the scores on each hidden stretch, of which `methods` are means.
    missing : those stretches in the form that `missing` accepts.
    """

    methods: dict[str, Scores]
    gaps: dict[Gap, dict[str, Scores]] = field(default_factory=dict)
    missing: str = ""
    notes: tuple[str, ...] = ()

    def __getitem__(self, method: str) -> Scores:
        return self.methods[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self.methods)

    def __len__(self) -> int:
        return len(self.methods)

    @property
    def measures(self) -> list[str]:
        return [key for key in MEASURES if key in next(iter(self.methods.values()))]

    def __str__(self) -> str:
        rows = [["method", *(MEASURES[key].heading for key in self.measures)]]
        for name, scores in self.items():
            rows.append([name, *(MEASURES[key].shown(scores[key]) for key in self.measures)])
        first, *widths = (max(map(len, column)) for column in zip(*rows))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
        )

    def as_json(self) -> dict[str, Any]:
        def plain(methods: dict[str, Scores]) -> dict[str, Any]:
            return {
                name: {key: None if math.isnan(value) else value for key, value in scores.items()}
                for name, scores in methods.items()
            }

        gaps = [
            {key: asdict(gap)[key] for key in ("first", "last", "start", "end")}
            | {"methods": plain(methods)}
            for gap, methods in self.gaps.items()
        ]
        hidden = {"missing": self.missing, "gaps": gaps} if gaps else {}
        return {"methods": plain(self.methods), **hidden, "notes": list(self.notes)}

    def as_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["method", *self.measures])
        for name, scores in self.items():
            values = ("" if math.isnan(scores[k]) else f"{scores[k]:.6g}" for k in self.measures)
            # A spreadsheet would run a name that begins like a formula.
            writer.writerow(["'" * name.lstrip().startswith(tuple("=+-@")) + name, *values])
        return text.getvalue()
