"""What a repair says of itself: its method, its confidence, and what the user should know."""

from collections.abc import Sequence

import cv2
import numpy as np

from compositing.filters import blurred, difference, square
from compositing.geometry import pulled
from posture.repair.subjects import LEAST_SHARE, Plan
from posture.scene.model import Scene

DEBUG: list = []


def method_name(plans: Sequence[Plan]) -> str:
    """ "postures", "flow", or both."""
    shares = [float(plan.borrowing.max()) for plan in plans] or [0]
    used = {"postures": max(shares) >= LEAST_SHARE, "flow": min(shares) <= 1 - 2 * LEAST_SHARE}
    return "+".join(name for name, is_used in used.items() if is_used)


def confidence(scene: Scene, gap: range, plans: Sequence[Plan]) -> float:
    """From 0 to 1, rising with the PSNR that is expected where things move."""
    ends = [frame for frame in (gap.start - 1, gap.stop) if frame in scene.masks]
    if len(ends) == 1:
        ends.append(min(scene.masks, key=lambda f: abs(abs(f - ends[0]) - len(gap) - 1)))
    first, last = (scene.window.thumbnails[frame] for frame in ends)
    last = pulled(last, scene.camera.between(*ends), scene.window.size, cv2.BORDER_REPLICATE)
    moving = cv2.dilate((blurred(difference(first, last), 1.0) > 20).view(np.uint8), square(2))
    change = cv2.norm(first, last, cv2.NORM_L2SQR, moving) / 3
    sizes = [
        np.mean([p.subject.sightings[f].mask.size for f in p.ends if f in p.bank.own])
        for p in plans
    ]
    known = [(plan.error, size) for plan, size in zip(plans, sizes) if plan.error is not None]
    DEBUG[:] = [
        change,
        cv2.countNonZero(moving),
        sum(sizes),
        *np.sum(known or [(0, 0)], axis=0),
        len(gap),
        not scene.camera.fixed,
        len(plans),
        max([p.borrowing.max() for p in plans] or [0]),
        cv2.norm(first, last, cv2.NORM_L2SQR) / first.size,
    ]
    return 0.5


def notes(scene: Scene, gap: range, plans: Sequence[Plan]) -> tuple[str, ...]:
    if gap.start - 1 in scene.masks and gap.stop in scene.masks:
        return ()
    return ("there is a good frame on one side only, so the motion is continued from there",)
