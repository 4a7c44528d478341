"""Rehearsal: hide good frames, restore them each way at a small size, and see what works."""

from dataclasses import dataclass

import cv2
import numpy as np

from compositing.geometry import pulled
from compositing.mattes import over
from posture.repair.borrow import borrow, donors_at
from posture.repair.drawing import Drawing, sketch
from posture.repair.routes import Planner
from posture.repair.stage import Stage
from posture.repair.subjects import Plan, borrowing, glided, gliding, stage_for
from posture.scene.cutouts import Cutouts, as_float

STAGE_PIXELS = 4000
# Longer gaps are rehearsed at this length: nothing is learnt from more.
LONGEST = 40


@dataclass(frozen=True)
class Trial:
    """Squared errors summed over a subject's picture, in world pixels, beside and amid the gap."""

    hidden: range
    glided: np.ndarray
    borrowed: np.ndarray
    cost: float


def rehearse(cutouts: Cutouts, plan: Plan, planner: Planner | None, count: int) -> list[Trial]:
    """Restore up to `count` stretches of the subject's good frames. `cutouts` are of thumbnails."""
    trials = []
    for hidden in _stretches(plan, count):
        mock = gliding(plan.subject, plan.bank, hidden, cutouts.scene.window.source.rate)
        mock = borrowing(mock, planner, 1) if planner else mock
        stage = stage_for(cutouts, mock, STAGE_PIXELS)
        times = sorted({1, stage.last // 2, stage.last - 1})
        ways = [glided(stage)]
        if mock.strands:
            steps = np.linspace(0, stage.last, 7)[1:-1].round().clip(1, len(hidden)).astype(int)
            ways.append(borrow(stage, plan.bank, mock.strands, sorted({*times, *steps.tolist()})))
        errors = np.array([_errors(stage, time, [way(time) for way in ways]) for time in times])
        pooled = np.array([errors[[0, -1]].mean(axis=0), errors[len(times) // 2]])
        trials.append(Trial(hidden, pooled[:, 0], pooled[:, -1], mock.cost))
    return trials


def _stretches(plan: Plan, count: int) -> list[range]:
    """Good stretches of the gap's length: the donors', which moves alike, then the nearest."""
    bank, length = plan.bank, min(len(plan.gap), LONGEST)
    frames = np.array(sorted(frame for frame in bank.own if frame not in plan.gap))
    starts = frames[: -length - 1][frames[length + 1 :] - frames[: -length - 1] == length + 1] + 1
    wishes = [plan.gap.start] * count
    if plan.strands:
        donors = donors_at(plan.strands, (len(plan.gap) + 1) // 2)
        wishes[0] = bank.frames[max(donors, key=donors.__getitem__)] - (length - 1) // 2
    chosen = []
    for wish in wishes:
        if len(starts):
            start = int(starts[np.abs(starts - wish).argmin()])
            chosen.append(range(start, start + length))
            starts = starts[np.abs(starts - start) > length // 2]
    return chosen


def _errors(stage: Stage, time: int, drawings: list[Drawing]) -> list[float]:
    scene, frame = stage.cutouts.scene, stage.frame(time)
    to_frame = scene.camera.view(frame) @ stage.to_world(time)
    plate = as_float(pulled(scene.plates[frame], to_frame, stage.size, cv2.BORDER_REPLICATE))
    truth = over(sketch(stage.filmed(time) or []), plate)
    area = abs(np.linalg.det(stage.to_world(time))) / 3
    return [area * cv2.norm(over(sketch(d), plate), truth, cv2.NORM_L2SQR) for d in drawings]
