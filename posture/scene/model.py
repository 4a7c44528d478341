"""The scene around a gap: camera, background and subjects."""

from dataclasses import dataclass

import cv2
import numpy as np

from posture.jit import thread_map
from posture.scene.camera import Camera, find_camera
from posture.scene.following import follow
from posture.scene.linking import complete_at_borders, link, part_groups, rejoin
from posture.scene.mending import reunited
from posture.scene.movers import find_movers
from posture.scene.tracks import Track
from posture.scene.window import Window
from posture.scene.zones import gather_residents

# For so long a mover may be behind something and still be known again.
BEHIND_SECONDS = 0.5
# How many blobs are followed on each side, in at least so many frames.
MOST_BLOBS, LEAST_FRAMES = 1600, 50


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
        lambda side: follow(
            _affordable(side, movers.masks, camera)[::-1], movers.masks, window, camera
        ),
        window.sides(gap),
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
    travellers = rejoin(travellers, window, camera, BEHIND_SECONDS)
    travellers = reunited(travellers, gap, window.source.rate)
    part_groups(travellers, gap, window, camera)
    return Scene(window, camera, movers.masks, movers.plates, residents + travellers)


def _affordable(side: list[int], masks: dict[int, np.ndarray], camera: Camera) -> list[int]:
    """The side's nearest frames. Following a crowd is dear, and few of its members gain by it."""
    blobs = np.cumsum([cv2.connectedComponents(masks[frame])[0] - 1 for frame in side[::4]]) * 4
    most = MOST_BLOBS if camera.fixed else MOST_BLOBS // 2  # there, most of them are parallax
    return side[: max(4 * int(np.searchsorted(blobs, most)), LEAST_FRAMES)]
