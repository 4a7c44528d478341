import numpy as np
import pytest

from posture.example import Figure, walking_example

SIZE, RATE = (320, 180), 25
WALKER = Figure(x=0.12, ground=0.8, height=0.45)


class Stage:
    """A generated clip, its true background, and ways to read a result by its colours."""

    def __init__(self, figures=(WALKER,), frames=80, **options):
        example = walking_example(frames, SIZE, figures=figures, **options)
        self.frames, self.masks, self.camera = example.frames, example.masks, example.camera
        self.empty = walking_example(frames, SIZE, figures=(), **options).frames

    def box(self, frame, figure=0):
        return self.box_of(self.masks[figure, frame])

    @staticmethod
    def box_of(mask):
        rows, columns = np.nonzero(mask)
        return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], float)

    def path(self, frame, moves, figure=0):
        """Keys from the figure's box, with `moves` as {time: (dx, dy)}."""
        box = self.box(frame, figure)
        return {0: box} | {time: box + np.tile(move, 2) for time, move in moves.items()}

    @staticmethod
    def shirt(image, channel=0):
        """Where one channel dominates: only a shirt's does."""
        rest = np.delete(image, channel, axis=-1).max(axis=-1)
        return image[..., channel] > 2.2 * rest.astype(float) + 20

    def shirt_centre(self, image, channel=0):
        return np.argwhere(self.shirt(image, channel)).mean(axis=0)[::-1]

    def body(self, image, frame=0):
        return np.abs(image.astype(int) - self.empty[frame]).max(axis=-1) > 60


@pytest.fixture(scope="session")
def make_stage():
    return Stage


@pytest.fixture(scope="session")
def stage():
    return Stage()
