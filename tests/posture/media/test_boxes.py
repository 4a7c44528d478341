import numpy as np
import pytest

from posture.errors import InputError
from posture.media.boxes import read_boxes, write_mot

ROWS = [(1, 3, 10.5, 20, 30, 40), (2, 3, 12.5, 20, 30, 40), (2, 7, 0, 1, 2, 3)]
BOXES = {3: {0: [10.5, 20, 40.5, 60], 1: [12.5, 20, 42.5, 60]}, 7: {1: [0, 1, 2, 4]}}
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><meta><task><original_size><width>64</width><height>48</height></original_size>
</task></meta><track id="0" label="person">
<box frame="2" xtl="0" ytl="0" xbr="10" ybr="20" outside="0"/>
<box frame="6" xtl="8" ytl="4" xbr="18" ybr="24" outside="1"/>
<box frame="9" xtl="1" ytl="1" xbr="2" ybr="2" outside="0"/>
</track></annotations>"""


def text(separator=",", tail=(), end="\n"):
    return "".join(separator.join(map(str, (*row, *tail))) + end for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", **options):
        (tmp_path / "boxes").write_bytes(content.encode(encoding))
        boxes = read_boxes(tmp_path / "boxes", **options)
        return {id: {f: box.tolist() for f, box in track.items()} for id, track in boxes.items()}

    return read


@pytest.mark.parametrize(
    "content",
    [
        text(),
        text(" ", (1, -1, -1, -1)),
        text("\t", (-1,), "\r\n\r\n"),
        text(";").replace(".", ","),
        "frame,id,left,top,width,height\n" + text(),
        "Tracks of Monday\n\n" + text(", ", (0.9,)),
        text(",", (1, 1, 1)) + "3,3,1,1,1,1,0,1,1\n",
        "id,frame,x1,y1,x2,y2\n3,1,10.5,20,40.5,60\n3,2,12.5,20,42.5,60\n7,2,0,1,2,4",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_mot_text_in_any_form_gives_the_same_boxes(read, content, encoding):
    assert read(content, encoding) == BOXES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no boxes"),
        ("0,1,1,1,5,5", "start at 1"),
        ("1,1,1,1,5,5\n2,1,1,1,5", "line 2 has 5 columns"),
        ("1,1,1,1,5,5\n2,1,1,one,5,5", "line 2 has 'one'"),
        ("1,-1,1,1,5,5\n1,-1,9,9,5,5", "second box"),
        ("1,1,0.1,0.1,0.5,0.5", "in pixels"),
        ("1;1;1.200;10,5;5;5", "also 1.200"),
        ("1,1,10,10,0,5", "without width"),
        ("<annotations><image/></annotations>", "CVAT for video"),
        (CVAT[:-20], "broken XML"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_cvat_keys_are_interpolated_until_the_track_is_outside(read):
    notes = []
    (id, track), *others = read(CVAT, size=(64, 48), note=notes.append).items()
    assert (id, list(track), others) == (1, [2, 3, 4, 5, 9], [])
    assert track[4] == [4, 2, 14, 22]
    assert "has id 1" in notes[0]
    with pytest.raises(InputError, match="drawn on 64x48"):
        read(CVAT, size=(128, 96))


def test_written_boxes_are_read_back(tmp_path):
    corners = np.random.default_rng(0).uniform(2, 300, (20, 2, 2)).cumsum(axis=1).reshape(20, 4)
    write_mot(tmp_path / "boxes.txt", ((frame, 4, box, 1) for frame, box in enumerate(corners)))
    assert np.allclose(list(read_boxes(tmp_path / "boxes.txt")[4].values()), corners, atol=0.011)
