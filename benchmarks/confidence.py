"""Hide random gaps in a folder's videos, and see whether confidence ranks the repairs rightly."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import spearmanr

from posture.evaluation.measures import moving_pixels
from posture.media import open_clip
from posture.repair.gap import repair_gap

LENGTHS = 1, 3, 5, 7, 11, 16, 24
MOST_PIXELS = 1280 * 720


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gaps", type=int, default=3, help="for each video")
    options = parser.parse_args()
    random, rows = np.random.default_rng(options.seed), []
    for path in sorted(options.footage.glob("*.[am][kpv][4iv]")):
        clip = open_clip(path)
        for _ in range(options.gaps if np.prod(clip.size) <= MOST_PIXELS else 0):
            length = int(random.choice([n for n in LENGTHS if 3 * n < len(clip)]))
            start = int(random.integers(1, len(clip) - length))
            repair = repair_gap(clip, range(start, start + length))
            restored = np.array(list(repair.frames))
            truth = np.array([clip.frame(i) for i in range(start - 1, start + length + 1)])
            moving = moving_pixels(list(truth))
            psnr = cv2.PSNR(restored[:, moving], truth[1:-1, moving])
            rows.append((repair.confidence, psnr))
            place = f"{path.name:26}{start:5}+{length:<3}"
            print(f"{place}{repair.confidence:5.2f}{psnr:6.1f} dB {repair.method}")
    print(f"Spearman's rank correlation over {len(rows)} gaps: {spearmanr(rows)[0]:.2f}")


if __name__ == "__main__":
    main()
