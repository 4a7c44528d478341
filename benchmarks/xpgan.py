"""Xp-GAN on paths that it never trained on: box IoU, and FID before and after its last stage.

    python -m posture.train xpgan VIDEO -o MODEL
    python benchmarks/xpgan.py VIDEO MODEL [--fid] [--sheet FILE.png]

Both sets of paths open in the last fifth of the video. In one, everybody goes as filmed; in the
other, everybody goes up and to one side, which is the paper's failure case.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from neural.xpgan.animator import Animator
from posture import media
from posture.animation import xpgan
from posture.animation.methods import method_named
from posture.animation.take import Take, boxes_in
from posture.evaluation.animation import background_of, fid, inception_features, path_adherence
from posture.media.excerpt import Excerpt
from posture.report import Observer
from posture.scene.cast import Cast
from posture.scene.series import evenly
from posture.track import cast_of
from posture.training.patches import first_held_out

FRAMES = 32  # three chained clips
SPEED = 0.7  # heights a second
REAL_FRAMES, FID_STEP, FID_SETS = 48, 2, 4


def takes(cast: Cast) -> Iterator[tuple[str, Take]]:
    source = cast.source
    size = np.tile(source.size, 2)

    def whole(frame: int) -> dict[int, np.ndarray]:
        return {
            id: b for id, b in boxes_in(cast, frame).items() if (b > 2).all() & (b < size - 2).all()
        }

    starts = range(first_held_out(len(source)), len(source) - FRAMES, 4)
    opening = max(starts, key=lambda frame: len(whole(frame).keys() & cast.at(frame + FRAMES - 1)))
    filmed, unusual = {}, {}
    length = min(FRAMES, max(cast[id].span.stop for id in whole(opening)) - opening)
    for id, box in whole(opening).items():
        track = cast.boxes(id)
        if opening + length - 1 in track:
            filmed[id] = np.array([track[opening + time] for time in range(length)])
        way = np.array([-0.8, -0.6]) * SPEED * (box[3] - box[1]) * FRAMES / source.rate
        unusual[id] = np.linspace(box, box + np.tile(np.maximum(way, -box[:2]), 2), FRAMES)
    for name, paths in ("as filmed", filmed), ("one unusual way", unusual):
        yield name, Take(cast, opening, paths, {id: id for id in paths})


def measure(cast: Cast, model: str, with_fid: bool, sheet: str | None) -> None:
    source, rows = Excerpt(cast.source, range(len(cast.source))), []
    cast = replace(cast, source=source)
    methods = {
        "decoder stage": partial(xpgan.direct, Animator.load(model, refined=False)),
        "xpgan": method_named("xpgan", model),
    }
    if with_fid:
        methods["postures"] = method_named("postures", None)
        # Against frames of the empty scene, the method that shows least would win.
        held_out = [f for f in range(first_held_out(len(source)), len(source)) if cast.at(f)]
        real = inception_features(map(source.frame, evenly(held_out, REAL_FRAMES)))
    background = background_of(source)
    for method, direct in methods.items():
        features, row = [], []
        for name, take in takes(cast):
            frames = np.stack([canvas.rgb() for canvas in direct(take, Observer())])
            keys = {id: dict(enumerate(path)) for id, path in take.paths.items()}
            found = path_adherence(frames, keys, background=background, rate=source.rate)
            print(f"{method}, {len(keys)} paths {name}: IoU {found.iou:.2f}", flush=True)
            if with_fid:
                features.append(inception_features(frames[::FID_STEP]))
            row.append(cv2.resize(frames[-1], (768, 768 * source.size[1] // source.size[0])))
        rows.append(np.hstack(row))
        if with_fid:
            score = fid(real, np.vstack(features), sets=FID_SETS)
            interval = f"{score.mean:.1f} ({score.low:.1f}-{score.high:.1f})"
            print(f"{method}: FID {score.value:.1f}; of {FID_SETS} sets {interval}", flush=True)
    if sheet:
        cv2.imwrite(sheet, np.vstack(rows)[..., ::-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video")
    parser.add_argument("model")
    parser.add_argument("--fid", action="store_true", help="also of `postures`; takes minutes")
    parser.add_argument("--sheet", help="a picture of each result's last frame")
    options = parser.parse_args()
    measure(cast_of(media.open_clip(options.video)), options.model, options.fid, options.sheet)


if __name__ == "__main__":
    main()
