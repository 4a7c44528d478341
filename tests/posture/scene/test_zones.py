import numpy as np
import pytest

from posture.scene.camera import Camera
from posture.scene.tracks import Track, sighting
from posture.scene.window import Window
from posture.scene.zones import gather_residents
from posture.source import ArraySource


@pytest.mark.parametrize(("walkers", "stays"), [(0, True), (2, False)])
def test_a_square_of_loiterers_and_a_few_walkers_is_no_one_person(walkers, stays):
    frames, times = np.zeros((100, 120, 200, 3), np.uint8), np.arange(100)
    paths = [(x + 22 * np.sin(times / 4), y) for x in (30, 90, 150) for y in (15, 75)]
    paths += [(15 + 1.6 * times, 45), (175 - 1.6 * times, 45)][:walkers]
    body, masks, tracks = np.ones((30, 12), np.uint8), np.zeros((100, 120, 200), np.uint8), []
    for xs, y in paths:
        tracks.append(Track({t: sighting(t, int(x), y, body) for t, x in enumerate(xs)}))
        for time, seen in tracks[-1].sightings.items():
            masks[time][seen.region] = 1
    window = Window(ArraySource(frames, 10), dict(enumerate(frames)))
    found = gather_residents(tracks, dict(enumerate(masks)), window, Camera({}))
    assert any(track.zone is not None for track in found) == stays
