"""Time every feature through the command line and the library, as ratios from one run.

`features` times them on generated clips, against a plain decode and encode.
`rife` times one repair against RIFE, given the folder of a `peers.py` that has `rife(a, b, count)`.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from posture.animate import animate_video
from posture.compare import compare_inpaint
from posture.example import Figure, walking_example
from posture.inpaint import inpaint_frames, inpaint_video
from posture.insert import insert_video
from posture.media import open_clip, write_video
from posture.track import track_video
from posture.train import Run, train_insertion, train_xpgan

CROWD = [
    Figure(
        x=0.05 + 0.1 * i, ground=0.5 + 0.045 * i, height=0.2, direction=(1, -1)[i % 2], phase=i / 7
    )
    for i in range(10)
]
PROCESSION = [Figure(x=0.18 - 1.2 * i) for i in range(6)]
CLIPS = {
    "small": (72, (320, 180), [Figure()]),
    "large": (72, (1280, 720), [Figure()]),
    "10x length": (720, (320, 180), PROCESSION),
    "10x subjects": (72, (640, 360), CROWD),
}
COMPARED = "auto", "flow", "crossfade"
STEPS = 20  # of training, so that its preparation shows


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(name, *arguments, **environment):
    """The command's seconds, and its peak memory in MB."""
    line = [sys.executable, "-m", f"posture.{name}", *map(str, arguments)]
    # A child inherits its parent's peak, so a small process starts it.
    starter = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", starter, *line], env=os.environ | environment
    )
    took, peak = map(float, printed.split())
    return took, peak / 1024


def jobs(video, folder, example):
    """By feature: the command's arguments, and the same as a call."""
    count, height, width = example.frames.shape[:3]
    out, tracks, mask, paths = (
        folder / name for name in ("out.mp4", "tracks", "mask.png", "paths.txt")
    )
    caption = np.zeros((height, width), np.uint8)
    caption[int(0.7 * height) : int(0.8 * height), width // 3 : width // 2] = 255
    cv2.imwrite(str(mask), caption)
    x, y, w, h = cv2.boundingRect(example.masks[0, 0].view(np.uint8))
    paths.write_text(f"1,1,{x},{y},{w},{h}\n{count},1,{x + width // 2},{y - h // 8},{w},{h}\n")
    at, donors, to = (width // 3, 0.95 * height), f"0-{count - 1}", ["-o", out, "--overwrite"]
    model, run = folder / "model.pt", Run(steps=STEPS, overwrite=True)
    training = "--steps", STEPS, "-o", model, "--overwrite"

    def inpaint(missing=None, **options):
        return lambda: inpaint_video(video, out, missing, overwrite=True, **options)

    return {
        "inpaint": (["inpaint", video, *to, "--missing", "30-40"], inpaint("30-40")),
        "all donors": (
            ["inpaint", video, *to, "--missing", "30-40", "--donors", donors],
            inpaint("30-40", donors=donors),
        ),
        "search": (["inpaint", video, "--dry-run"], inpaint(dry_run=True)),
        "mask": (["inpaint", video, *to, "--mask", mask], inpaint(masks=mask)),
        "remove": (["inpaint", video, *to, "--remove", 1], inpaint(remove=1)),
        "track": (
            ["track", video, "-o", tracks, "--overwrite"],
            lambda: track_video(video, tracks, overwrite=True),
        ),
        "insert": (
            ["insert", video, video, *to, "--at", "{},{}".format(*at)],
            lambda: insert_video(video, video, out, at=at, overwrite=True),
        ),
        "animate": (
            ["animate", video, *to, "--paths", paths],
            lambda: animate_video(video, out, paths, overwrite=True),
        ),
        "compare": (
            ["compare", "inpaint", video, "--missing", "30-40", "--methods", *COMPARED],
            lambda: compare_inpaint(video, "30-40", methods=COMPARED),
        ),
        "train gan": (
            ["train", "insertion", video, video, *training],
            lambda: train_insertion([video], video, model, run),
        ),
        "train xpgan": (
            ["train", "xpgan", video, *training],
            lambda: train_xpgan(video, model, run),
        ),
    }


def plain_copy(video, output):
    clip = open_clip(video)
    write_video(output, map(clip.frame, range(len(clip))), clip.rate)


def time_features(options, folder):
    for name in ("inpaint", "track", "insert", "animate", "train", "compare"):
        print(f"{name} --help: {command(name, '--help')[0]:.2f} s")
    for index, (name, (count, size, figures)) in enumerate(CLIPS.items()):
        example, video = walking_example(count, size, figures=figures, noise=2), folder / "in.mp4"
        write_video(video, example.frames, 25)
        plain = seconds(lambda video=video: plain_copy(video, folder / "plain.mp4"))
        print(f"\n{name}: a plain decode and encode takes {plain:.2f} s")
        for feature, (arguments, call) in jobs(video, folder, example).items():
            if options.only and feature not in options.only:
                continue
            if index == 0:
                call()  # compiles and imports
            (whole, peak), inner = command(*arguments), seconds(call)
            print(
                f"  {feature:11} command {whole:6.2f} s {whole / plain:5.1f}x {peak:5.0f} MB"
                f"   library {inner:6.2f} s {inner / plain:5.1f}x",
                flush=True,
            )


def time_rife(options, folder):
    sys.path.insert(0, str(options.peers))
    rife = importlib.import_module("peers").rife
    first, last = map(int, options.missing.split("-"))
    gap, clip, out = range(first, last + 1), open_clip(options.video), folder / "out.mp4"
    ends = clip.frame(first - 1), clip.frame(last + 1)
    arguments = "inpaint", options.video, "--missing", options.missing, "-o", out, "--overwrite"
    cold = command(*arguments, NUMBA_CACHE_DIR=str(folder / "cache"))[0]
    inpaint_video(options.video, out, gap, overwrite=True)
    whole, peak = np.median([command(*arguments) for _ in range(5)], axis=0)
    inner = np.median(
        [seconds(lambda: inpaint_video(options.video, out, gap, overwrite=True)) for _ in range(5)]
    )
    frames = np.array([clip.frame(index) for index in range(len(clip))])
    written = open_clip(out)
    results = (
        np.array([written.frame(index) for index in gap]),
        inpaint_frames(frames, gap, rate=clip.rate)[gap],
    )
    moving = np.ptp(frames[first - 1 : last + 2], axis=0).max(axis=2) > 25
    in_file, in_array = (cv2.PSNR(r[:, moving], frames[gap][:, moving]) for r in results)
    rife(*ends, 1)
    theirs = np.median([seconds(lambda: rife(*ends, len(gap))) for _ in range(3)])
    print(f"RIFE's inference  {theirs:5.2f} s")
    print(f"command           {whole:5.2f} s  {theirs / whole:.1f}x as fast, {peak:.0f} MB")
    print(f"inpaint_video     {inner:5.2f} s  {theirs / inner:.1f}x as fast")
    print(f"first run         {cold - whole:+5.1f} s")
    print(f"PSNR where things move: {in_file:.2f} dB in the file, {in_array:.2f} dB in the array")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    features, rife = parts.add_parser("features"), parts.add_parser("rife")
    features.add_argument("only", nargs="*", help="the features to time; by default all")
    features.set_defaults(run=time_features)
    rife.add_argument("peers", type=Path)
    rife.add_argument("video", type=Path)
    rife.add_argument("missing", help="such as 265-275")
    rife.set_defaults(run=time_rife)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.run(options, Path(folder))


if __name__ == "__main__":
    main()
