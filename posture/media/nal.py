"""The little of the H.264 and HEVC bitstreams that splicing and finding lost packets need."""

from collections.abc import Iterator
from dataclasses import dataclass

START_CODE = b"\0\0\1"
_H264_SLICE, _H264_IDR, _H264_SEI, _H264_SPS, _H264_PPS, _H264_DELIMITER = 1, 5, 6, 7, 8, 9
_HEVC_BLA, _HEVC_CRA, _HEVC_DELIMITER, _HEVC_SEI = 18, 21, 35, 39
_HEVC_PARAMETER_SETS = (32, 33, 34)
_SEI_USER_DATA = 5
_SEI_HDR = (b"\x89", b"\x90", b"\x93", b"\x94")
DOLBY_VISION_HEADER = b"\x7c\x01"


class _Bits:
    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        """Raises ValueError past the end."""
        self._left -= count
        taken = self._value >> self._left
        self._value -= taken << self._left
        return taken

    def golomb(self) -> int:
        return self.take(2 * (self._left - self._value.bit_length()) + 1) - 1


@dataclass(frozen=True)
class Framing:
    """How one stream packs its NAL units: after start codes, or after their lengths."""

    codec: str
    extradata: bytes

    @property
    def length_size(self) -> int:
        """Bytes in each length, or 0 for start codes."""
        if self.extradata[:1] != b"\1":
            return 0
        return (self.extradata[4 if self.codec == "h264" else 21] & 3) + 1

    def split(self, data: bytes) -> list[bytes]:
        if self.length_size:
            return list(_counted(data, 0, self.length_size, len(data)))
        return split_at_start_codes(data)

    def join(self, units: list[bytes]) -> bytes:
        size = self.length_size
        return b"".join(
            (len(unit).to_bytes(size) if size else b"\0" + START_CODE) + unit for unit in units
        )

    def kind(self, unit: bytes) -> int:
        return unit[0] & 31 if self.codec == "h264" else unit[0] >> 1 & 63

    def parameter_sets(self) -> list[bytes]:
        """Those in the stream's header."""
        data = self.extradata
        if not self.length_size:
            return split_at_start_codes(data)
        if self.codec == "h264":
            sequence, picture, _ = _read_avcc(data)
            return sequence + picture
        units, at = [], 23
        for _ in range(data[22]):
            group = list(_counted(data, at + 3, 2, int.from_bytes(data[at + 1 : at + 3])))
            at += 3 + sum(2 + len(unit) for unit in group)
            units += group
        return units

    @property
    def is_lossless_h264(self) -> bool:
        return self.codec == "h264" and ReferenceCounter(self).is_lossless

    def free_h264_id(self) -> int:
        """A parameter set number that the header does not use."""
        starts = {_H264_SPS: 4, _H264_PPS: 1}
        used = {
            _Bits(unit[starts[self.kind(unit)] :][:8]).golomb()
            for unit in self.parameter_sets()
            if self.kind(unit) in starts
        }
        return max(set(range(32)) - used, default=31)

    def extended_h264_header(self, units: list[bytes]) -> bytes:
        """The header with further parameter sets, for players that read no others."""
        sequence = [unit for unit in units if self.kind(unit) == _H264_SPS]
        picture = [unit for unit in units if self.kind(unit) == _H264_PPS]
        if not self.length_size:
            return self.extradata + self.join(sequence + picture)
        old_sequence, old_picture, tail = _read_avcc(self.extradata)
        head = bytearray(self.extradata[:5])
        if sequence[0][1] > head[1]:  # a higher profile
            head[1:3] = sequence[0][1:3]
        head[3] = max(head[3], sequence[0][3])
        for mark, group in ((0xE0, old_sequence + sequence), (0, old_picture + picture)):
            head += bytes([mark | len(group)]) + b"".join(len(u).to_bytes(2) + u for u in group)
        return bytes(head) + tail

    def is_entry(self, data: bytes) -> bool:
        """Whether a keyframe's packet can follow pictures from another encoder."""
        return self.codec == "hevc" or any(self.kind(u) == _H264_IDR for u in self.split(data))

    def with_parameter_sets(self, data: bytes, *, after_splice: bool) -> bytes:
        """An HEVC keyframe that brings back its stream's own parameter sets.

        After a splice an open GOP's keyframe is marked as a broken link, so that a decoder
        forgets the pictures before it.
        """
        units = self.split(data)
        if after_splice:
            link = bytes([_HEVC_BLA << 1])
            units = [link + u[1:] if self.kind(u) == _HEVC_CRA else u for u in units]
        if not set(_HEVC_PARAMETER_SETS) <= {self.kind(unit) for unit in units}:
            at = int(self.kind(units[0]) == _HEVC_DELIMITER)
            units[at:at] = [
                u for u in self.parameter_sets() if self.kind(u) in _HEVC_PARAMETER_SETS
            ]
        return self.join(units)

    def hdr_units(self, keyframe: bytes) -> list[bytes]:
        """The messages on mastering display, light level and transfer, which last for one GOP."""
        kind, at = (_H264_SEI, 1) if self.codec == "h264" else (_HEVC_SEI, 2)
        units = self.split(keyframe)
        return [u for u in units if self.kind(u) == kind and u[at : at + 1] in _SEI_HDR]

    def with_extras(self, units: list[bytes], before: list[bytes], after: list[bytes]) -> bytes:
        """A packet with further units around its slices."""
        is_slice = [self.kind(unit) < (_H264_SEI if self.codec == "h264" else 32) for unit in units]
        at = is_slice.index(True)
        return self.join(units[:at] + before + units[at:] + after)

    def adopt(self, encoded: bytes) -> list[bytes]:
        """The units of an encoder's packet, less x264's signature.

        FFmpeg decodes the rest of a stream by the quirks of the last x264 version it saw named.
        """
        return [
            unit
            for unit in split_at_start_codes(encoded)
            if self.codec != "h264" or (self.kind(unit), unit[1]) != (_H264_SEI, _SEI_USER_DATA)
        ]


class ReferenceCounter:
    """Notices a lost H.264 reference picture, which decoders conceal without a word.

    Each slice carries `frame_num`, which rises by one after every reference picture.
    """

    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._widths: dict[int, int] = {}  # bits of frame_num by sequence parameter set
        self._sequences: dict[int, int] = {}  # sequence parameter set by picture parameter set
        self._previous: int | None = None
        self.is_reference, self.is_lossless = True, False
        self._read(framing.parameter_sets())

    def follows_loss(self, packet: bytes) -> bool:
        """Feed packets in decoding order."""
        return self._read(self._framing.split(packet))

    def _read(self, units: list[bytes]) -> bool:
        try:
            for unit in units:
                kind = unit[0] & 31
                if kind == _H264_SPS:
                    self._read_sequence(_Bits(unit[1:]))
                elif kind == _H264_PPS:
                    bits = _Bits(unit[1:9])
                    number = bits.golomb()
                    self._sequences[number] = bits.golomb()
                elif kind in (_H264_SLICE, _H264_IDR):
                    return self._read_slice(unit)
        except (ValueError, KeyError, IndexError):  # garbled, which the decoder reports itself
            self._previous = None
        return False

    def _read_slice(self, unit: bytes) -> bool:
        bits = _Bits(unit[1:13])
        bits.golomb(), bits.golomb()  # first macroblock, slice type
        width = self._widths[self._sequences[bits.golomb()]]
        number = bits.take(width)
        previous = None if unit[0] & 31 == _H264_IDR else self._previous
        lost = previous is not None and (number - previous) % (1 << width) > 1
        self.is_reference = unit[0] >> 5 > 0
        if self.is_reference or lost:
            self._previous = number if self.is_reference else number - 1
        return lost

    def _read_sequence(self, bits: _Bits) -> None:
        profile = bits.take(24) >> 16
        number = bits.golomb()
        if profile not in (66, 77, 88):
            full_chroma = bits.golomb() == 3
            bits.take(full_chroma), bits.golomb(), bits.golomb()  # planes apart, bit depths
            self.is_lossless = bool(bits.take(1))
            for matrix in range((12 if full_chroma else 8) if bits.take(1) else 0):
                scale = 8
                for _ in range((16 if matrix < 6 else 64) if bits.take(1) else 0):
                    code = bits.golomb()
                    scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
                    if scale == 0:
                        break
        self._widths[number] = bits.golomb() + 4


def split_at_start_codes(data: bytes) -> list[bytes]:
    return [unit for part in data.split(START_CODE)[1:] if (unit := part.rstrip(b"\0"))]


def _counted(data: bytes, at: int, length_size: int, most: int) -> Iterator[bytes]:
    """Up to `most` units from byte `at` on, each after its length."""
    for _ in range(most):
        start = at + length_size
        at = start + int.from_bytes(data[at:start])
        if not start < min(at, len(data)):
            return
        yield data[start:at]


def _read_avcc(data: bytes) -> tuple[list[bytes], list[bytes], bytes]:
    """The sequence and picture parameter sets of an avcC record, and what follows them."""
    sequence = list(_counted(data, 6, 2, data[5] & 31))
    at = 6 + sum(2 + len(unit) for unit in sequence)
    picture = list(_counted(data, at + 1, 2, data[at]))
    return sequence, picture, data[at + 1 + sum(2 + len(unit) for unit in picture) :]
