import numpy as np
import pytest
from PIL import Image

from posture.errors import InputError
from posture.media import write_video
from posture.media.masks import Masks, write_labels

SIZE = 64, 48
TRUTH = np.zeros((3, 48, 64), bool)
TRUTH[1, 8:24, 16:32] = TRUTH[2, 16:40, 24:48] = True
WHITE = TRUTH * np.uint8(255)

FORMS = {
    "255.png": lambda i: Image.fromarray(WHITE[i]),
    "1.png": lambda i: Image.fromarray(TRUTH[i].astype(np.uint8)),
    "bit.png": lambda i: Image.fromarray(TRUTH[i]),
    "deep.png": lambda i: Image.fromarray(WHITE[i] * np.uint16(257)),
    "alpha.png": lambda i: Image.fromarray(np.dstack([255 - WHITE[i]] * 3 + [WHITE[i]])),
    "red.png": lambda i: Image.fromarray(np.dstack([WHITE[i], *[0 * WHITE[i]] * 2])),
    "lossy.jpg": lambda i: Image.fromarray(WHITE[i]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_image_gives_the_same_masks(tmp_path, name):
    for frame, number in enumerate((2, 10, 11)):
        FORMS[name](frame).save(tmp_path / f"mask{number}{name[-4:]}")
    assert np.array_equal(list(Masks(tmp_path, 3, SIZE)), TRUTH)


def test_a_video_and_a_single_image_serve_as_masks(tmp_path):
    write_video(tmp_path / "masks.mp4", WHITE[..., None].repeat(3, axis=3), 25)
    assert np.array_equal(list(Masks(tmp_path / "masks.mp4", 3, SIZE)), TRUTH)
    Image.fromarray(WHITE[2]).save(tmp_path / "one.png")
    assert np.array_equal(list(Masks(tmp_path / "one.png", 5, SIZE)), TRUTH[[2] * 5])


@pytest.mark.parametrize("id", [7, 300])
def test_written_ids_are_read_back(tmp_path, id):
    labels = TRUTH[1] * id + (TRUTH[2] & ~TRUTH[1])
    write_labels(tmp_path / "ids.png", labels, id)
    assert np.array_equal(Masks(tmp_path / "ids.png", 1, SIZE)[0], labels)


def test_wrong_masks_are_refused_with_both_counts_or_sizes(tmp_path):
    for frame in range(3):
        Image.fromarray(WHITE[0]).save(tmp_path / f"{frame}.png")
    for count, size, cause in [
        (4, SIZE, "3 masks.* 4 frames"),
        (3, (8, 6), "64x48.* 8x6"),
        (3, SIZE, "empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            Masks(tmp_path, count, size)
