import numpy as np
import pytest
from PIL import Image

from posture.errors import InputError
from posture.inpaint import inpaint_video
from posture.media import open_clip

pytestmark = pytest.mark.usefixtures("calls")


@pytest.fixture
def folder(tmp_path, walk):
    def folder(pattern="{}.png", numbers=range(1, 25)):
        (tmp_path / "frames").mkdir(exist_ok=True)
        for number in numbers:
            Image.fromarray(walk[number % 60]).save(tmp_path / "frames" / pattern.format(number))
        return tmp_path / "frames"

    return folder


def names(path):
    return {file.name for file in path.iterdir()}


def test_natural_order_and_other_files_skipped(folder, walk):
    path = folder()
    for name in (".DS_Store", "._1.png", "notes.txt"):
        (path / name).touch()
    Image.fromarray(walk[0, :9]).save(path / "cover.png")
    clip = open_clip(path)
    assert np.array_equal([clip.frame(index) for index in range(len(clip))], walk[1:25])


@pytest.mark.parametrize(
    "pattern", ["{}.png", "take 2 100%_{:04}.JPG", "{}.bmp", "f{}.tif", "{}.webp"]
)
def test_holes_in_the_numbering_are_filled_under_their_own_names(folder, walk, pattern):
    source = folder(pattern, [*range(1, 9), *range(12, 25)])
    report = inpaint_video(source)
    assert [(gap.first, gap.last) for gap in report] == [(8, 10)]
    assert report.output.name == "frames.inpainted"
    assert names(report.output) == {pattern.format(number) for number in range(1, 25)}
    for file in source.iterdir():
        assert (report.output / file.name).read_bytes() == file.read_bytes()
    new, old = (np.array(Image.open(report.output / pattern.format(n)), float) for n in (10, 8))
    assert np.abs(new - old).mean() < 1.5


def test_every_fifth_number_is_no_hole(folder):
    assert not inpaint_video(folder(numbers=range(0, 60, 5)), dry_run=True)


def test_an_image_that_does_not_decode_is_damage(folder):
    source = folder()
    (source / "7.png").write_bytes(b"")
    assert inpaint_video(source, dry_run=True).missing == "6"


def test_added_frames_renumber_the_later_files(folder, walk):
    output = inpaint_video(folder(), add="4:2").output
    assert names(output) == {f"{number}.png" for number in range(1, 27)}
    assert np.array_equal(Image.open(output / "7.png"), walk[5])


def test_two_sequences_are_ambiguous(folder):
    folder("left{}.png")
    with pytest.raises(InputError, match="two sequences"):
        open_clip(folder("right{}.png"))


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_a_folder_becomes_a_video(folder, tmp_path, walk, name):
    report = inpaint_video(folder(), tmp_path / name, "3", rate=10, lossless=True)
    clip = open_clip(report.output)
    assert (len(clip), clip.rate) == (24, 10)
    assert np.array_equal(clip.frame(9), walk[10])


def test_a_video_becomes_a_folder_and_keeps_its_depth(make, tmp_path):
    source = make(pixels="yuv420p10le")
    output = inpaint_video(source, f"{tmp_path}/out/", "3").output
    assert len(names(output)) == 60
    assert np.array_equal(open_clip(output).frame(9), open_clip(source).frame(9))


def test_only_repaired_frames_are_numbered_for_their_place(make):
    source = make()
    output = inpaint_video(source, missing="20-21", add="5:1", only_repaired=True).output
    assert names(output) == {"000005.png", "000021.png", "000022.png"}
    assert (
        np.abs(np.array(Image.open(output / "000022.png"), int) - open_clip(source).frame(19)).max()
        <= 2
    )
