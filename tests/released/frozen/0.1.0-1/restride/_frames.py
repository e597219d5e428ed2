"""The streamed messages that hold only data, without the copies that protobuf would make."""

from restride.v1.service_pb2 import TransformResponse
from restride.v1.tensor_pb2 import ResultHeader

# Every streamed message has `bytes data = 15`, and the replies of all RPCs are laid out alike.
_DATA_TAG = 15 << 3 | 2


def encode_chunk(data: memoryview) -> bytes:
    prefix, size = bytearray([_DATA_TAG]), len(data)
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    prefix.append(size)
    return b"".join((prefix, data))


def decode_reply(message: bytes) -> tuple[ResultHeader | None, memoryview]:
    if message and message[0] == _DATA_TAG:
        size = 0
        for i, byte in enumerate(message[1:6]):
            size |= (byte & 0x7F) << 7 * i
            if byte < 0x80:
                if i + 2 + size == len(message):
                    return None, memoryview(message)[i + 2 :]
                break
    reply = TransformResponse.FromString(message)
    return reply.header if reply.HasField("header") else None, memoryview(reply.data)
