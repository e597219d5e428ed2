"""Protobuf by hand, for where the generated classes would copy data or take most of a call's time.

Encoded fields that follow each other are a message, so the two ways mix freely.
"""

from collections.abc import Iterable, Iterator
from typing import Any

# Every streamed message has `bytes data = 15`, and so has `Tensor`.
DATA = 15
_LENGTH_DELIMITED = 2
_HEADER_TAG = bytes([1 << 3 | _LENGTH_DELIMITED])
_DATA_TAG = bytes([DATA << 3 | _LENGTH_DELIMITED])
_ONE_BYTE = [bytes([number]) for number in range(0x80)]


def varint(number: int) -> bytes:
    """Of a number that is not negative."""
    if number < 0x80:
        return _ONE_BYTE[number]
    encoded = []
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def integer(number: int, value: int) -> bytes:
    """Field `number`, with a value that is not negative."""
    return varint(number << 3) + varint(value)


def field(number: int, content: bytes) -> bytes:
    """Field `number`, with a message, a string or a packed list."""
    return varint(number << 3 | _LENGTH_DELIMITED) + varint(len(content)) + content


def repeated(number: int, messages: Iterable[bytes]) -> bytes:
    tag = varint(number << 3 | _LENGTH_DELIMITED)
    return b"".join([tag + varint(len(message)) + message for message in messages])


def encode_chunks(pieces: Iterable[memoryview], min_bytes: int) -> Iterator[bytes]:
    """The messages of an upload. Small pieces share one."""
    waiting, size = [], 0
    for piece in pieces:
        waiting.append(piece)
        size += len(piece)
        if size >= min_bytes:
            yield b"".join((_DATA_TAG, varint(size), *waiting))
            waiting, size = [], 0
    if size:
        yield b"".join((_DATA_TAG, varint(size), *waiting))


def decode_reply(message: bytes | memoryview, reply_type: Any) -> tuple[Any, memoryview]:
    """The other fields, or None if there are none, and the data, which is not copied if it comes
    last."""
    view, at = memoryview(message), 0
    if view[:1] == _HEADER_TAG:
        at = _content_of(view, 0)[1]
    if view[at : at + 1] == _DATA_TAG and (data := _content_of(view, at))[1] == len(view):
        return reply_type.FromString(bytes(view[:at])) if at else None, view[data[0] :]
    reply = reply_type.FromString(bytes(message))
    return reply, memoryview(reply.data)


def _content_of(message: memoryview, at: int) -> tuple[int, int]:
    """Where the content begins and ends, of the field whose tag is the one byte at `at`."""
    size = 0
    for i, byte in enumerate(message[at + 1 : at + 6]):
        size |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            return at + i + 2, at + i + 2 + size
    return at, len(message) + 1
