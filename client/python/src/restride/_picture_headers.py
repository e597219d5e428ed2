"""What the header of a picture says, by exactly the rules of the server's lib/codecs."""

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from restride import _orientation
from restride._errors import Error, FailedPreconditionError, past_limit

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": _PNG_SIGNATURE,
    "WebP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb".{4}ftyp(?:.{4})*avi[fs]",
    "HEIC": rb".{4}ftyp(?:he[iv]|m[is]f1)",
    "PPM": rb"P[36](?:\r?\n# |\s+\d+\s+\d)",
    "PGM": rb"P[25](?:\r?\n# |\s+\d+\s+\d)",
}
_SIGNATURE_BYTES = 32

_MAX_JPEG_STEPS = 1 << 18
_START_OF_SCAN, _END_OF_IMAGE, _APP1 = 0xDA, 0xD9, 0xE1
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"

_MAX_PNG_CHUNKS = 1 << 20
_PNG_TAIL_BYTES = 64 << 10
_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}

_MAX_WEBP_CHUNKS = 1 << 18
_WEBP_ANIMATION, _WEBP_XMP, _WEBP_EXIF, _WEBP_ALPHA = 0x02, 0x04, 0x08, 0x10

_MAX_GIF_STEPS = 1 << 18
_MAX_BMP_HEADER_BYTES = 14 + 124 + 4 * 256  # with its palette


class Header(NamedTuple):
    height: int  # as stored
    width: int
    channels: int
    is_16_bit: bool
    orientation: int  # EXIF's, from 1 to 8
    outline: bytes  # a file of a few bytes with the same header, and no pixels


def read(data: bytes) -> Header:
    for name, signature in _SIGNATURES.items():
        if re.match(signature, data[:_SIGNATURE_BYTES], re.DOTALL):
            if name in _READERS:
                return _READERS[name](data)
            raise _unreadable(f"{name} pictures are not supported; convert this one to JPEG or PNG")
    start = f"starts with {data[:16]!r}" if data else "is empty"
    raise _unreadable(f"this is not a JPEG, PNG, WebP, GIF or BMP; it {start}")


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


def _read_webp(data: bytes) -> Header:
    chunks = _webp_chunks(data)
    kind = b"VP8L" if b"VP8L" in chunks else b"VP8 "
    start = bytes(chunks[kind][:10])
    height, width, has_alpha = _webp_frame(kind, start)
    canvas, flags = (height, width), 0
    if extension := chunks.get(b"VP8X"):
        flags, canvas = extension[0], (1 + _little(extension[7:10]), 1 + _little(extension[4:7]))
        is_still = not flags & _WEBP_ANIMATION
        if not is_still or kind == b"VP8 ":
            has_alpha = bool(flags & _WEBP_ALPHA) or (is_still and b"ALPH" in chunks)
        place = chunks.get(b"ANMF", b"")
        below = canvas[0] - 2 * _little(place[3:6]) - height
        beside = canvas[1] - 2 * _little(place[:3]) - width
        if below < 0 or beside < 0 or (is_still and below + beside > 0):
            raise _damaged("WebP", "its frame does not fit its canvas")
    exif, xmp = (
        bytes(chunks.get(name, b"")[: _orientation.MAX_BYTES]) if flags & flag else b""
        for name, flag in [(b"EXIF", _WEBP_EXIF), (b"XMP ", _WEBP_XMP)]
    )
    orientation = _orientation.find(exif, xmp)

    # As an animation, in which the frame may be smaller, and the flag alone decides on alpha.
    flags = _WEBP_ANIMATION | _WEBP_EXIF | (_WEBP_ALPHA if has_alpha else 0)
    sides = b"".join((side - 1).to_bytes(3, "little") for side in reversed(canvas))
    body = _webp_chunk(b"VP8X", flags.to_bytes(4, "little") + sides)
    body += _webp_chunk(b"ANMF", bytes(16) + _webp_chunk(kind, start))
    body += _webp_chunk(b"EXIF", _orientation.as_exif(orientation))
    return Header(*canvas, 3 + has_alpha, False, orientation, _webp_chunk(b"RIFF", b"WEBP" + body))


def _webp_chunks(data: bytes) -> dict[bytes, memoryview]:
    """The body of the first of each kind that bears on the first frame."""
    end = 8 + _little(data[4:8])
    if end > len(data):
        raise _unreadable("the WebP is truncated")
    chunks: dict[bytes, memoryview] = {}
    offset, count, has_pixels = 12, 0, False
    while offset + 8 <= end and (b"VP8X" in chunks or not has_pixels):
        if count == _MAX_WEBP_CHUNKS:
            raise past_limit(f"decode: the WebP has more than {_MAX_WEBP_CHUNKS} chunks")
        kind, length = struct.unpack_from("<4sI", data, offset)
        begin = offset + 8
        if begin + length > end:
            raise _damaged("WebP", "a chunk reaches past its end")
        offset = begin + length + length % 2
        if kind not in chunks and (
            (kind == b"VP8X" and count == 0 and length >= 10)
            or kind in (b"EXIF", b"XMP ")
            or (kind in (b"ALPH", b"VP8 ", b"VP8L") and not has_pixels)
            or (kind == b"ANMF" and length >= 16 and not has_pixels)
        ):
            chunks[kind] = memoryview(data)[begin : begin + length]
            has_pixels = has_pixels or kind in (b"VP8 ", b"VP8L")
            if kind == b"ANMF":
                offset = begin + 16  # to the chunks inside it
        count += 1
    if not has_pixels:
        raise _damaged("WebP", "it has no frame")
    return chunks


def _webp_frame(kind: bytes, start: bytes) -> tuple[int, int, bool]:
    """Its height and width, and whether it has alpha of its own."""
    if kind == b"VP8L" and len(start) >= 5 and start[0] == 0x2F:
        bits = _little(start[1:5])
        return (bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1, bool(bits >> 28 & 1)
    if kind == b"VP8 " and len(start) == 10 and start[3:6] == b"\x9d\x01\x2a":
        height, width = _little(start[8:]) & 0x3FFF, _little(start[6:8]) & 0x3FFF
        if height and width:
            return height, width, False
    raise _damaged("WebP", "its frame has no size")


def _webp_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack("<4sI", kind, len(body)) + body + bytes(len(body) % 2)


def _read_gif(data: bytes) -> Header:
    width, height, flags = struct.unpack_from("<HHB", _at("GIF", data, 0, 13), 6)
    screen = _at("GIF", data, 0, 13 + _gif_palette_bytes(flags))
    offset, in_extension = len(screen), False
    for _ in range(_MAX_GIF_STEPS):
        byte = _at("GIF", data, offset, 1)
        offset += 1
        if in_extension:  # a block's length
            offset += byte[0]
            in_extension = byte != b"\0"
        elif byte == b"!":
            _at("GIF", data, offset, 6)
            offset, in_extension = offset + 1, True
        elif byte == b",":
            left, top, columns, rows, flags = struct.unpack("<4HB", _at("GIF", data, offset, 9))
            if not (rows and columns):
                raise _damaged("GIF", "its first frame is empty")
            outline = screen + byte + _at("GIF", data, offset, 9 + _gif_palette_bytes(flags))
            return Header(max(height, top + rows), max(width, left + columns), 1, False, 1, outline)
        elif byte == b";":
            raise _damaged("GIF", "it has no frame")
    raise past_limit(
        f"decode: the GIF's header has more than {_MAX_GIF_STEPS} blocks or stray bytes"
    )


def _gif_palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _read_bmp(data: bytes) -> Header:
    info_bytes = data[14]
    if info_bytes == 12:
        width, height, depth = struct.unpack("<HH2xH", _at("BMP", data, 18, 8))
        compression = colors = 0
    else:
        fields = struct.unpack("<ii2xHI12xI4x", _at("BMP", data, 18, 36))
        width, height, depth, compression, colors = fields
    if compression not in (0, 3):
        raise _odd_bmp("RLE compression" if compression < 3 else f"compression {compression}")
    if depth not in (1, 4, 8, 16, 24, 32):
        raise _odd_bmp(f"{depth} bits a pixel")
    if width <= 0 or height == 0:
        raise _damaged("BMP", "its width or height is out of range")
    channels = 3
    if compression == 3:
        channels = _bmp_fields(data, 4 if info_bytes >= 56 and depth == 32 else 3, depth)
    elif depth <= 8:
        entry_bytes = 3 if info_bytes == 12 else 4
        _at("BMP", data, 14 + info_bytes, min(colors or 1 << depth, 256) * entry_bytes)
        channels = 1
    return Header(abs(height), width, channels, False, 1, data[:_MAX_BMP_HEADER_BYTES])


def _bmp_fields(data: bytes, count: int, depth: int) -> int:
    """How many of the `count` masks give a channel."""
    masks = struct.unpack(f"<{count}I", _at("BMP", data, 54, 4 * count))
    if depth == 32 and not any(masks):
        return 4
    masks = masks if masks[-1] else masks[:3]
    if depth <= 8 or any(m >> depth or not re.fullmatch("1{1,8}0*", f"{m:b}") for m in masks):
        raise _odd_bmp("these bit fields")
    return len(masks)


def _odd_bmp(what: str) -> Error:
    return _unreadable(f"a BMP with {what} is not supported; convert this one to PNG")


_READERS: dict[str, Callable[[bytes], Header]] = {
    "JPEG": _read_jpeg,
    "PNG": _read_png,
    "WebP": _read_webp,
    "GIF": _read_gif,
    "BMP": _read_bmp,
}


def _little(data: bytes | memoryview) -> int:
    return int.from_bytes(data, "little")


def _at(format: str, data: bytes, offset: int, count: int) -> bytes:
    if offset + count > len(data):
        raise _unreadable(f"the {format} is truncated")
    return data[offset : offset + count]


def _damaged(format: str, cause: str) -> Error:
    return _unreadable(f"the {format} is damaged: {cause}")


def _unreadable(cause: str) -> Error:
    return FailedPreconditionError(f"decode: {cause}", "FILE_UNREADABLE")
