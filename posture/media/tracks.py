"""Carry a file's sound, subtitles, chapters and tags over to its repair."""

import io
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np
from av.audio.codeccontext import AudioCodecContext
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.stream import Stream

# The transport stream muxer accepts anything, but writes the rest as data that nothing plays.
_TRANSPORT_CODECS = (
    "aac", "aac_latm", "mp2", "mp3", "ac3", "eac3", "dts", "truehd", "opus", "pcm_bluray",
    "dvb_subtitle", "dvb_teletext", "hdmv_pgs_subtitle", "h264", "hevc", "mpeg2video", "klv",
    "timed_id3",
)  # fmt: skip
_SOUND_ENCODERS = {"webm": "libopus", "avi": "ac3", "mpeg": "mp2", "vob": "ac3"}
# These packets decode whichever encoder's header the stream has.
_SILENCE_ENCODERS = {"opus": "libopus", "mp3": "libmp3lame"} | {
    name: name for name in ("aac", "ac3", "eac3", "mp2", "flac")
}

Pauses = list[tuple[Fraction, Fraction]]  # start and length, in seconds


class Track:
    """Copies one stream's packets, later by the length of each pause before them."""

    def __init__(
        self, source: Stream, target: Stream, pauses: Pauses, restarts: list[Fraction]
    ) -> None:
        self.source, self.target = source, target
        target.metadata.update(source.metadata)
        target.disposition = source.disposition
        self._unit = source.time_base or Fraction(1)
        self._pauses = [(start / self._unit, length / self._unit) for start, length in pauses]
        self._restarts = [round(offset / self._unit) for offset in restarts]
        self._owed = Fraction(0)
        self._delay = self._offset = 0
        self._last: int | None = None
        self._restart_gap = round(Fraction(1, 2) / self._unit)

    def write(self, packet: av.Packet, output: OutputContainer) -> None:
        time = packet.dts
        if time is not None and packet.pts is not None:
            if (
                self._restarts
                and self._last is not None
                and time + self._offset < self._last - self._restart_gap
            ):
                self._offset = self._restarts.pop(0)
            time += self._offset
            if self._last is not None and time <= self._last and self.source.type == "audio":
                if self._offset:  # the sound of joined recordings overlaps
                    return
                time = self._last + 1
            self._last = time
            if self._pauses:
                self._pause(packet, time, output)
            if shift := time + self._delay - packet.dts:  # type: ignore[operator]
                packet.pts, packet.dts = packet.pts + shift, time + self._delay
        self._mux(packet, output)

    def close(self, output: OutputContainer) -> None:
        """Write what is still held back."""

    def _mux(self, packet: av.Packet, output: OutputContainer) -> None:
        packet.stream = self.target
        output.mux_one(packet)

    def _pause(self, packet: av.Packet, time: int, output: OutputContainer) -> None:
        duration = packet.duration or 0
        is_sound = self.source.type == "audio"
        while self._pauses and time + is_sound * duration / 2 >= self._pauses[0][0]:
            self._owed += self._pauses.pop(0)[1]
            # Many players ignore a hole in the sound's timestamps, so it is filled if it can be.
            silence = _silence(cast(AudioStream, self.source), self._owed) if is_sound else None
            if silence is None:
                self._delay, self._owed = (
                    self._delay + round(self._owed),
                    self._owed - round(self._owed),
                )
                continue
            filled = Fraction(0)
            for filler, length in silence:
                filler.time_base, filler.duration = self._unit, round(length)
                filler.pts = filler.dts = time + self._delay + round(filled)
                self._mux(filler, output)
                filled += length
            self._delay, self._owed = self._delay + round(filled), self._owed - round(filled)
        if self.source.type == "subtitle":
            packet.duration = duration + round(
                sum(n for at, n in self._pauses if at < time + duration)
            )


class ConvertedSound(Track):
    """Re-encodes sound that the container cannot hold."""

    def _mux(self, packet: av.Packet, output: OutputContainer) -> None:
        source, target = cast(AudioStream, self.source), cast(AudioStream, self.target)
        try:
            frames = source.codec_context.decode(packet)
        except av.InvalidDataError:
            return
        for frame in frames:
            output.mux(target.encode(frame))

    def close(self, output: OutputContainer) -> None:
        output.mux(cast(AudioStream, self.target).encode(None))


class ConvertedSubtitles(Track):
    """Rewrites text subtitles in the container's own format, without their styling."""

    def _mux(self, packet: av.Packet, output: OutputContainer) -> None:
        data, codec = bytes(packet), codec_name(self.source)
        if codec == "mov_text":
            data = data[2 : 2 + int.from_bytes(data[:2])]
        elif codec in ("ass", "ssa"):
            data = _plain(data.split(b",", 8)[-1], rb"\{[^}]*\}").replace(b"\\N", b"\n")
        else:
            data = _plain(data, rb"</?(?:[biu]|font)\b[^>]*>")
        if data:
            counted = output.format.name in ("mp4", "mov", "ipod", "3gp")
            text = av.Packet(len(data).to_bytes(2) + data if counted else data)
            text.time_base, text.duration = packet.time_base, packet.duration
            text.pts = text.dts = packet.pts
            text.is_keyframe = True
            super()._mux(text, output)


def add_track(
    source: Stream,
    output: OutputContainer,
    pauses: Pauses,
    restarts: list[Fraction],
    notes: list[str],
) -> Track | None:
    """Add a copy of `source` to the output, or a conversion; `notes` are told of anything less."""
    container, codec = output.format.name, codec_name(source)
    label = f"{source.type} track {source.index} ({codec})"
    if holds(container, source):
        target = output.add_stream_from_template(source, opaque=True)
        return Track(source, target, pauses, restarts)
    if source.type == "audio" and source.codec_context is not None and container != "gif":
        name = _SOUND_ENCODERS.get(container, "aac")
        sound = cast(AudioStream, source)
        rates = av.Codec(name, "w").audio_rates or [sound.rate]
        layout = sound.layout.name if "channels" not in sound.layout.name else f"{sound.channels}c"
        target = output.add_stream(
            name, sound.rate if sound.rate in rates else 48000, layout=layout
        )
        target.codec_context.bit_rate = min(96_000 * sound.channels, 448_000)
        notes.append(f"{label} is converted to {name.removeprefix('lib')} to fit this container")
        return ConvertedSound(source, target, pauses, restarts)
    text = {"matroska": "subrip", "webm": "webvtt", "mp4": "mov_text", "mov": "mov_text"}
    if codec in ("subrip", "ass", "ssa", "mov_text", "webvtt") and container in text:
        target = output.add_mux_stream(text[container], time_base=source.time_base)
        notes.append(f"{label} is converted to {text[container]} to fit this container")
        return ConvertedSubtitles(source, target, pauses, restarts)
    notes.append(f"{label} is left out, since it cannot be written to this container")
    return None


def holds(container: str, stream: Stream) -> bool:
    """Whether a container takes the stream as it is. Only writing a header tells for sure."""
    if container == "mpegts" and codec_name(stream) not in _TRANSPORT_CODECS:
        return False
    if stream.type == "data" and codec_name(stream) == "unknown":
        return False
    try:
        with av.open(io.BytesIO(), "w", container) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            if stream.type == "attachment":
                return container == "matroska"
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def codec_name(stream: Stream) -> str:
    if stream.codec_context is None:
        return (stream.name if stream.type == "data" else None) or "unknown"
    return stream.codec_context.codec.canonical_name


def copy_description(source: InputContainer, output: OutputContainer, pauses: Pauses) -> None:
    """The file's tags and chapters."""
    brands = ("major_brand", "minor_version", "compatible_brands")
    output.metadata.update({k: v for k, v in source.metadata.items() if k not in brands})
    chapters: list[Any] = source.chapters()
    for chapter in chapters:
        unit = chapter["time_base"]
        for edge in ("start", "end"):
            earlier = (length for start, length in pauses if 0 < start <= chapter[edge] * unit)
            chapter[edge] += round(sum(earlier) / unit)
    output.set_chapters(chapters)


def _plain(text: bytes, markup: bytes) -> bytes:
    import re

    return re.sub(markup, b"", text)


def _silence(stream: AudioStream, length: Fraction) -> Iterator[tuple[av.Packet, Fraction]] | None:
    """Silent packets in the stream's codec and their lengths, as near to `length` as they get."""
    codec, unit = codec_name(stream), stream.time_base or Fraction(1)
    name = codec if codec.startswith("pcm_") else _SILENCE_ENCODERS.get(codec)
    if name is None or (stream.profile or "").startswith("HE-"):
        return None
    try:
        encoder = cast(AudioCodecContext, av.CodecContext.create(name, "w"))
        encoder.sample_rate, encoder.layout = stream.rate, stream.layout
        formats = encoder.codec.audio_formats or []
        encoder.format = next((f for f in formats if f.name == stream.format.name), formats[0])
        encoder.bit_rate = stream.bit_rate or 64_000 * stream.channels
        encoder.open()
    except (av.FFmpegError, ValueError):
        return None
    samples = round(length * unit * stream.rate)
    size = encoder.frame_size or max(1, samples)
    frame = av.AudioFrame(encoder.format.name, encoder.layout, size)
    frame.sample_rate = stream.rate
    for plane in frame.planes:
        plane.update(np.full(plane.buffer_size, 128 * ("u8" in frame.format.name), np.uint8).data)
    data = bytes([packet for _ in range(6) for packet in encoder.encode(frame)][-1])
    if codec == "aac" and not stream.codec_context.extradata:
        data = _adts_header(stream, len(data)) + data

    def packets() -> Iterator[tuple[av.Packet, Fraction]]:
        for _ in range(round(samples / size)):
            packet = av.Packet(len(data))
            packet.update(data)
            packet.is_keyframe = True
            yield packet, Fraction(size, stream.rate) / unit

    return packets()


def _adts_header(stream: AudioStream, size: int) -> bytes:
    """What precedes each AAC packet in a transport stream."""
    rate = (av.Codec("aac", "w").audio_rates or []).index(stream.rate)
    fields = 0xFFF1 << 40 | 1 << 38 | rate << 34 | min(stream.channels, 7) << 30
    return (fields | (size + 7) << 13 | 0x7FF << 2).to_bytes(7)
