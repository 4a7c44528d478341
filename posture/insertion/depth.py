"""Who of the scene's movers passes in front of the object."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from posture.insertion.placement import Cue
from posture.scene.course import Course

# Of the object's height, added around its box: its shadow must not fall on someone nearer.
REACH = 0.1


def nearer_movers(cues: Sequence[Cue], courses: Mapping[int, Course]) -> dict[int, list[int]]:
    """By frame, the ids of those who overlap the object with their feet lower in the picture.

    Two bodies do not pass through each other, so one order holds for as long as they overlap.
    """
    frames = np.array([cue.frame for cue in cues])
    boxes = np.array([cue.box + REACH * cue.size.imag * np.array([-1, -1, 1, 1]) for cue in cues])
    feet = np.array([cue.feet.imag for cue in cues])
    nearer = defaultdict(list)
    for id, course in courses.items():
        own = np.flatnonzero((frames >= course.frames.start) & (frames < course.frames.stop))
        theirs = frames[own] - course.frames.start
        low = np.maximum(boxes[own, :2], course.boxes[theirs, :2])
        overlap = (np.minimum(boxes[own, 2:], course.boxes[theirs, 2:]) - low).clip(0).prod(axis=1)
        lead = (course.feet.imag[theirs] - feet[own]) * overlap
        meeting = np.flatnonzero(overlap)
        for run in np.split(meeting, np.flatnonzero(np.diff(meeting) > 1) + 1):
            if lead[run].sum() > 0:
                for frame in frames[own[run]].tolist():
                    nearer[frame].append(id)
    return dict(nearer)
