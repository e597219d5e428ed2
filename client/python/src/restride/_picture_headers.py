"""What the header of a JPEG or PNG says, by exactly the rules of the server's lib/codecs."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from restride import _orientation
from restride._errors import Error, FailedPreconditionError, past_limit

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_REFUSED_FORMATS = {
    "WebP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb".{4}ftyp(?:.{4})*avi[fs]",
    "HEIC": rb".{4}ftyp(?:he[iv]|m[is]f1)",
}
_SIGNATURE_BYTES = 32

_MAX_JPEG_STEPS = 1 << 18
_START_OF_SCAN, _END_OF_IMAGE, _APP1 = 0xDA, 0xD9, 0xE1
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"

_MAX_PNG_CHUNKS = 1 << 20
_PNG_TAIL_BYTES = 64 << 10
_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}


class Header(NamedTuple):
    height: int  # as stored
    width: int
    channels: int
    is_16_bit: bool
    orientation: int  # EXIF's, from 1 to 8
    outline: bytes  # a file of a few bytes with the same header, and no pixels


def read(data: bytes) -> Header:
    if data.startswith(b"\xff\xd8\xff"):
        return _read_jpeg(data)
    if data.startswith(_PNG_SIGNATURE):
        return _read_png(data)
    for name, signature in _REFUSED_FORMATS.items():
        if re.match(signature, data[:_SIGNATURE_BYTES], re.DOTALL):
            raise _unreadable(f"{name} pictures are not supported; convert this one to JPEG or PNG")
    start = f"starts with {data[:16]!r}" if data else "is empty"
    raise _unreadable(f"this is neither a JPEG nor a PNG; it {start}")


def _read_jpeg(data: bytes) -> Header:
    frame, size, exif, xmp = b"", (0, 0, 0), bytearray(), b""
    end = 2
    for _ in range(_MAX_JPEG_STEPS):
        start = end
        lead, marker, length = struct.unpack(">BBH", _at("JPEG", data, start, 4))
        if lead != 0xFF or marker in (0, 1, 0xFF) or 0xD0 <= marker <= 0xD7:
            end += 1  # stray bytes, padding, and markers that stand alone
            continue
        if marker == _END_OF_IMAGE:
            raise _damaged("JPEG", "it ends before its first scan")
        end += 2 + max(length, 2)
        body = _at("JPEG", data, start + 4, end - start - 4)
        if marker == _APP1 and body.startswith(_JPEG_XMP):
            xmp = body
        elif marker == _APP1 and body.startswith(_orientation.EXIF):
            exif += body.removeprefix(_orientation.EXIF)[: _orientation.MAX_BYTES - len(exif)]
        elif marker in _FRAME_MARKERS:
            if frame:
                raise _damaged("JPEG", "it has two frame headers")
            frame, size = data[start:end], _frame_size(marker, body)
        elif marker == _START_OF_SCAN:
            if not frame:
                raise _damaged("JPEG", "it has no frame header")
            orientation = _orientation.find(bytes(exif), xmp)
            tags = _orientation.EXIF + _orientation.as_exif(orientation)
            outline = b"\xff\xd8" + struct.pack(">BBH", 0xFF, _APP1, 2 + len(tags)) + tags
            return Header(*size, False, orientation, outline + frame + data[start:end])
    raise past_limit(
        f"decode: the JPEG's header has more than {_MAX_JPEG_STEPS} segments or stray bytes"
    )


def _frame_size(marker: int, body: bytes) -> tuple[int, int, int]:
    if len(body) < 6 or len(body) != 6 + 3 * body[5]:
        raise _damaged("JPEG", "its frame header has the wrong length")
    depth, height, width, channels = struct.unpack_from(">BHHB", body)
    for is_refused, kind in [
        (marker & 3 == 3, "lossless"),
        (marker & 4, "hierarchical"),
        (depth != 8, f"{depth}-bit"),
        (channels not in (1, 3, 4), f"{channels}-channel"),
    ]:
        if is_refused:
            raise _unreadable(f"{kind} JPEG is not supported; convert this one to PNG")
    if not (height and width):
        raise _damaged("JPEG", "its width or height is 0")
    if not all(1 <= both >> 4 <= 4 and 1 <= both & 15 <= 4 for both in body[7::3]):
        raise _damaged("JPEG", "a sampling factor is not from 1 to 4")
    return height, width, channels


def _read_png(data: bytes) -> Header:
    first = _at("PNG", data, len(_PNG_SIGNATURE), 21)
    length, kind, width, height, depth, color_type = struct.unpack_from(">I4sIIBB", first)
    if (length, kind) != (13, b"IHDR"):
        raise _damaged("PNG", "it does not start with an IHDR chunk")
    if not (0 < width < 1 << 31 and 0 < height < 1 << 31):
        raise _damaged("PNG", "its width or height is out of range")
    if color_type not in _PNG_CHANNELS:
        raise _damaged("PNG", "its colour type is unknown")

    orientation = _orientation.find_in_png(_png_chunks(data))
    chunks = [first[4:], b"eXIf" + _orientation.as_exif(orientation), b"IDAT", b"IEND"]
    outline = _PNG_SIGNATURE + b"".join(map(_png_chunk, chunks))
    return Header(height, width, _PNG_CHANNELS[color_type], depth == 16, orientation, outline)


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """The kind and the body of each, as far as they may hold an orientation."""
    offset, has_pixels = len(_PNG_SIGNATURE), False
    for _ in range(_MAX_PNG_CHUNKS):
        if has_pixels and offset + 8 > len(data):
            return
        length, kind = struct.unpack(">I4s", _at("PNG", data, offset, 8))
        if has_pixels and not kind.isalpha():
            return
        offset += 8
        if offset + length > len(data):
            raise _unreadable("the PNG is truncated")
        if kind == b"IEND":
            if not has_pixels:
                raise _damaged("PNG", "it has no IDAT chunk")
            return
        if kind == b"IDAT" and not has_pixels:
            has_pixels = True
            if not _may_end_in_metadata(data, offset):
                return
        yield kind, memoryview(data)[offset : offset + length]
        offset += length + 4
    raise past_limit(f"decode: the PNG has more than {_MAX_PNG_CHUNKS} chunks")


def _may_end_in_metadata(data: bytes, pixels_offset: int) -> bool:
    tail = data[max(pixels_offset, len(data) - _PNG_TAIL_BYTES) :]
    shows_all_after_pixels = tail.endswith(b"IEND\xae\x42\x60\x82") and b"IDAT" in tail
    return not shows_all_after_pixels or _orientation.may_start_in(tail)


def _png_chunk(kind_and_body: bytes) -> bytes:
    length, checksum = len(kind_and_body) - 4, zlib.crc32(kind_and_body)
    return length.to_bytes(4, "big") + kind_and_body + checksum.to_bytes(4, "big")


def _at(format: str, data: bytes, offset: int, count: int) -> bytes:
    if offset + count > len(data):
        raise _unreadable(f"the {format} is truncated")
    return data[offset : offset + count]


def _damaged(format: str, cause: str) -> Error:
    return _unreadable(f"the {format} is damaged: {cause}")


def _unreadable(cause: str) -> Error:
    return FailedPreconditionError(f"decode: {cause}", "FILE_UNREADABLE")
