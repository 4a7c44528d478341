"""The `postures` method: objects are lifted off the footage and walk their paths."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from compositing.boxes import heights_of
from posture.animation import stills
from posture.animation.paths import start_of
from posture.animation.poses import measure_poses
from posture.animation.puppet import Puppet, plan_puppet
from posture.animation.repertoire import build_repertoire
from posture.animation.take import Take
from posture.animation.underlay import Underlay
from posture.jit import thread_map
from posture.media.fresh import Canvas
from posture.report import Observer

# For the cut-outs of one object, each of which takes at most the square of its height in pixels.
PICTURE_BYTES = 1_000_000_000
FEWEST_POSTURES, MOST_POSTURES = 60, 400
CUT_AT_ONCE = 32
# Body heights a second. A walk is about 0.8.
VISIBLE_SLIDING = 0.25


def direct(take: Take, told: Observer) -> Iterator[Canvas]:
    """Choose every object's postures and cut them out. The frames are drawn as they are read."""
    if len(take.source) == 1:
        return stills.direct(take.cast, take.paths)
    underlay = Underlay(take)
    puppets: dict[int, Puppet] = {}
    starts = {id: start_of(path) for id, path in take.paths.items()}
    for stretch in sorted({underlay.stretch(time) for time in starts.values()}, reverse=True):
        group = {id: time for id, time in starts.items() if underlay.stretch(time) == stretch}
        puppets |= _puppets(take, underlay, group, told)
    for id, puppet in puppets.items():
        if puppet.repertoire.poses.legged and puppet.gait.sliding > VISIBLE_SLIDING:
            told.note(
                f"the object of path {take.names[id]} was never filmed moving that way or that "
                "fast, so its feet slide"
            )
    if len(take.footage) < len(take):
        told.note(
            f"the shot ends after {len(take.footage)} of the {len(take)} frames; "
            "from there on, whatever has no path stands still"
        )
    underlay.prepare(0)
    return (_frame(take, underlay, puppets, starts, time) for time in range(len(take)))


def _puppets(
    take: Take, underlay: Underlay, starts: dict[int, int], told: Observer
) -> dict[int, Puppet]:
    """The puppets whose paths start within one stretch of the footage."""
    lifter, rate, puppets = underlay.lifter(min(starts.values())), take.source.rate, {}
    tracks = {track.id: track for track in lifter.scene.tracks}
    for id, time in starts.items():
        frame, boxes = take.filmed(time), take.paths[id][time:]
        limit = int(PICTURE_BYTES / (16 * heights_of(take.tracks[id][frame]) ** 2 + 1))
        limit = min(max(limit, FEWEST_POSTURES), MOST_POSTURES)
        poses = measure_poses(lifter.scene, tracks[id], frame, limit, underlay.perspective)
        start, drift = poses.bank.own[frame], partial(underlay.drift, time)
        repertoire, from_world = build_repertoire(poses, rate), lifter.from_world(frame)
        puppets[id] = plan_puppet(repertoire, start, from_world, boxes, drift, rate)
    wanted = sorted(
        (int(puppet.repertoire.poses.bank.frames[posture]), id, posture)
        for id, puppet in puppets.items()
        for posture in puppet.postures
    )

    def cut_out(job: tuple[int, int, int]) -> None:
        frame, id, posture = job
        puppets[id].pictures[posture] = lifter.cutout(tracks[id].sightings[frame])

    for start in range(0, len(wanted), CUT_AT_ONCE):
        thread_map(cut_out, wanted[start : start + CUT_AT_ONCE])
        told.progress("cut-outs", min(start + CUT_AT_ONCE, len(wanted)), len(wanted))
    return puppets


def _frame(
    take: Take, underlay: Underlay, puppets: dict[int, Puppet], starts: dict[int, int], time: int
) -> Canvas:
    """An object is as filmed up to its first key. Lower feet are nearer."""
    directed = {id: time - start for id, start in starts.items() if time > start}
    canvas = underlay.emptied(time)
    for id in sorted(directed, key=lambda id: puppets[id].grounds[directed[id], 1]):
        in_view = np.isfinite(take.paths[id][time, 0])
        if in_view and (painted := puppets[id].painted(directed[id], take.source.size)):
            box, layer = painted
            underlay.hide(layer, box, id, puppets[id].grounds[directed[id], 1], time)
            canvas.lay(layer, box)
    return canvas
