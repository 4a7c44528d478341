"""Re-encode only the stretches that change, and copy the other packets."""

import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import cast

import av
import numpy as np
from av.codec.context import Flags
from av.video.codeccontext import VideoCodecContext

from posture.media import colour
from posture.media.edit import Edit
from posture.media.encode import Encoding, matching_encoding
from posture.media.index import open_video
from posture.media.nal import DOLBY_VISION_HEADER, split_at_start_codes
from posture.media.video import VideoFile

_CHECKED_FRAMES = 4  # copied frames compared on each side of a splice
_SKETCH_SIZE = (32, 32)
_SKETCH_TOLERANCE = 3  # mean levels; sound coding stays under 1


class SpliceError(Exception):
    """The video cannot be spliced; the message says why."""


@dataclass(frozen=True)
class Segment:
    """Output `frames` that are encoded anew, in place of the input's `packets`.

    `leading` are the packets after those which hold an open GOP's leading pictures. They refer
    to pictures that are gone, so they are left out as well.
    """

    frames: range
    packets: range
    leading: frozenset[int]


class Splice:
    """The plan of a splice, and its packets with their timestamps."""

    def __init__(self, edit: Edit, video: VideoFile, *, can_hide: bool, lossless: bool) -> None:
        self.edit, self.video, self._framing = edit, video, video.framing
        index = video.index
        self._lossless = lossless
        self._output_frames = np.full(len(video), -1)
        self._output_frames[edit.kept[edit.kept >= 0]] = np.flatnonzero(edit.kept >= 0)
        hidden = index.frames < 0
        preroll = hidden & (index.times < min(0, video.times[0])) & can_hide
        preroll[: index.keys[0]] = False
        self._end = int(index.order.max()) + 1
        self.segments = self._plan(np.flatnonzero((hidden & ~preroll)[: self._end]))

        self.copied = ~hidden | preroll
        self.copied[self._end :] = False
        for segment in self.segments:
            self.copied[[*segment.packets, *segment.leading]] = False
        self.times = np.where(hidden, index.times, edit.times[self._output_frames[index.frames]])
        copied_times = self.times[self.copied]
        lateness = np.arange(len(copied_times)) - np.argsort(np.argsort(copied_times))
        reorder = max(video.reorder_depth, int(lateness.max(initial=0)))
        self._shown = np.concatenate([np.sort(index.times[preroll & self.copied]), edit.times])
        early = self._shown[0] - np.arange(reorder, 0, -1) * max(1, round(video.step))
        self.decode_times: list[int] = np.concatenate([early, self._shown]).tolist()
        last = index.last_duration or round(video.step)
        durations = np.diff(edit.times, append=edit.times[-1] + last)
        self._durations = durations
        self.durations = durations[self._output_frames[index.frames]]

        encoding = matching_encoding(video, lossless=lossless, reorder=reorder)
        if encoding is None and self.segments:
            raise SpliceError(f"{video.codec} video cannot be spliced")
        self._encoding = cast(Encoding, encoding)
        self.extradata = self._header()
        # x265 cannot give its parameter sets other numbers, so every keyframe restates its own.
        self.restates = video.codec == "hevc" and bool(self.segments)
        self._resumptions = {segment.packets.stop for segment in self.segments}

    def restated(self, number: int, packet: av.Packet) -> av.Packet:
        """A copied keyframe, fit to follow pictures from our encoder."""
        assert self._framing
        after_splice = number in self._resumptions
        data = self._framing.with_parameter_sets(bytes(packet), after_splice=after_splice)
        return self._packet(data, is_keyframe=True)

    def encoded(self, segment: Segment) -> Iterator[av.Packet]:
        """The segment's packets. Raises SpliceError unless they decode in their place."""
        edit, video = self.edit, self.video
        times = edit.times[segment.frames.start : segment.frames.stop]
        extras: dict[int, list[bytes]] = {}
        with _Check(self, segment) as check:

            def pictures() -> Iterator[av.VideoFrame]:
                for frame, picture in zip(segment.frames, edit.pictures(segment.frames)):
                    check.expect(frame, picture)
                    extras[frame] = self._dolby_vision(picture)
                    yield picture

            encoder = self._encoder()
            # Frame numbers stand in for timestamps, which some encoders cannot count finely.
            encoder.time_base = 1 / encoder.framerate
            for packet in self._encoding.packets(
                encoder, pictures(), segment.frames, encoder.time_base
            ):
                frame, data = packet.pts or 0, bytes(packet)
                if self._framing:
                    data = self._framing.join(self._framing.adopt(data) + extras.pop(frame))
                check.feed(frame, data)
                result = self._packet(data, is_keyframe=packet.is_keyframe)
                result.pts = int(times[frame - segment.frames.start])
                result.duration = int(self._durations[frame])
                yield result
            check.finish(exact=self._lossless and not video.intra_only)

    def output_frame(self, packet: int) -> int:
        frame = self.video.index.frames[packet]
        return int(self._output_frames[frame]) if frame >= 0 else -1

    def _plan(self, unwanted: np.ndarray) -> list[Segment]:
        """One segment from the last safe point before each change to the next keyframe."""
        edit, index = self.edit, self.video.index
        times = index.times[: self._end]
        latest = np.maximum.accumulate(times)
        earliest = np.minimum.accumulate(times[::-1])[::-1]
        # At a safe point everything decoded before it is also shown before everything after it.
        safe = np.flatnonzero(np.r_[True, latest[:-1] < earliest[1:], True])
        changes = []  # the times of the last good frame before each change and the first after
        for patch in edit.patches:
            start, stop = patch.frames.start, patch.frames.stop
            before = self.video.times[edit.kept[start - 1]] if start else -np.inf
            changes.append(
                (before, self.video.times[edit.kept[stop]] if stop < len(edit.kept) else np.inf)
            )
        decodable = unwanted[
            (unwanted >= index.keys[0]) & (times[unwanted] >= times[index.keys[0]])
        ]
        changes += [(time - 1, time + 1) for time in times[decodable].tolist()]
        keys, spans = index.keys[index.keys < self._end], []
        for before, after in sorted(changes):
            unchanged = np.searchsorted(latest, before, "right")
            start = int(safe[np.searchsorted(safe, unchanged, "right") - 1])
            if spans and times[min(spans[-1][1], self._end - 1)] >= after > -np.inf:
                continue
            entries = (int(key) for key in keys[times[keys] >= after] if self._is_entry(key))
            stop = self._end if spans and spans[-1][1] == self._end else next(entries, self._end)
            if spans and start <= spans[-1][1]:
                start = spans.pop()[0]
            spans.append((start, stop))
        return [self._segment(start, stop) for start, stop in spans]

    def _segment(self, start: int, stop: int) -> Segment:
        index = self.video.index
        earlier = int(index.frames[:start].max(initial=-1))
        first = int(self._output_frames[earlier]) + 1 if earlier >= 0 else 0
        if stop == self._end:
            return Segment(range(first, len(self.edit.kept)), range(start, stop), frozenset())
        gop = index.times[stop : index.key_after(stop)]
        leading = frozenset((stop + np.flatnonzero(gop < gop[0])).tolist())
        return Segment(range(first, self.output_frame(stop)), range(start, stop), leading)

    def _is_entry(self, key: int) -> bool:
        if self.video.index.frames[key] < 0:
            return False
        return self.video.codec != "h264" or (
            self._framing is not None
            and self._framing.is_entry(bytes(next(self.video.packets(key))))
        )

    def _encoder(self) -> VideoCodecContext:
        encoder = cast(VideoCodecContext, av.CodecContext.create(self._encoding.name, "w"))
        self._encoding.configure_for(encoder, self.video)
        return encoder

    def _header(self) -> bytes:
        if not (self._framing and self.video.codec == "h264" and self.segments):
            return self.video.extradata
        encoder = self._encoder()
        encoder.time_base = 1 / encoder.framerate
        encoder.flags |= Flags.global_header
        encoder.open()
        return self._framing.extended_h264_header(split_at_start_codes(encoder.extradata or b""))

    def _packet(self, data: bytes, *, is_keyframe: bool) -> av.Packet:
        packet = _padded(data)
        packet.is_keyframe, packet.time_base = is_keyframe, self.video.time_base
        return packet

    def _dolby_vision(self, picture: av.VideoFrame) -> list[bytes]:
        """The picture's Dolby Vision unit. New pictures have their neighbour's."""
        if self.video.model.side_data.get("DOVI_RPU_BUFFER") is None:
            return []
        data = picture.side_data.get("DOVI_RPU_BUFFER")
        return [DOLBY_VISION_HEADER + bytes(data)] if data else []


class _Check:
    """Decodes across one segment, on a thread of its own while the segment is being made.

    Every frame must come, in order. Copied frames must decode bit for bit as before, and the
    others must show what the encoder was given.
    """

    def __init__(self, splice: Splice, segment: Segment) -> None:
        self._splice, self._segment = splice, segment
        self._container, stream = open_video(splice.video.path)
        self._decoder = stream.codec_context
        self._decoder.extradata = splice.extradata or None
        self._expected: dict[int, tuple[np.ndarray, int]] = {}
        self._seen: list[tuple[int, np.ndarray, int]] = []
        self._thread = ThreadPoolExecutor(1)
        self._jobs: list[Future] = []
        index, start = splice.video.index, segment.packets.start
        if start > index.keys[0]:
            key = int(index.keys[np.searchsorted(index.keys, start) - 1])
            self._jobs.append(self._thread.submit(self._decode_copies, key, start))

    def __enter__(self) -> "_Check":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._container.close()

    def expect(self, frame: int, picture: av.VideoFrame) -> None:
        self._expected[frame] = _fingerprint(picture)

    def feed(self, frame: int, data: bytes) -> None:
        self._jobs.append(self._thread.submit(self._decode, frame, data))

    def finish(self, *, exact: bool) -> None:
        splice, frames, stop = self._splice, self._segment.frames, self._segment.packets.stop
        count = len(self._segment.leading) + 2 * _CHECKED_FRAMES
        if stop < len(splice.copied) and splice.copied[stop]:
            self._jobs.append(self._thread.submit(self._decode_copies, stop, stop + count))
        self._jobs.append(self._thread.submit(self._decode, 0, None))
        place = f"the splice at frames {frames.start}-{frames.stop - 1}"
        try:
            for job in self._jobs:
                job.result()
        except av.FFmpegError as error:
            raise SpliceError(f"{place} does not decode") from error
        order = [frame for frame, _, _ in self._seen]
        if order != sorted(order) or not set(self._expected) <= set(order):
            raise SpliceError(f"{place} loses frames")
        for frame, sketch, checksum in self._seen:
            kept = int(splice.edit.kept[frame])
            if frame in frames:
                wanted = self._expected[frame]
            else:
                wanted = _fingerprint(splice.video.picture(kept))
            if frame not in frames or (exact and kept >= 0):
                right = checksum == wanted[1]
            else:
                right = np.abs(sketch.astype(int) - wanted[0]).mean() <= _SKETCH_TOLERANCE
            if not right:
                raise SpliceError(f"{place} changes frame {frame}")

    def _decode_copies(self, start: int, stop: int) -> None:
        splice = self._splice
        for number, packet in enumerate(islice(splice.video.packets(start), stop - start), start):
            if not splice.copied[number]:
                if number in self._segment.leading:
                    continue
                return
            if splice.restates and packet.is_keyframe:
                packet = splice.restated(number, packet)
            frame = splice.output_frame(number)
            if self._is_near(frame) and number >= self._segment.packets.stop:
                self._expected.setdefault(frame, (np.empty(0), 0))
            try:
                self._decode(frame, bytes(packet))
            except av.InvalidDataError:  # old damage is no fault of the splice
                if number >= self._segment.packets.stop:
                    raise

    def _decode(self, frame: int, data: bytes | None) -> None:
        packet = None
        if data is not None:
            packet = _padded(data)
            packet.pts = frame
        for picture in self._decoder.decode(packet):
            if picture.pts is not None and self._is_near(picture.pts):
                self._seen.append((picture.pts, *_fingerprint(picture)))

    def _is_near(self, frame: int) -> bool:
        frames = self._segment.frames
        return max(0, frames.start - _CHECKED_FRAMES) <= frame < frames.stop + _CHECKED_FRAMES


def _fingerprint(picture: av.VideoFrame) -> tuple[np.ndarray, int]:
    """A sketch, which survives coding, and a checksum, which does not."""
    checksum = 0
    for plane in (
        colour.planes(picture) if colour.is_planar_yuv(picture) else [colour.to_rgb(picture)]
    ):
        checksum = zlib.crc32(np.ascontiguousarray(plane).data, checksum)
    return colour.thumbnail(picture, _SKETCH_SIZE), checksum


def _padded(data: bytes) -> av.Packet:
    """Decoders read past a packet's end, so it needs FFmpeg's own allocation."""
    packet = av.Packet(len(data))
    packet.update(data)
    return packet
