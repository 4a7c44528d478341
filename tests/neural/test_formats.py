"""Models from earlier releases give the pictures that they gave then.

The files are tiny models after a few steps on noise. They must never be made again.
"""

from pathlib import Path

import numpy as np
import pytest

from neural.checkpoint import Checkpoint
from neural.errors import ModelError
from neural.insertion.inserter import Inserter
from neural.xpgan.animator import Animator

FOLDER = Path(__file__).parent / "format1"
PICTURE = (np.arange(32 * 40 * 3).reshape(32, 40, 3) * 37 % 256).astype(np.uint8)


def inserted():
    inserter = Inserter.load(FOLDER / "insertion.pt", "cpu")
    layer, matte = [inserter(PICTURE[:, t : t + 16], PICTURE[:, 24:]) for t in range(3)][-1]
    return np.dstack([layer, 255 * matte])


def animated():
    boxes = [{1: np.array([t, 8.0, t + 8, 24])} for t in range(3)]
    *_, (colours, matte) = Animator.load(FOLDER / "xpgan.pt", "cpu").layers(PICTURE, boxes)
    return np.dstack([colours, 255 * matte])


def test_format_1():
    with np.load(FOLDER / "results.npz") as then:
        np.testing.assert_allclose(inserted(), then["insertion"], atol=1.5)
        np.testing.assert_allclose(animated(), then["xpgan"], atol=1.5)


@pytest.mark.parametrize("change", [{"filters": 5}, {"unheard_of": 1}])
@pytest.mark.parametrize(("kind", "model"), [("insertion", Inserter), ("xpgan", Animator)])
def test_weights_that_do_not_fit_the_settings_are_refused(tmp_path, kind, model, change):
    checkpoint = Checkpoint.load(FOLDER / f"{kind}.pt", kind)
    checkpoint.settings |= change
    checkpoint.save(tmp_path / "odd.pt")
    with pytest.raises(ModelError, match="odd.pt do not fit its settings"):
        model.load(tmp_path / "odd.pt", "cpu")
