"""Time `shape_distances` a pair against OpenCV's shape context extractor, in one run."""

import argparse
import time
from itertools import combinations

import cv2
import numpy as np

from posture.example import walking_example
from posture.jit import usable_cores
from posture.shape import shape_distances
from posture.shape.contours import contour_points

POINTS = 100


def seconds(function):
    """The least wall-clock and processor time of three calls."""
    times = []
    for _ in range(3):
        wall, processor = time.perf_counter(), time.process_time()
        function()
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    return np.min(times, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silhouettes", nargs="?", help=".npz of (T, H, W) masks; else generated")
    path = parser.parse_args().silhouettes
    if path:
        masks = np.array([mask for clip in np.load(path).values() for mask in clip[10:30:10]])
    else:
        masks = walking_example(72).masks[0]
    pairs = list(combinations(range(len(masks)), 2))
    sample = pairs[:: max(len(pairs) // 40, 1)]

    outlines = [contour_points(mask, POINTS)[None] for mask in masks]
    extractor = cv2.createShapeContextDistanceExtractor(
        nAngularBins=12, nRadialBins=5, iterations=1
    )
    theirs = seconds(
        lambda: [extractor.computeDistance(outlines[a], outlines[b]) for a, b in sample]
    )
    ours = seconds(lambda: shape_distances(masks, points=POINTS, reference_points=POINTS))
    theirs, ours = theirs / len(sample), ours / len(pairs)

    print(f"{len(masks)} masks, {POINTS} points and reference points, {usable_cores()} cores")
    for clock, opencv, posture in zip(("wall clock", "processor"), theirs, ours):
        print(
            f"{clock:>10}: OpenCV {opencv * 1e6:.0f} us a pair, posture {posture * 1e6:.0f} us,"
            f" {opencv / posture:.0f}x as fast"
        )


if __name__ == "__main__":
    main()
