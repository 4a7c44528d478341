"""Draw the README's picture: two lost frames of the example, restored in two ways."""

import sys

import cv2
import numpy as np

import posture
from posture.example import walking_clip

truth = walking_clip(size=(480, 270))
damaged = truth.copy()
damaged[20:31] = 0
clips = {
    "flow": posture.inpaint_frames(damaged, range(20, 31), method="flow"),
    "posture": posture.inpaint_frames(damaged, range(20, 31)),
    "truth": truth,
}
panels = []
for name, clip in {"lost": damaged, **clips}.items():
    panel = np.hstack([clip[frame, 60:255, 140:275] for frame in (23, 27)])
    cv2.putText(panel, name, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3, 1, cv2.LINE_AA)
    panels.append(np.pad(panel, ((0, 0), (0, 6), (0, 0)), constant_values=255))
cv2.imwrite(sys.argv[1], np.hstack(panels)[..., ::-1])
