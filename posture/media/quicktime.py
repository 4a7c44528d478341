"""What MP4 and MOV files need beyond FFmpeg's defaults."""

import math
import mmap
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from av.container import InputContainer


def muxer_options(source: InputContainer, path: Path, time_base: Fraction) -> dict[str, str]:
    """Options that keep the source's time scale, offsets, phone tags and early header."""
    options = {"strict": "unofficial"}  # for the Dolby Vision record
    if time_base.denominator >= 600:
        # A track's offset is counted in the movie's time scale, which is 1000 by default.
        scale = math.lcm(
            time_base.denominator, *(sound.rate or 1 for sound in source.streams.audio)
        )
        fits = scale * (1 + (source.duration or 0) / 1e6) < 2**30
        options["movie_timescale"] = str(scale if fits else time_base.denominator)
        options["video_track_timescale"] = str(time_base.denominator)
    with path.open("rb") as file:
        flags = "+faststart" * (b"moov" in file.read(256))
    flags += "+use_metadata_tags" * any("." in key for key in source.metadata)
    return options | ({"movflags": flags} if flags else {})


def end_track_at(path: Path, track: int, seconds: Fraction) -> None:
    """Shorten a track's edit list, which FFmpeg's muxer always runs to the last packet."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:

        def boxes(name: bytes, parent: range) -> Iterator[range]:
            at = parent.start
            while at < parent.stop:
                size, header = int.from_bytes(data[at : at + 4]), 8
                if size == 1:
                    size, header = int.from_bytes(data[at + 8 : at + 16]), 16
                if data[at + 4 : at + 8] == name:
                    yield range(at + header, at + size)
                at += size

        def field(box: range, wide_before: int, bytes_before: int) -> slice:
            """A duration, which like the times before it has 8 bytes in a box of version 1."""
            width = 8 if data[box.start] else 4
            at = box.start + 4 + wide_before * width + bytes_before
            return slice(at, at + width)

        def put(place: slice, value: int) -> None:
            data[place] = value.to_bytes(place.stop - place.start)

        movie = next(boxes(b"moov", range(len(data))))
        header, tracks = next(boxes(b"mvhd", movie)), list(boxes(b"trak", movie))
        length = field(header, 2, 4)
        end = int(seconds * int.from_bytes(data[length.start - 4 : length.start]))
        edits = next(boxes(b"elst", next(boxes(b"edts", tracks[track]))))
        delayed = int.from_bytes(data[edits.start + 4 : edits.start + 8]) > 1  # by an empty edit
        delay = int.from_bytes(data[field(edits, 0, 4)]) * delayed
        put(field(edits, 2 * delayed, 4 + 4 * delayed), end - delay)
        lengths = [field(next(boxes(b"tkhd", box)), 2, 8) for box in tracks]
        put(lengths[track], end)
        put(length, max(int.from_bytes(data[place]) for place in lengths))
