"""The orientation in a picture's metadata, by exactly the rules of the server's lib/codecs."""

import re
import struct
import zlib
from collections.abc import Iterable

EXIF = b"Exif\0\0"
MAX_BYTES = 1 << 20  # of EXIF, and of XMP, that are searched

_TAG, _SHORT = 0x112, 3
# One value of each of TIFF's types. Bytes and text are no number, and signs make no difference.
_VALUES = {1: "x", 2: "x", 7: "x", 6: "B", 3: "H", 8: "H", 4: "I", 9: "I", 13: "I", 16: "Q"}
_VALUES |= {5: "II", 10: "II", 11: "f", 12: "d"}

_EXIF_KEYWORD = b"exif\0"
_RAW_PROFILE_KEYWORD = b"Raw profile type exif\0"
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"


def find(exif: bytes, xmp: bytes) -> int:
    """From 1 to 8."""
    value = _in_exif(exif)
    if value is None:
        found = re.search(rb'tiff:Orientation(?:="|>)([0-9])', xmp)
        value = int(found[1]) if found else 1
    return int(value) if value in range(1, 9) else 1


def find_in_png(chunks: Iterable[tuple[bytes, memoryview]]) -> int:
    last: dict[bytes, tuple[bytes, memoryview]] = {}
    for kind, body in chunks:
        if kind == b"eXIf" or (kind == b"tEXt" and body[: len(_EXIF_KEYWORD)] == _EXIF_KEYWORD):
            last[_EXIF_KEYWORD] = kind, body
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            for keyword in (_RAW_PROFILE_KEYWORD, _XMP_KEYWORD):
                if body[: len(keyword)] == keyword:
                    last[keyword] = kind, body

    def content(keyword: bytes) -> bytes:
        return _content(*last[keyword]) if keyword in last else b""

    if _EXIF_KEYWORD in last:
        return find(content(_EXIF_KEYWORD), content(_XMP_KEYWORD))
    return find(_decode_raw_profile(content(_RAW_PROFILE_KEYWORD)), content(_XMP_KEYWORD))


def may_start_in(data: bytes) -> bool:
    """False if no chunk that `find_in_png` uses starts in these bytes."""
    return b"eXIf" in data or _EXIF_KEYWORD in data or _XMP_KEYWORD in data


def as_exif(orientation: int) -> bytes:
    return struct.pack(">2sHIHHHIH6x", b"MM", 42, 8, 1, _TAG, _SHORT, 1, orientation)


def _in_exif(exif: bytes) -> float | None:
    start = 0
    while exif.startswith(EXIF, start):
        start += len(EXIF)
    exif = exif[start:]
    order = {b"II": "<", b"MM": ">"}.get(exif[:2])
    if order is None or len(exif) < 8:
        return None
    first = struct.unpack_from(order + "I", exif, 4)[0] + 2
    if first > len(exif):
        return None
    count = min(struct.unpack_from(order + "H", exif, first - 2)[0], (len(exif) - first) // 12)
    for entry in range(first, first + 12 * count, 12):
        tag, kind, items, pointer = struct.unpack_from(order + "HHII", exif, entry)
        if tag != _TAG or kind not in _VALUES:
            continue
        size = items * struct.calcsize(order + _VALUES[kind])
        offset = pointer if size > 4 else entry + 8
        if size and offset + size <= len(exif):
            match struct.unpack_from(order + _VALUES[kind], exif, offset):
                case (number,):
                    return float(number)
                case (numerator, denominator) if denominator:
                    return float(numerator / denominator)
            return 0
    return None


def _content(kind: bytes, whole_body: memoryview) -> bytes:
    """Of a text chunk, what follows its keyword."""
    body = bytes(whole_body[:MAX_BYTES])
    if kind == b"eXIf":
        return body
    body = _after_fields(body, 1, b"\0")
    if kind == b"tEXt":
        return body
    # iTXt has a flag and a method of compression, a language, and the keyword in that language.
    text = body[1:] if kind == b"zTXt" else _after_fields(body[2:], 2, b"\0")
    if kind == b"iTXt" and body.startswith(b"\0"):
        return text
    try:
        return zlib.decompressobj().decompress(text, MAX_BYTES)
    except zlib.error:
        return b""


def _decode_raw_profile(text: bytes) -> bytes:
    """ImageMagick's: hexadecimal digits after an empty line, a name and a length."""
    letters = _after_fields(text, 3, b"\n").translate(None, b" \t\n\v\f\r")
    count = len(letters) - len(letters.lstrip(b"0123456789abcdefABCDEF"))
    return bytes.fromhex(letters[: count // 2 * 2].decode())


def _after_fields(text: bytes, count: int, terminator: bytes) -> bytes:
    return b"".join(text.split(terminator, count)[count:])
