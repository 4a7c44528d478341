"""Completing a partly or wholly hidden subject from its own postures.

The frames in which it is hidden are a gap like any other, but for what still shows of it. That
enters the MRF as the self-probability, fixes the path, and bends each donor until the halves meet::

    scene = cast.scene(frames, reach=60)
    subject = next(track for track in scene.tracks if track.id == 3)
    pictures = whole_pictures(Cutouts(scene, frames, full=True), subject, frames)
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from compositing.filters import blurred, square
from compositing.geometry import pulled, translation
from posture.repair.choice import plan_subject
from posture.repair.drawing import Drawing, faded, plain, sketch
from posture.repair.layers import Layer
from posture.repair.meeting import meeting
from posture.repair.routes import Planner
from posture.repair.stage import Stage
from posture.repair.subjects import Plan, borrowing, draw_subject, gliding, stage_for
from posture.repair.witness import Glimpse, Witness
from posture.scene.bank import in_view
from posture.scene.cutouts import Cutouts, Picture
from posture.scene.linking import end_of
from posture.scene.model import Scene
from posture.scene.tracks import Sighting, Track, sighting

# By frame, the uint8 0/1 thumbnail mask of what hides the subjects.
Hidden = Mapping[int, np.ndarray]

STAGE_PIXELS = 24_000
# A subject that covers less than this share of the picture gets less work.
FULL_EFFORT_AREA = 0.02
# With fewer whole postures than this, a subject is not completed.
LEAST_POSTURES = 3
# For so long, someone who is never seen again is taken to go on behind what hides them.
UNSEEN_SECONDS = 3.0
# Up to these lengths, a gap's good frames tell its route, and flow between them may serve.
SHORT_SECONDS, FLOW_SECONDS = 1.0, 0.5
# The route by the glimpses prevails if it has less than this share of the other's misfit.
CONTRADICTED, SEEN_SHARE = 0.7, 0.4
# A sighting with less than this share of the usual area is partly behind the scenery.
DWINDLED = 0.75
# There, a place that looks empty counts this much, since it may be that very scenery.
DOUBTED = 40


@dataclass(frozen=True)
class Completion:
    """A subject through one run of `frames`. `layer` draws it whole, from donors alone."""

    frames: range
    layer: Layer
    glimpses: dict[int, Glimpse]
    glimpsed: Track

    def picture(self, frame: int) -> Picture | None:
        """The subject as filmed where it shows and from donors elsewhere, if it is in the frame."""
        stage, time = self.layer.stage, frame - self.layer.stage.frame(0)
        drawing = self.layer.draw(time)
        if frame in self.glimpsed.sightings:
            filmed, shows = _filmed(stage, time, self.glimpsed, self.glimpses[frame])
            shows = blurred(shows, 1.0)
            drawing = faded(filmed, shows) + faded(drawing, 1 - shows)
        if not (painted := Layer(stage, lambda _: drawing).painted(frame)):
            return None
        box, image = painted
        return Picture(image, translation(-box[0], -box[1]) @ stage.cutouts.from_world(frame))


def whole_pictures(cutouts: Cutouts, subject: Track, frames: range) -> dict[int, Picture]:
    """The subject's whole picture in those of `frames` in which others or the scenery hide it.

    In the other frames, and if it is never seen whole, `Cutouts.picture` is all there is.
    """
    scene = cutouts.scene
    hidden = {
        f: 1 - in_view(scene, s).astype(np.uint8) for f, s in subject.sightings.items() if s.shared
    }
    span = range(min(subject.sightings), max(subject.sightings) + 1)
    hidden |= {f: scene.masks[f] for f in span if f in scene.masks and f not in subject.sightings}
    pictures = {
        frame: completion.picture(frame)
        for completion in complete(cutouts, subject, hidden, frames, behind_scenery=True)
        for frame in completion.frames
    }
    return {frame: picture for frame, picture in pictures.items() if picture}


def complete(
    cutouts: Cutouts,
    subject: Track,
    hidden: Hidden,
    frames: range,
    *,
    behind_scenery: bool = False,
    method: str = "auto",
    donors: range | None = None,
) -> list[Completion]:
    """Complete a subject of the cutouts' scene wherever `hidden` covers some of it in `frames`.

    The scene's masks include `hidden`. With `behind_scenery`, it is also completed where it
    dwindles or vanishes for no known reason.
    """
    scene = cutouts.scene
    covered = _covered(scene, subject, hidden)
    dwindled = _dwindled(scene, subject) - covered
    whole = _without(subject, covered | dwindled)
    if len(whole.sightings) < LEAST_POSTURES:
        return []
    others = [track for track in scene.tracks if track is not subject]
    completions = []
    for gap in _gaps(scene, subject, whole, hidden):
        shown = range(max(gap.start, frames.start), min(gap.stop, frames.stop))
        glimpses = (
            {f: _glimpse(scene, subject, others, hidden, f, f not in covered) for f in gap}
            if shown
            else {}
        )
        if not shown or not (
            behind_scenery or _reaches(scene, subject, whole, gap, hidden, covered)
        ):
            continue
        usable = replace(
            scene, tracks=[whole, *(_without(t, _covered(scene, t, hidden)) for t in others)]
        )
        completions.append(
            _completion(cutouts, usable, whole, gap, shown, glimpses, method, donors)
        )
    return completions


def _completion(
    cutouts: Cutouts,
    scene: Scene,
    whole: Track,
    gap: range,
    frames: range,
    glimpses: dict[int, Glimpse],
    method: str,
    donors: range | None,
) -> Completion:
    area = np.median([seen.area for seen in whole.sightings.values()]) / np.prod(scene.window.size)
    effort = float(min(1.0, area / FULL_EFFORT_AREA))
    plan = _plan(scene, whole, gap, list(glimpses.values()), effort, method, donors)
    cutouts.prefetch((plan.bank.tracks[i], int(plan.bank.frames[i])) for i in plan.postures())
    stage = stage_for(cutouts, plan, STAGE_PIXELS * max(effort, 0.2))
    times = range(frames.start - stage.frame(0), frames.stop - stage.frame(0))
    draw = draw_subject(stage, plan, times)
    glimpsed = Track({f: g.seen for f, g in glimpses.items() if g.seen}, whole.zone)

    def glimpse(time: int) -> tuple[np.ndarray, np.ndarray] | None:
        if stage.frame(time) not in glimpsed.sightings:
            return None
        filmed, shows = _filmed(stage, time, glimpsed, glimpses[stage.frame(time)])
        return sketch(filmed), shows

    aligned = meeting(stage, draw, glimpse, times)
    return Completion(frames, Layer(stage, aligned), glimpses, glimpsed)


def _plan(
    scene: Scene,
    whole: Track,
    gap: range,
    glimpses: list[Glimpse],
    effort: float,
    method: str,
    donors: range | None,
) -> Plan:
    """The route that the glimpses support, mixed with the one that the good frames alone would.

    A trunk says little about the legs, so in a short gap the glimpses overrule the good frames only
    where they plainly contradict them.
    """
    rate, witnesses = scene.window.source.rate, []
    short = len(gap) <= SHORT_SECONDS * rate and {gap.start - 1, gap.stop} <= whole.sightings.keys()

    def evidence(scene: Scene, planner: Planner) -> np.ndarray | None:
        witnesses.append(Witness(scene, planner, gap, glimpses, whole.zone is not None))
        return None if short else witnesses[0].self_costs()

    plan = plan_subject(
        scene, whole, gap, method=method, donors=donors, effort=effort, evidence=evidence
    )
    if not witnesses:
        return plan
    witness = witnesses[0]
    if short and (plan.strands or len(gap) > FLOW_SECONDS * rate):
        bare = gliding(whole, plan.bank, gap, rate)
        seen = borrowing(bare, witness.planner, 2 if effort > 0.25 else 1, witness.self_costs())
        if not plan.strands or witness.misfit(seen) < CONTRADICTED * witness.misfit(plan):
            plan = seen
        else:
            plan = _mixed(plan, seen, SEEN_SHARE)
    return witness.placed(plan)


def _mixed(plan: Plan, other: Plan, share: float) -> Plan:
    strands = tuple(
        replace(strand, weights=strand.weights * say)
        for one, say in ((plan, 1 - share), (other, share))
        for strand in one.strands
    )
    centres = plan.path[0] + share * (other.path[0] - plan.path[0])
    return replace(plan, strands=strands, path=(centres, plan.path[1]))


def _filmed(
    stage: Stage, time: int, glimpsed: Track, glimpse: Glimpse
) -> tuple[Drawing, np.ndarray]:
    """The drawing of a glimpse, and the part of the stage in which that is the truth."""
    frame, to_world = stage.frame(time), stage.to_world(time)
    sure = cv2.erode((glimpse.view == 255).view(np.uint8), square(1)).astype(np.float32)
    shows = pulled(sure, stage.cutouts.scene.camera.view(frame) @ to_world, stage.size)
    return plain(partial(stage.cutouts.picture, glimpsed, frame), to_world, stage.size), shows


def _without(track: Track, frames: set[int]) -> Track:
    kept = {frame: seen for frame, seen in track.sightings.items() if frame not in frames}
    return replace(track, sightings=kept) if frames else track


def _covered(scene: Scene, track: Track, hidden: Hidden) -> set[int]:
    """The frames in which what is seen of a track reaches up to something that hides."""

    def touches(seen: Sighting) -> bool:
        cover = hidden[seen.frame]
        if track.zone is not None:
            return bool(
                (pulled(cover, scene.camera.view(seen.frame), scene.window.size) & track.zone).any()
            )
        x0, y0, x1, y1 = seen.box
        box = max(x0 - 2, 0), max(y0 - 2, 0), x1 + 2, y1 + 2
        cover = cover[box[1] : box[3], box[0] : box[2]]
        if not cover.any():
            return False
        near = cv2.dilate(seen.within(box), square(2))
        return bool((cover & near[: len(cover), : cover.shape[1]]).any())

    return {frame for frame, seen in track.sightings.items() if frame in hidden and touches(seen)}


def _dwindled(scene: Scene, track: Track) -> set[int]:
    """The frames in which much less shows of a track than both before and after."""
    frames, reach = track.frames, 1.5 * scene.window.source.rate
    areas = np.array([track.sightings[frame].area for frame in frames])
    alone = np.array([not track.sightings[frame].shared for frame in frames])

    def usual(side: np.ndarray) -> float:
        return np.percentile(areas[side & alone], 70) if (side & alone).any() else 0

    suspects = frames[areas < DWINDLED * np.percentile(areas, 90)].tolist()
    return {
        frame
        for frame in suspects
        if track.sightings[frame].area
        < DWINDLED
        * min(
            usual((way * (frames - frame) > 0) & (abs(frames - frame) < reach)) for way in (1, -1)
        )
    }


def _gaps(scene: Scene, subject: Track, whole: Track, hidden: Hidden) -> Iterable[range]:
    """The runs of frames between the whole postures, and before and after them."""
    frames = whole.frames.tolist()
    first, last = (_last_trace(scene, subject, whole, hidden, way) for way in (-1, 1))
    gaps = (range(a + 1, b) for a, b in zip([first - 1, *frames], [*frames, last + 1]))
    return [
        gap
        for gap in gaps
        if gap and (scene.camera.fixed or all(f in scene.camera.views for f in gap))
    ]


def _last_trace(scene: Scene, subject: Track, whole: Track, hidden: Hidden, way: int) -> int:
    """The last frame, going one `way` in time, in which the subject is seen or may be hidden."""
    last = way * max(way * frame for frame in subject.sightings)
    if subject.zone is not None:
        return last
    end = end_of(whole, way > 0, scene.window, scene.camera)
    final = subject.sightings[last]
    start = (
        scene.camera.to_world(last, final.centre)
        if last - end.seen.frame > 20
        else end.place + end.velocity * (last - end.seen.frame)
    )
    for step in range(1, round(UNSEEN_SECONDS * scene.window.source.rate)):
        frame = last + way
        if frame not in hidden:
            break
        centre = scene.camera.from_world(frame, start + end.velocity * way * step)
        under = partial(_under, end.seen, centre)
        if not under(hidden[frame]) or under(scene.masks[frame], outside=1) < 0.6:
            break
        last = frame
    return last


def _under(look: Sighting, centre: np.ndarray, mask: np.ndarray, outside: int = 0) -> float:
    """The share of a sighting, moved to `centre`, that lies on a thumbnail mask."""
    corner = np.rint(centre - look.centre) + (look.x, look.y)
    part = pulled(mask ^ outside, translation(*corner), look.mask.shape[::-1]) ^ outside
    return cv2.countNonZero(part & look.mask) / look.area


def _reaches(
    scene: Scene, subject: Track, whole: Track, gap: range, hidden: Hidden, covered: set[int]
) -> bool:
    """Whether the subject passes anything hidden during a gap."""
    if any(frame in covered for frame in gap):
        return True
    ends = [whole.sightings[f] for f in (gap.start - 1, gap.stop) if f in whole.sightings]
    if len(ends) == 1:
        return any(frame not in subject.sightings for frame in gap)
    first, last = (scene.camera.to_world(seen.frame, seen.centre) for seen in ends)
    places = np.linspace(first, last, len(gap) + 2)[1:-1]
    return any(
        _under(ends[0], scene.camera.from_world(frame, place), hidden[frame])
        for frame, place in zip(gap, places)
        if frame in hidden
    )


def _glimpse(
    scene: Scene, subject: Track, others: list[Track], hidden: Hidden, frame: int, doubted: bool
) -> Glimpse:
    if frame not in scene.masks:
        return Glimpse(None, np.zeros(scene.window.size[::-1], np.uint8))
    seen, cover = subject.sightings.get(frame), hidden.get(frame, 0 * scene.masks[frame])
    if subject.zone is not None:
        return Glimpse(seen, 255 * (1 - cv2.dilate(cover, square(1))))
    own, busy = np.zeros_like(cover), scene.masks[frame].copy()
    if seen:
        own[seen.region] = seen.mask
        own &= 1 - cover
        seen = replace(sighting(frame, 0, 0, own), centre=seen.centre) if own.any() else None
    near = cv2.dilate(own, square(1))
    view = (1 - (busy & (1 - near) | cover)) * np.uint8(DOUBTED if doubted else 255)
    return Glimpse(seen, np.maximum(view, 255 * own))
