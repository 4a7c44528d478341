"""Write an edit as a video file or a folder of images."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain, count
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from posture.errors import InputError
from posture.media import colour
from posture.media.destination import Destination
from posture.media.edit import Edit
from posture.media.encode import fresh_encoding, nominal_rate, whole_encoding
from posture.media.folder import CODECS, ImageFolder
from posture.media.index import demuxed, open_video
from posture.media.splice import Splice, SpliceError
from posture.media.tracks import Track, add_track, codec_name, copy_description, holds
from posture.media.video import VideoFile

Advance = Callable[[int], object]  # told how many frames have been written
_QUICKTIME = ("mp4", "mov")
_REPORT_EVERY = 64


def write_video(
    path: str | os.PathLike[str], frames: Iterable[np.ndarray], rate: float | Fraction
) -> None:
    """Encode RGB frames at high quality, in the format that the name's suffix stands for."""
    destination = Destination(Path(path))
    pictures = map(colour.from_rgb, frames)
    first = next(pictures, None)
    if first is None:
        raise InputError(f"there are no frames to write to {path}")
    encoding = fresh_encoding(destination.container, first)
    unit = 1 / Fraction(rate).limit_denominator(1001)
    with destination.writing() as draft, _create(draft, destination.container, {}) as output:
        stream = cast(VideoStream, output.add_stream(encoding.name, 1 / unit, time_base=unit))
        encoding.configure(stream.codec_context, first)
        for packet in encoding.packets(
            stream.codec_context, chain([first], pictures), count(), unit
        ):
            packet.stream, packet.duration = stream, 1
            output.mux_one(packet)


def write_edit(
    edit: Edit,
    destination: Destination,
    *,
    lossless: bool = False,
    only_new: bool = False,
    advance: Advance = lambda frames: None,
) -> list[str]:
    """Write the edit, changing as little as the format allows. Returns notes for the user."""
    with destination.writing() as draft:
        if destination.is_folder:
            return _write_images(edit, draft, advance, only_new=only_new)
        reason = None
        if isinstance(edit.clip, VideoFile):
            try:
                return _Writer(edit, draft, destination.container, advance).splice(lossless)
            except SpliceError as error:
                reason = error
        return _Writer(edit, draft, destination.container, advance).encode(lossless, reason)


class _Writer:
    """One attempt at a video file, with the other tracks copied as the source is read."""

    def __init__(self, edit: Edit, path: Path, container: str, advance: Advance) -> None:
        self._edit, self._path, self._container, self._advance = edit, path, container, advance
        self._notes: list[str] = []
        self._tracks: dict[int, Track] = {}

    def splice(self, lossless: bool) -> list[str]:
        video = cast(VideoFile, self._edit.clip)
        source, template = open_video(video.path)
        with source:
            if not holds(self._container, template):
                raise SpliceError(f"this container cannot hold {video.codec} video")
            ordered = video.reorder_depth == 0 or "avi" not in (self._container, source.format.name)
            if not ordered or (self._container == "gif" and self._edit.patches):
                raise SpliceError(f"{video.codec} video cannot be spliced in this container")
            can_hide = self._container in _QUICKTIME
            plan = Splice(self._edit, video, can_hide=can_hide, lossless=lossless)
            with self._create(source) as output:

                def add_video() -> VideoStream:
                    stream = output.add_stream_from_template(template, opaque=True)
                    stream.codec_context.extradata = plan.extradata or None
                    stream.codec_context.framerate = nominal_rate(video)
                    if video.pixel_shape:
                        stream.codec_context.sample_aspect_ratio = video.pixel_shape
                    self._keep_tag(stream)
                    return stream

                stream = self._add_streams(source, template, output, add_video)
                self._copy_and_splice(plan, source, template, output, stream)
        encoded = sum(len(segment.frames) for segment in plan.segments)
        self._notes.append(f"{encoded} frames encoded, {len(self._edit.kept) - encoded} copied")
        if lossless and video.codec == "h264" and encoded:
            self._notes.append("lossless H.264 plays in FFmpeg and VLC, but not in every player")
        return self._notes

    def encode(self, lossless: bool, reason: SpliceError | None) -> list[str]:
        edit, clip = self._edit, self._edit.clip
        with ExitStack() as stack:
            source = template = None
            if isinstance(clip, VideoFile):
                source, template = open_video(clip.path)
                stack.enter_context(source)
            output = stack.enter_context(self._create(source))
            accepted = output.supported_codecs
            encoding = whole_encoding(clip, self._container, accepted, lossless=lossless)
            turned = self._container not in (*_QUICKTIME, "matroska", "webm")
            upright = _upright(edit) if turned and clip.orientation.matrix else None

            def add_video() -> VideoStream:
                stream = cast(VideoStream, output.add_stream(encoding.name, nominal_rate(clip)))
                encoding.configure_for(stream.codec_context, clip)
                if upright:
                    stream.width, stream.height = clip.size
                else:
                    stream.set_display_matrix(clip.orientation.matrix)
                if self._container in ("avi", "vob"):
                    stream.codec_context.time_base = 1 / nominal_rate(clip)
                stream.time_base = stream.codec_context.time_base
                self._keep_tag(stream)
                return stream

            stream = self._add_streams(source, template, output, add_video)
            output.start_encoding()
            pictures = upright or edit.pictures(range(len(edit.kept)))
            packets = encoding.packets(
                stream.codec_context, pictures, edit.times.tolist(), clip.time_base
            )
            self._interleave(packets, source, output, stream)
            codec = codec_name(stream)
        quality = "losslessly" if lossless or codec == "ffv1" else "at high quality"
        because = f", because {reason}" if reason else ""
        return [*self._notes, f"encoded the whole video as {codec} {quality}{because}"]

    def _copy_and_splice(
        self,
        plan: Splice,
        source: InputContainer,
        template: VideoStream,
        output: OutputContainer,
        stream: VideoStream,
    ) -> None:
        starts = {segment.packets.start: segment for segment in plan.segments}
        copied, times, durations = (
            plan.copied.tolist(),
            plan.times.tolist(),
            plan.durations.tolist(),
        )
        decode_times, video_index, tracks = plan.decode_times, template.index, self._tracks
        fresh: Iterator[av.Packet] = iter(())
        number = written = 0

        def put(packet: av.Packet) -> None:
            nonlocal written
            packet.stream, packet.dts = stream, decode_times[written]
            output.mux_one(packet)
            written += 1
            if written % _REPORT_EVERY == 0:
                self._advance(written)

        for packet in demuxed(source):
            if packet.stream_index != video_index:
                if track := tracks.get(packet.stream_index):
                    track.write(packet, output)
                continue
            if number in starts:
                fresh = plan.encoded(starts.pop(number))
            if number < len(copied) and copied[number]:
                for new in fresh:
                    put(new)
                if plan.restates and packet.is_keyframe:
                    packet = plan.restated(number, packet)
                packet.pts, packet.duration = times[number], durations[number]
                put(packet)
            elif (next_new := next(fresh, None)) is not None:  # in step with the other tracks
                put(next_new)
            number += 1
        for new in chain(fresh, *map(plan.encoded, starts.values())):
            put(new)
        for track in tracks.values():
            track.close(output)

    def _interleave(
        self,
        packets: Iterator[av.Packet],
        source: InputContainer | None,
        output: OutputContainer,
        stream: VideoStream,
    ) -> None:
        """Write the video's packets, each after the other tracks' packets up to its time."""
        edit = self._edit
        others = (p for p in (demuxed(source) if source else ()) if p.stream_index in self._tracks)
        other = next(others, None)
        last = getattr(getattr(edit.clip, "index", None), "last_duration", 0) or edit.clip.step
        durations = np.diff(edit.times, append=edit.times[-1] + round(last))
        for written, packet in enumerate(packets, 1):
            now = (packet.pts or 0) * packet.time_base
            while other is not None and (other.dts or 0) * other.time_base <= now:
                self._tracks[other.stream_index].write(other, output)
                other = next(others, None)
            frame = min(
                np.searchsorted(edit.times, round(now / edit.clip.time_base)), len(durations) - 1
            )
            packet.duration = round(int(durations[frame]) * edit.clip.time_base / packet.time_base)
            packet.stream = stream
            output.mux_one(packet)
            self._advance(written)
        for other in chain([other] if other else [], others):
            self._tracks[other.stream_index].write(other, output)
        for track in self._tracks.values():
            track.close(output)

    def _create(self, source: InputContainer | None) -> OutputContainer:
        options = {}
        if self._container == "mpegts":
            options["mpegts_copyts"] = "1"
            if self._edit.clip.path.suffix.lower() in (".mts", ".m2ts"):
                options["mpegts_m2ts_mode"] = "1"
        if self._container in _QUICKTIME:
            # The default of 1000 would round the tracks' offsets.
            scale = str(self._edit.clip.time_base.denominator)
            options = {"movie_timescale": scale, "video_track_timescale": scale, "strict": "-1"}
            if source is None or int(scale) < 600:
                options = {}
            flags = "+use_metadata_tags" * any(
                "." in key for key in (source.metadata if source else ())
            )
            if source is not None:
                with self._edit.clip.path.open("rb") as file:
                    flags += "+faststart" * (b"moov" in file.read(256))
            if flags:
                options["movflags"] = flags
        return _create(self._path, self._container, options)

    def _add_streams(
        self,
        source: InputContainer | None,
        template: VideoStream | None,
        output: OutputContainer,
        add_video: Callable[[], VideoStream],
    ) -> VideoStream:
        """All the streams, in the source's order. Returns the video's."""
        if source is None or template is None:
            return add_video()
        video = cast(VideoFile, self._edit.clip)
        pauses = [(at * video.time_base, n * video.time_base) for at, n in self._edit.pauses]
        restarts = [offset * video.time_base for offset in video.index.restarts]
        copy_description(source, output, pauses)
        for stream in source.streams:
            # The muxer makes the tracks for chapters and time code anew.
            remade = (
                stream.type == "data"
                and self._container in _QUICKTIME
                and (
                    "timecode" in stream.metadata
                    or (stream.name == "bin_data" and source.chapters())
                )
            )
            if stream is template:
                added = add_video()
                added.metadata.update(template.metadata)
                added.disposition = template.disposition
            elif not remade and (track := add_track(stream, output, pauses, restarts, self._notes)):
                self._tracks[stream.index] = track
        return added

    def _keep_tag(self, stream: VideoStream) -> None:
        """Apple's players take HEVC only as hvc1, and editors know ProRes by its tag."""
        clip = self._edit.clip
        if not isinstance(clip, VideoFile) or codec_name(stream) != clip.codec:
            return
        same = self._container == clip.container_format == "avi" or (
            self._container in _QUICKTIME and clip.container_format.startswith("mov")
            and clip.codec in ("hevc", "prores", "dnxhd", "rawvideo", "dvvideo")
        )  # fmt: skip
        if same and len(clip.tag) == 4 and clip.tag.isprintable():
            stream.codec_context.codec_tag = clip.tag


def _create(path: Path, container: str, options: dict[str, str]) -> OutputContainer:
    return av.open(f"file:{path}", "w", container, container_options=options)


def _upright(edit: Edit) -> Iterator[av.VideoFrame]:
    for picture in edit.pictures(range(len(edit.kept))):
        yield colour.from_rgb(edit.clip.orientation.upright(colour.to_rgb(picture)))


def _write_images(edit: Edit, folder: Path, advance: Advance, *, only_new: bool) -> list[str]:
    """A folder's untouched images are copied under their names; a video's frames become PNG."""
    clip = edit.clip
    digits = max(6, len(str(len(edit.kept))))
    names = [f"{frame:0{digits}}.png" for frame in range(len(edit.kept))]
    if isinstance(clip, ImageFolder):
        for frame, (kept, time) in enumerate(zip(edit.kept.tolist(), edit.times.tolist())):
            at = min(int(np.searchsorted(clip.times, time)), len(clip) - 1)
            own = clip.files[at].name if clip.times[at] == time and not edit.pauses else None
            names[frame] = own or clip.name(time) or f"{frame:0{digits}}{clip.files[0].suffix}"
            if kept >= 0 and not only_new:
                shutil.copyfile(clip.files[kept], folder / names[frame])
    everything = not (only_new or isinstance(clip, ImageFolder))
    for frames in [range(len(names))] if everything else [patch.frames for patch in edit.patches]:
        for frame, picture in zip(frames, edit.pictures(frames), strict=True):
            if clip.orientation.matrix or not isinstance(clip, ImageFolder):
                picture = colour.from_rgb(clip.orientation.upright(colour.to_rgb(picture)))
            (folder / names[frame]).write_bytes(_image_data(picture, Path(names[frame]).suffix))
            advance(frame + 1)
    return []


def _image_data(picture: av.VideoFrame, suffix: str) -> bytes:
    name = CODECS[suffix.lower()].replace("webp", "libwebp")
    encoder = cast(VideoCodecContext, av.CodecContext.create(name, "w"))
    formats = [format.name for format in encoder.codec.video_formats or ()]
    deep = ["rgb48be", "rgb48le"] * (colour.bit_depth(picture) > 8)
    wanted = [picture.format.name, *deep, "rgb24", "bgr24", "bgra", "yuvj444p", *formats]
    encoder.width, encoder.height = picture.width, picture.height
    encoder.pix_fmt = next(format for format in wanted if format in formats)
    encoder.time_base = Fraction(1)
    encoder.options = {
        "png": {"compression_level": "2", "pred": "up"},
        "mjpeg": {"qmin": "1", "qmax": "1"},
        "libwebp": {"lossless": "1"},
    }.get(name, {})
    picture.pts, picture.time_base = 0, encoder.time_base
    return b"".join(map(bytes, encoder.encode(picture) + encoder.encode(None)))
