"""Hide the middle frames of silhouette sequences, restore them, and print each method's IoU."""

import argparse
from collections import defaultdict

import numpy as np

from posture.repair.ling import ling_route


def iou(first, second):
    return (first & second).sum(axis=(-2, -1)) / (first | second).sum(axis=(-2, -1)).clip(min=1)


def nearer_end(masks, frames, gap, direction):
    return masks[[np.abs(frames - frame).argmin() for frame in gap]]


def ling(masks, frames, gap, direction):
    return ling_route(masks, frames, gap, direction).silhouettes(masks)


# Each takes the visible (N, H, W) masks, their frame numbers, the gap and the (dx, dy) of travel,
# and returns the gap's (L, H, W) masks.
METHODS = {"nearer end": nearer_end, "ling": ling}


def centred(masks):
    """The masks with their centroids on one pixel, cropped alike, and the centroids' x, y."""
    pixels = [np.argwhere(mask) for mask in masks]
    centres = np.array([np.rint(p.mean(axis=0)) if len(p) else (0, 0) for p in pixels], int)
    offsets = [p - centre for p, centre in zip(pixels, centres)]
    reach = np.abs(np.vstack(offsets)).max(axis=0) + 2
    aligned = np.zeros((len(masks), *(2 * reach + 1)), bool)
    for mask, offset in zip(aligned, offsets):
        mask[tuple((offset + reach).T)] = True
    return aligned, centres[:, ::-1]


def scores(sequence, hidden):
    """Each method's mean IoU over the hidden frames, and that of the best donors in hindsight."""
    masks, centres = centred(sequence)
    first = (len(masks) - hidden) // 2
    gap = range(first, first + hidden)
    frames = np.setdiff1d(np.arange(len(masks)), gap)
    bank, truth = masks[frames], masks[gap]
    travel = centres[-1] - centres[0]
    direction = tuple(travel) if np.hypot(*travel) > masks.shape[1] / 2 else (0, 0)
    found = {
        name: iou(method(bank, frames, gap, direction), truth).mean()
        for name, method in METHODS.items()
    }
    return found | {"best donor": np.mean([iou(bank, mask).max() for mask in truth])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silhouettes", help=".npz of (T, H, W) bool masks, named PERSON_ACTION")
    parser.add_argument("--hidden", type=int, default=7, help="how many frames to hide")
    arguments = parser.parse_args()
    actions = defaultdict(list)
    for name, sequence in np.load(arguments.silhouettes).items():
        actions[name.rpartition("_")[2]].append(scores(sequence, arguments.hidden))
    everything = [row for rows in actions.values() for row in rows]
    print(" " * 12 + "".join(f"{method:>12}" for method in everything[0]))
    for action, rows in [*actions.items(), (f"all {len(everything)}", everything)]:
        means = np.mean([list(row.values()) for row in rows], axis=0)
        print(f"{action:<12}" + "".join(f"{mean:12.3f}" for mean in means))


if __name__ == "__main__":
    main()
