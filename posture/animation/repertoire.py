"""An object's trajectory graph: its postures, their travel, and the jumps between look-alikes."""

from dataclasses import dataclass, replace
from functools import reduce

import cv2
import numpy as np

from compositing.geometry import scaling, translation
from posture.animation.paths import areas_of, overlaps
from posture.scene.bank import Bank, build_bank
from posture.scene.linking import colours
from posture.scene.model import Scene
from posture.scene.series import smoothed
from posture.scene.tracks import Track

MOST_POSTURES = 400
# Smoothing over this long takes the sway of each step out of a body's travel.
SWAY_SECONDS = 0.2
# Two postures are alike if those this long before and after them are too.
RUN_SECONDS = 0.1
STANDING = 0.15  # body heights a second
HEADINGS = 8
FEET_WEIGHT = 1.7  # feet that skip at a jump show more than arms that do
UPRIGHT = 1.2  # what is this much taller than wide is taken to have legs

# Costs, in the units of `posture.animation.routing`: for a jump, or for each second.
JUMP, UNLIKE_JUMP = 0.3, 4.0
MIRRORED, REWOUND, BACKWARDS, DAMAGED, STRANGER = 0.1, 0.4, 3.0, 30.0, 60.0


@dataclass(frozen=True, eq=False)
class Repertoire:
    """S states: the bank's N postures as filmed and mirrored, and then both rewound.

    States of one run follow each other in time. Lengths are in body heights.
    """

    bank: Bank
    grounds: np.ndarray  # (N, 2) the world point below each posture, without the sway
    stature: float  # the body's box, from the ground up
    legged: bool
    postures: np.ndarray  # (S,) indices into the bank
    flips: np.ndarray  # (S,) -1 where mirrored
    runs: np.ndarray  # (S, 2) the first and last state of each state's run
    travel: np.ndarray  # (S, 2) the way made so far; only differences within a run count
    velocities: np.ndarray  # (S, 2) a second
    straddles: np.ndarray  # (S,) how much further apart the feet are than they can be
    costs: np.ndarray  # (S,) of showing each state for a second
    jumps: np.ndarray  # (S, J) look-alikes, for each heading
    jump_costs: np.ndarray  # (S, J)

    def to_world(self, state: int) -> np.ndarray:
        """From body heights around the ground point, as the state shows them, to the world."""
        posture = self.postures[state]
        scale = self.bank.scales[posture]
        return translation(*self.grounds[posture]) @ scaling(self.flips[state] * scale, scale)


def build_repertoire(scene: Scene, subject: Track, frame: int, limit: int) -> Repertoire:
    """From the `limit` postures of a subject that are nearest to `frame`, in which it shows."""
    rate, track = scene.window.source.rate, _unhidden(scene, subject)
    bank = build_bank(replace(scene, tracks=[track]), track, range(frame, frame), limit)
    bank = replace(bank, tracks=[subject] * len(bank))
    sound = bank.whole if bank.whole.sum() > 2 else np.ones(len(bank), bool)
    sides = _sides(scene, bank)
    scales = bank.scales[:, None]
    centres = smoothed(bank.frames[sound], bank.centres[sound], SWAY_SECONDS * rate, bank.frames)
    centres = np.where(sound[:, None], centres, bank.centres)
    left, top, right, bottom = np.median(sides[sound], axis=0)
    grounds = centres + scales * (0, bottom)

    joined = np.r_[False, np.diff(bank.frames) == 1]
    steps = np.diff(grounds, axis=0, prepend=grounds[:1]) / scales * joined[:, None]
    both = np.maximum(joined.astype(int) + np.roll(joined, -1), 1)[:, None]
    velocities = (steps + np.roll(steps, -1, axis=0)) / both * rate
    patches = np.array(
        [cv2.GaussianBlur(p, (5, 5), 1)[:, ::k] for p, k in zip(bank.patches, bank.signs)]
    )
    costs = DAMAGED * _damage(bank, sides, rate) + STRANGER * _strangeness(scene, bank, frame)
    pace = np.minimum(np.hypot(*velocities.T) / (3 * STANDING), 1)
    backwards = _backwards(patches[..., 3], velocities[:, 0])

    count, order = len(bank), np.arange(len(bank))
    postures = np.r_[order, order, order[::-1], order[::-1]]
    flips, senses = np.repeat([1, -1, 1, -1], count), np.repeat([1, 1, -1, -1], count)
    mirror = np.column_stack([flips, np.ones_like(flips)])
    ticks = senses * bank.frames[postures] + (np.arange(4 * count) // count << 40)
    firsts = np.flatnonzero(np.r_[True, np.diff(ticks) != 1])
    lengths = np.diff(firsts, append=4 * count)
    runs = np.repeat(np.column_stack([firsts, firsts + lengths - 1]), lengths, axis=0)
    astern = np.where(
        senses > 0, backwards[postures], 1 + REWOUND / BACKWARDS - backwards[postures]
    )
    costs = costs[postures] + MIRRORED * (flips < 0) + BACKWARDS * astern * pace[postures]
    velocities = velocities[postures] * mirror * senses[:, None]
    looks = _distances(patches, sound), postures + count * (flips < 0)
    return Repertoire(
        bank, grounds, bottom - top, bottom - top > UPRIGHT * (right - left),
        postures, flips, runs, np.cumsum(steps, axis=0)[postures] * mirror, velocities,
        _straddles(bank, sound)[postures], costs,
        *_jumps(*looks, runs, velocities, costs, max(1, round(RUN_SECONDS * rate))),
    )  # fmt: skip


def _unhidden(scene: Scene, subject: Track) -> Track:
    """The track with only those sightings marked as shared that another's box reaches into."""
    sightings = dict(subject.sightings)
    for frame, seen in subject.sightings.items():
        if seen.shared:
            box = np.array(seen.box)
            others = [t.sightings[frame].box for t in scene.tracks if frame in t.sightings]
            covered = overlaps(np.array(others), box).sum() / areas_of(box) - 1
            sightings[frame] = replace(seen, shared=covered > 0.08)
    return replace(subject, sightings=sightings)


def _sides(scene: Scene, bank: Bank) -> np.ndarray:
    """The (N, 4) boxes of the postures around their centres, in their own scale."""
    boxes = [np.reshape(bank.sighting(i).box, (2, 2)) - 0.5 for i in range(len(bank))]
    world = np.array([scene.camera.to_world(*pair) for pair in zip(bank.frames, boxes)])
    return (world - bank.centres[:, None]).reshape(-1, 4) / bank.scales[:, None]


def _damage(bank: Bank, sides: np.ndarray, rate: float) -> np.ndarray:
    """From 0 to 1, how surely part of each posture is missing, or is something else."""
    areas = np.array([bank.sighting(i).area for i in range(len(bank))]) / bank.scales**2
    heights = sides[:, 3] - sides[:, 1]
    lost = 1 - areas / np.median(areas)
    odd = np.abs(heights / np.median(heights) - 1)
    return np.clip(
        2 * np.maximum(lost - 0.15, 0) + 3 * np.maximum(odd - 0.07, 0) + ~bank.whole, 0, 1
    )


def _strangeness(scene: Scene, bank: Bank, frame: int) -> np.ndarray:
    """How unlike the object at `frame` each posture is: a track may pass on to someone else."""
    looks = np.array([colours([bank.sighting(i)], scene.window) for i in range(len(bank))])
    nearest = np.argsort(np.abs(bank.frames - frame) + 1000 * ~bank.whole, kind="stable")[:5]
    return np.maximum(0.9 - (looks @ looks[nearest].T).max(axis=1), 0)


def _backwards(masks: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    """From 0 to 1, whether each posture travels backwards: against the side that it faces.

    The lopsidedness of the head and trunk that goes with the briskest travel is the front.
    """
    upper = masks[:, : masks.shape[1] // 2]
    lopsided = (upper - upper[..., ::-1]).reshape(len(masks), -1)
    facing = lopsided @ ((speeds * np.abs(speeds)) @ lopsided)
    return np.clip(-2 * facing * np.sign(speeds) / (np.abs(facing).mean() + 1e-9), 0, 1)


def _straddles(bank: Bank, sound: np.ndarray) -> np.ndarray:
    legs = (bank.sighting(i).mask for i in range(len(bank)))
    widths = np.array(
        [cv2.boundingRect(mask[len(mask) * 2 // 3 :])[2] / len(mask) for mask in legs]
    )
    return np.maximum(widths - np.percentile(widths[sound], 5), 0)


def _distances(patches: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """The (2N, 2N) squared distances of the postures and their mirror images; 1 is usual."""
    weights = np.interp(np.linspace(0, 1, patches.shape[1]), (0.6, 0.85), (1, FEET_WEIGHT))
    patches = patches * np.outer(weights, (1, 1, 1, 0.6)).astype(np.float32)[:, None]
    own, mirrored = (p.reshape(len(p), -1) for p in (patches, patches[:, :, ::-1]))
    lengths = np.einsum("ij,ij->i", own, own)
    alike, across = (lengths + lengths[:, None] - 2 * own @ other.T for other in (own, mirrored))
    # The floor keeps the noise of something rigid from counting as a difference.
    usual = max(alike[sound][:, sound].mean(), 0.02 * lengths.mean(), 1e-6)
    return np.maximum(np.block([[alike, across], [across, alike]]), 0) / np.float32(usual)


def _jumps(
    distances: np.ndarray,
    looks: np.ndarray,
    runs: np.ndarray,
    velocities: np.ndarray,
    costs: np.ndarray,
    lag: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's best jumps to each heading and to a stand, so that it can always turn."""
    states = np.arange(len(looks))
    around = [looks[np.clip(states + offset, *runs.T)] for offset in (-lag, 0, lag)]
    prices = JUMP + UNLIKE_JUMP / 3 * reduce(np.add, (distances[look][:, look] for look in around))
    ranks = prices + (0.3 * costs + (runs[:, 1] - states < 2 * lag)).astype(np.float32)
    headings = np.round(np.arctan2(*velocities.T) * HEADINGS / (2 * np.pi)) % HEADINGS
    headings[np.hypot(*velocities.T) < STANDING] = HEADINGS
    jumps, jump_costs = [], []
    for heading in np.unique(headings):
        members = np.flatnonzero(headings == heading)
        offers, taken = ranks[:, members], states
        for _ in range(3):
            offers[np.abs(members - taken[:, None]) <= 2 * lag] = np.inf
            taken = members[offers.argmin(axis=1)]
            jumps.append(taken)
            jump_costs.append(prices[states, taken])
    return np.column_stack(jumps), np.column_stack(jump_costs)
