"""Telling movers from scenery that only seems to move."""

import numpy as np

from posture.scene.camera import Camera
from posture.scene.movers import Movers
from posture.scene.tracks import Track
from posture.scene.window import Window


def is_mover(track: Track, window: Window, camera: Camera, movers: Movers) -> bool:
    """Whether a track lasts and gets somewhere."""
    extent = np.median([seen.extent for seen in track.sightings.values()])
    travel = np.hypot(*np.ptp(track.path(camera), axis=0))
    return bool(len(track.sightings) > 0.3 * window.source.rate and travel > 0.5 * extent)
