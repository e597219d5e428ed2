#include "codecs/hdf5_filters.h"

#include <algorithm>

#include "base/errors.h"

namespace restride::internal {
namespace {

uint64_t BigEndianNumber(ByteView bytes) {
  uint64_t number = 0;
  for (const std::byte byte : bytes) number = (number << 8) | static_cast<uint8_t>(byte);
  return number;
}

// Two sums of big-endian words modulo 65535, in which only zeros add up to 0.
absl::StatusOr<ByteView> DecodeFletcher32(ByteView encoded, absl::Span<std::byte> /*room*/) {
  if (encoded.size() < 4) return DamagedData("fletcher32");
  const ByteView data = encoded.first(encoded.size() - 4);
  const auto reduced = [](uint64_t sum) { return sum == 0 ? 0 : ((sum - 1) % 65535) + 1; };
  uint64_t low = 0;
  uint64_t high = 0;
  constexpr size_t kBlockBytes = 1 << 20;
  for (size_t at = 0; at < data.size(); at += kBlockBytes) {
    const ByteView block = data.subspan(at, kBlockBytes);
    for (size_t i = 0; i + 1 < block.size(); i += 2) {
      low += (static_cast<uint64_t>(block[i]) << 8) | static_cast<uint64_t>(block[i + 1]);
      high += low;
    }
    if (block.size() % 2 == 1) {
      low += static_cast<uint64_t>(block.back()) << 8;
      high += low;
    }
    low = reduced(low);
    high = reduced(high);
  }
  const ByteView sum = encoded.last(4);
  const uint64_t stored = __builtin_bswap32(BigEndianNumber(sum));
  // Before 1.6.3, the library swapped the bytes of each half.
  if (stored == ((high << 16) | low) || BigEndianNumber(sum) == ((low << 16) | high)) return data;
  return Error(Reason::kFileUnreadable, "it fails its fletcher32 checksum");
}

// The sizes of all and of one block, and then each block after its own size. A block that did not
// shrink is stored as it is.
absl::StatusOr<ByteView> DecodeHdf5Lz4(ByteView encoded, absl::Span<std::byte> room) {
  if (encoded.size() < 12) return DamagedData("lz4");
  const uint64_t size = BigEndianNumber(encoded.first(8));
  const uint64_t block_size = BigEndianNumber(encoded.subspan(8, 4));
  encoded.remove_prefix(12);
  if (size > room.size()) return OutgrowsChunk("lz4");
  for (absl::Span<std::byte> rest = room.first(size); !rest.empty();) {
    if (encoded.size() < 4 || block_size == 0) return DamagedData("lz4");
    const absl::Span<std::byte> block = rest.subspan(0, block_size);
    const ByteView stored = encoded.subspan(4, BigEndianNumber(encoded.first(4)));
    if (stored.size() == block.size()) {
      std::ranges::copy(stored, block.begin());
    } else {
      ASSIGN_OR_RETURN(const ByteView decoded, DecodeLz4Block(stored, block));
      if (decoded.size() != block.size()) return DamagedData("lz4");
    }
    encoded.remove_prefix(4 + stored.size());
    rest.remove_prefix(block.size());
  }
  return room.first(size);
}

// Each item starts with a byte whose top three bits are 0 for a run of literals, and otherwise the
// length of a copy of earlier output. A second byte adds to the longest of those lengths.
absl::StatusOr<ByteView> DecodeLzf(ByteView encoded, absl::Span<std::byte> room) {
  size_t done = 0;
  while (!encoded.empty()) {
    const auto kind = static_cast<size_t>(encoded[0] >> 5);
    const auto low_bits = static_cast<size_t>(encoded[0]) & 31;
    const size_t item_size = kind == 0 ? low_bits + 2 : (kind == 7 ? 3 : 2);
    if (item_size > encoded.size()) return DamagedData("lzf");
    const size_t length =
        kind == 0 ? low_bits + 1 : kind + 2 + (kind == 7 ? static_cast<size_t>(encoded[1]) : 0);
    if (length > room.size() - done) return OutgrowsChunk("lzf");
    std::byte* const to = room.data() + done;
    if (kind == 0) {
      std::copy_n(&encoded[1], length, to);
    } else {
      const size_t distance = (low_bits << 8) + static_cast<size_t>(encoded[item_size - 1]) + 1;
      if (distance > done) return DamagedData("lzf");
      // A byte at a time, since a copy may repeat what it has just written.
      const std::byte* const from = to - distance;
      for (size_t i = 0; i < length; ++i) to[i] = from[i];
    }
    done += length;
    encoded.remove_prefix(item_size);
  }
  return room.first(done);
}

}  // namespace

std::optional<ChunkCodec> Hdf5Filter(int id, absl::Span<const unsigned> values) {
  switch (id) {
    case 1:
      return DecodeZlib;
    case 2:
      if (values.size() != 1 || values[0] == 0) return std::nullopt;
      return ShuffleCodec(values[0]);
    case 3:
      return DecodeFletcher32;
    case 32000:
      return DecodeLzf;
    case 32001:
      return DecodeBlosc;
    case 32004:
      return DecodeHdf5Lz4;
    case 32015:
      return DecodeZstd;
    default:
      return std::nullopt;
  }
}

}  // namespace restride::internal
