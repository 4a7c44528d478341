"""A tracked video's camera, light and texture, over its whole length."""

from dataclasses import dataclass

import cv2
import numpy as np

from compositing.filters import square
from compositing.geometry import pulled, transformed
from compositing.harmonising import blur_of, grain_of, light_of
from compositing.levels import as_float
from posture.scene.cast import Cast, camera_of
from posture.scene.series import steady
from posture.scene.window import Window
from posture.source import FrameSource, Remembering

LIGHT_READINGS_A_SECOND = 5
LIGHT_SMOOTHING_SECONDS = 0.3
# What a moving camera sees changes each number of `light_of` by this much, in the same light.
CHANGE_OF_VIEW = np.array([0.3, 0.3, 0.3, 30, 1])


@dataclass(frozen=True)
class _Survey:
    steps: dict[int, np.ndarray]  # the homography from the frame before; none if the camera stands
    lights: dict[int, np.ndarray]


class Footage:
    """A video with its cast. The camera and the light are worked out where they are asked for."""

    def __init__(self, cast: Cast) -> None:
        self.cast, self.source = cast, cast.source
        self.size, self.rate = cast.source.size, cast.source.rate
        self._stretches = list(cast.stretches())
        self._starts = np.array([stretch.start for stretch in self._stretches])
        self.surveys: dict[range, _Survey] = {}

    @property
    def zoom(self) -> float:
        """Pixels to each of those in which the cast is outlined."""
        return self.size[0] / self.cast.size[0]

    @property
    def original(self) -> FrameSource:
        return self.source.original if isinstance(self.source, Remembering) else self.source

    def shot(self, frame: int) -> range:
        return next(shot for shot in self.cast.shots if frame in shot)

    def camera_step(self, frame: int, point: complex) -> tuple[complex, complex]:
        """How the ground at a point x + iy of the frame before moves: its shift and its factor."""
        step = self._survey(frame).steps.get(frame)
        if step is None:
            return 0, 1
        # A homography is only known inside the picture.
        near = np.clip([point.real, point.imag], 0, self.size)
        moved, right, below = transformed(near + [[0, 0], [1, 0], [0, 1]], step) @ (1, 1j)
        factor = ((right - moved) - 1j * (below - moved)) / 2
        return moved + factor * (point - complex(*near)) - point, factor

    def lights(self, frames: np.ndarray) -> np.ndarray:
        """The (N, 5) steady `light_of` rising frames from one shot."""
        stretches = np.unique(np.searchsorted(self._starts, frames, "right")) - 1
        surveys = [self._survey(self._starts[index]) for index in stretches]
        at = np.array([frame for survey in surveys for frame in survey.lights])
        values = np.array([light for survey in surveys for light in survey.lights.values()])
        lights = steady(at, values, LIGHT_SMOOTHING_SECONDS * self.rate, frames)
        lights = np.clip(lights, values.min(axis=0), values.max(axis=0))
        if any(survey.steps for survey in surveys):
            usual = np.median(lights, axis=0)
            lights -= CHANGE_OF_VIEW * np.tanh((lights - usual) / CHANGE_OF_VIEW)
        return lights

    def texture(self, frame: int) -> tuple[float, float]:
        """The deviations of the blur and of the grain, in pixels and in grey levels."""
        shot, grain = self.shot(frame), 0.0
        frames = range(max(min(frame, shot[-1] - 2), shot.start), shot.stop)[:3]
        greys = [cv2.cvtColor(as_float(self.source.frame(f)), cv2.COLOR_RGB2GRAY) for f in frames]
        # Two pairs, since some videos show a frame twice.
        for later, grey, following in zip(frames[1:], greys, greys[1:]):
            if (step := self._survey(later).steps.get(later)) is not None:
                following = pulled(following, step, self.size, cv2.BORDER_REPLICATE)
            grain = max(grain, grain_of(grey, following))
        return blur_of(greys[0]), grain

    def survey_all(self) -> None:
        for stretch in self._stretches:
            self._survey(stretch.start)

    def _survey(self, frame: int) -> _Survey:
        stretch = self._stretches[np.searchsorted(self._starts, frame, "right") - 1]
        if stretch not in self.surveys:
            frames = range(max(stretch.start - 1, self.shot(frame).start), stretch.stop)
            size = self.cast.size
            window = Window(self.source, {f: self.source.thumbnail(f, size) for f in frames})
            camera, enlarge = camera_of(window), window.to_full
            steps = {
                f: enlarge @ camera.between(f - 1, f) @ np.linalg.inv(enlarge)
                for f in ([] if camera.fixed else frames[1:])
            }
            read = *stretch[:-1][:: max(1, round(self.rate / LIGHT_READINGS_A_SECOND))], stretch[-1]
            self.surveys[stretch] = _Survey(steps, {f: self._light(f, window) for f in read})
        return self.surveys[stretch]

    def _light(self, frame: int, window: Window) -> np.ndarray:
        busy = np.zeros(window.size[::-1], np.uint8)
        for seen in self.cast.at(frame).values():
            busy[seen.region] |= seen.mask
        sparse = (slice(None, None, max(1, round((busy.size / 6000) ** 0.5))),) * 2
        return light_of(window.thumbnails[frame][sparse], cv2.dilate(busy, square(2))[sparse] == 0)
