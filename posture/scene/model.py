"""The scene around a gap: camera, background and subjects."""

from dataclasses import dataclass

import numpy as np

from posture.jit import thread_map
from posture.scene.camera import Camera, find_camera
from posture.scene.following import follow
from posture.scene.linking import complete_at_borders, link, part_groups
from posture.scene.movers import find_movers
from posture.scene.tracks import Track
from posture.scene.window import Window
from posture.scene.zones import gather_residents


@dataclass(frozen=True, eq=False)
class Scene:
    """`masks` and `plates` hold, for each thumbnail, what moves and what lies behind it."""

    window: Window
    camera: Camera
    masks: dict[int, np.ndarray]
    plates: dict[int, np.ndarray]
    tracks: list[Track]


def analyse(window: Window, gap: range) -> Scene:
    camera = find_camera(window, gap)
    movers = find_movers(window, camera)
    # Both sides are followed towards the gap, so that who is who is best known at its ends.
    sides = thread_map(
        lambda side: follow(side[::-1], movers.masks, window, camera), window.sides(gap)
    )
    ends = {gap.start - 1, gap.stop}
    tracks = [
        track
        for side in sides
        for track in side
        if len(track.sightings) > 2 or ends & track.sightings.keys()
    ]
    for track in tracks:
        complete_at_borders(track, window.size)
    tracks = gather_residents(link(tracks, window, camera), movers.masks, window, camera)
    residents = [track for track in tracks if track.zone is not None]
    travellers = [track for track in tracks if track.zone is None]
    part_groups(travellers, gap, window, camera)
    return Scene(window, camera, movers.masks, movers.plates, residents + travellers)
