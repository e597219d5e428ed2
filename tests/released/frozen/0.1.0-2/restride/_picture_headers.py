"""What the header of a JPEG or PNG says, by exactly the rules of the server's lib/codecs."""

import re
import struct
import zlib
from typing import NamedTuple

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
_PNG_METADATA_BYTES = 64 << 10  # of a chunk, and of the file's end, that are searched
_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_PNG_XMP = b"XML:com.adobe.xmp\0"

_EXIF = b"Exif\0\0"
_ORIENTATION_TAG, _SHORT, _LONG = 0x112, 3, 4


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
    frame, size, exif, xmp = b"", (0, 0, 0), b"", b""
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
        elif marker == _APP1 and body.startswith(_EXIF):
            exif = exif or body
        elif marker in _FRAME_MARKERS:
            if frame:
                raise _damaged("JPEG", "it has two frame headers")
            frame, size = data[start:end], _frame_size(marker, body)
        elif marker == _START_OF_SCAN:
            if not frame:
                raise _damaged("JPEG", "it has no frame header")
            orientation = _orientation(exif, xmp)
            tags = _EXIF + _exif_of(orientation)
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
    offset = len(_PNG_SIGNATURE)
    first = _at("PNG", data, offset, 21)
    length, kind, width, height, depth, color_type = struct.unpack_from(">I4sIIBB", first)
    if (length, kind) != (13, b"IHDR"):
        raise _damaged("PNG", "it does not start with an IHDR chunk")
    if not (0 < width < 1 << 31 and 0 < height < 1 << 31):
        raise _damaged("PNG", "its width or height is out of range")
    if color_type not in _PNG_CHANNELS:
        raise _damaged("PNG", "its colour type is unknown")

    exif, xmp, has_pixels = b"", b"", False
    for _ in range(_MAX_PNG_CHUNKS):
        length, kind = struct.unpack_from(">I4s", _at("PNG", data, offset, 12))
        if kind == b"IEND":
            break
        if kind == b"IDAT" and not has_pixels:
            has_pixels = True
            if not _may_end_in_metadata(data, offset + 8):
                break
        elif kind in (b"eXIf", b"iTXt"):
            body = _at("PNG", data, offset + 8, min(length, _PNG_METADATA_BYTES))
            if kind == b"eXIf":
                exif = body
            elif body.startswith(_PNG_XMP):
                xmp = body
        offset += 12 + length
    else:
        raise past_limit(f"decode: the PNG has more than {_MAX_PNG_CHUNKS} chunks")
    if not has_pixels:
        raise _damaged("PNG", "it has no IDAT chunk")
    orientation = _orientation(exif, xmp)
    chunks = [first[4:], b"eXIf" + _exif_of(orientation), b"IDAT", b"IEND"]
    outline = _PNG_SIGNATURE + b"".join(map(_png_chunk, chunks))
    return Header(height, width, _PNG_CHANNELS[color_type], depth == 16, orientation, outline)


def _may_end_in_metadata(data: bytes, pixels_offset: int) -> bool:
    tail = data[max(pixels_offset, len(data) - _PNG_METADATA_BYTES) :]
    return not tail.endswith(b"IEND\xae\x42\x60\x82") or b"eXIf" in tail or _PNG_XMP in tail


def _png_chunk(kind_and_body: bytes) -> bytes:
    length, checksum = len(kind_and_body) - 4, zlib.crc32(kind_and_body)
    return length.to_bytes(4, "big") + kind_and_body + checksum.to_bytes(4, "big")


def _orientation(exif: bytes, xmp: bytes) -> int:
    value = _exif_orientation(exif)
    if value is None:
        found = re.search(rb'tiff:Orientation(?:="|>)([0-9])', xmp)
        value = int(found[1]) if found else 1
    return value if 1 <= value <= 8 else 1


def _exif_orientation(exif: bytes) -> int | None:
    start = 0
    while exif.startswith(_EXIF, start):
        start += len(_EXIF)
    exif = exif[start:]
    order = {b"II": "<", b"MM": ">"}.get(exif[:2])
    if order is None or len(exif) < 8:
        return None
    first = struct.unpack_from(order + "I", exif, 4)[0] + 2
    if first > len(exif):
        return None
    count = min(struct.unpack_from(order + "H", exif, first - 2)[0], (len(exif) - first) // 12)
    orientation = None
    entries = struct.iter_unpack(order + "HHI4s", exif[first : first + 12 * count])
    for tag, kind, items, value in entries:
        if tag == _ORIENTATION_TAG and items:
            code = {_SHORT: "H", _LONG: "I"}.get(kind)
            orientation = struct.unpack_from(order + code, value)[0] if code else 1
    return orientation


def _exif_of(orientation: int) -> bytes:
    return struct.pack(">2sHIHHHIH6x", b"MM", 42, 8, 1, _ORIENTATION_TAG, _SHORT, 1, orientation)


def _at(format: str, data: bytes, offset: int, count: int) -> bytes:
    if offset + count > len(data):
        raise _unreadable(f"the {format} is truncated")
    return data[offset : offset + count]


def _damaged(format: str, cause: str) -> Error:
    return _unreadable(f"the {format} is damaged: {cause}")


def _unreadable(cause: str) -> Error:
    return FailedPreconditionError(f"decode: {cause}", "FILE_UNREADABLE")
