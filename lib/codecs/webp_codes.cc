// The stream is that of RFC 9649, section 3.
#include "codecs/webp_codes.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/errors.h"

namespace restride::internal {
namespace {

constexpr int kWebpLiterals = 256;
constexpr int kWebpLengths = 24;

struct WebpCode {
  std::array<int, 16> counts{};  // of each length
  std::vector<int> symbols;      // by length, then by value
  int last_literal = 0;
};

struct WebpCodeGroup {
  WebpCode green, red, blue, alpha, distance;
};

// Once it is damaged, every read gives 0.
class WebpPrelude {
 public:
  WebpPrelude(PictureInput& input, ByteRange stream)
      : input_(input), bit_(8 * stream.begin), end_(8 * stream.end) {}

  absl::StatusOr<std::optional<int64_t>> CountGroups(int64_t height, int64_t width) {
    SkipTransforms(height, width);
    ReadCacheSize();
    int64_t groups = 1;
    if (Bits(1) == 1) {
      Bits(3);
      // A group's number is the red and green of a pixel in the map.
      const WebpCodeGroup map = ReadGroup();
      groups += (map.red.last_literal << 8) + map.green.last_literal;
    }
    RETURN_IF_ERROR(status_);
    return is_damaged_ ? std::nullopt : std::optional(groups);
  }

 private:
  int Bits(int count) {
    int value = 0;
    for (int i = 0; i < count; ++i, ++bit_) {
      if (bit_ % 8 == 0) LoadByte();
      if (is_damaged_) return 0;
      value |= ((byte_ >> (bit_ % 8)) & 1) << i;
    }
    return value;
  }

  void LoadByte() {
    if (!Require(bit_ < end_)) return;
    const absl::StatusOr<std::string_view> byte = input_.At(bit_ / 8, 1);
    status_ = byte.status();
    if (Require(byte.ok())) byte_ = static_cast<uint8_t>(byte->front());
  }

  bool Require(bool condition) {
    is_damaged_ = is_damaged_ || !condition;
    return !is_damaged_;
  }

  int Symbol(const WebpCode& code) {
    if (code.symbols.size() == 1) return code.symbols[0];
    int shorter = 0;
    for (int length = 1, rank = 0; length < 16; ++length) {
      rank = (2 * rank) + Bits(1);
      if (rank < code.counts[length]) return code.symbols[shorter + rank];
      rank -= code.counts[length];
      shorter += code.counts[length];
    }
    Require(false);
    return 0;
  }

  static WebpCode CodeOf(const std::vector<int>& lengths) {
    WebpCode code;
    for (int symbol = 0; symbol < std::ssize(lengths); ++symbol) {
      if (lengths[symbol] == 0) continue;
      ++code.counts[lengths[symbol]];
      code.symbols.push_back(symbol);
      if (symbol < kWebpLiterals) code.last_literal = symbol;
    }
    std::ranges::stable_sort(code.symbols, {}, [&](int symbol) { return lengths[symbol]; });
    return code;
  }

  WebpCode ReadCode(int alphabet) {
    std::vector<int> lengths(alphabet);
    if (Bits(1) == 1) {  // one or two symbols
      const int count = Bits(1) + 1;
      for (int i = 0; i < count; ++i) {
        const int symbol = Bits(i == 0 && Bits(1) == 0 ? 1 : 8);
        if (symbol < alphabet) lengths[symbol] = 1;
      }
      return CodeOf(lengths);
    }
    constexpr int kOrder[] = {17, 18, 0, 1, 2, 3, 4, 5, 16, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    std::vector<int> lengths_of_lengths(std::size(kOrder));
    for (int i = 0, count = 4 + Bits(4); i < count; ++i) lengths_of_lengths[kOrder[i]] = Bits(3);
    const WebpCode of_lengths = CodeOf(lengths_of_lengths);
    int left = Bits(1) == 1 ? 2 + Bits(2 + (2 * Bits(3))) : alphabet;
    for (int at = 0, previous = 8; at < alphabet && left > 0; --left) {
      const int symbol = Symbol(of_lengths);
      if (symbol < 16) {
        lengths[at++] = symbol;
        if (symbol != 0) previous = symbol;
        continue;
      }
      const int repeats = symbol == 18 ? 11 + Bits(7) : 3 + Bits(symbol - 14);
      if (!Require(at + repeats <= alphabet)) break;
      std::fill_n(lengths.begin() + at, repeats, symbol == 16 ? previous : 0);
      at += repeats;
    }
    return CodeOf(lengths);
  }

  int ReadCacheSize() {
    if (Bits(1) == 0) return 0;
    const int bits = Bits(4);
    return Require(bits >= 1 && bits <= 11) ? 1 << bits : 0;
  }

  WebpCodeGroup ReadGroup() {
    return {ReadCode(kWebpLiterals + kWebpLengths + ReadCacheSize()), ReadCode(kWebpLiterals),
            ReadCode(kWebpLiterals), ReadCode(kWebpLiterals), ReadCode(40)};
  }

  // A length or a distance.
  int Amount(int prefix) {
    if (prefix < 4) return prefix + 1;
    const int extra = (prefix - 2) / 2;
    return ((2 + (prefix % 2)) << extra) + Bits(extra) + 1;
  }

  void SkipImage(int64_t pixels) {
    const WebpCodeGroup codes = ReadGroup();
    // If one pixel takes no bits, none does.
    for (int64_t start = -1; pixels > 0 && bit_ != start && !is_damaged_;) {
      start = bit_;
      const int symbol = Symbol(codes.green);
      if (symbol >= kWebpLiterals && symbol < kWebpLiterals + kWebpLengths) {
        pixels -= Amount(symbol - kWebpLiterals);
        Amount(Symbol(codes.distance));
        continue;
      }
      --pixels;
      if (symbol >= kWebpLiterals) continue;  // from the cache
      for (const WebpCode* code : {&codes.red, &codes.blue, &codes.alpha}) Symbol(*code);
    }
  }

  void SkipTransforms(int64_t height, int64_t width) {
    enum : uint8_t { kPredictor, kColor, kSubtractGreen, kPalette };
    const auto blocks = [](int64_t extent, int bits) { return ((extent - 1) >> bits) + 1; };
    for (int count = 1; Bits(1) == 1 && Require(count <= 4); ++count) {
      const int kind = Bits(2);
      if (kind == kPredictor || kind == kColor) {
        const int bits = 2 + Bits(3);
        SkipImage(blocks(height, bits) * blocks(width, bits));
      } else if (kind == kPalette) {
        const int colors = 1 + Bits(8);
        SkipImage(colors);
        for (const int few : {16, 4, 2}) width = blocks(width, colors <= few ? 1 : 0);
      }
    }
  }

  PictureInput& input_;
  int64_t bit_;
  int64_t end_;
  uint8_t byte_ = 0;
  bool is_damaged_ = false;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::optional<int64_t>> CountWebpCodeGroups(PictureInput& input, ByteRange stream,
                                                           int64_t height, int64_t width) {
  return WebpPrelude(input, stream).CountGroups(height, width);
}

}  // namespace restride::internal
