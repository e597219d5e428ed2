#ifndef RESTRIDE_BASE_BYTE_RANGE_H_
#define RESTRIDE_BASE_BYTE_RANGE_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace restride::internal {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  ByteRange operator+(int64_t shift) const { return {begin + shift, end + shift}; }
  ByteRange operator-(int64_t shift) const { return {begin - shift, end - shift}; }
};

// The least range that holds both.
inline ByteRange Hull(ByteRange a, ByteRange b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

inline ByteRange Overlap(ByteRange a, ByteRange b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

// Finds the hull of any run in a long list of ranges without visiting them all. The list is not
// kept: `item(i)` gives its ranges. Immutable, so thread-safe.
class HullIndex {
 public:
  HullIndex() = default;

  template <typename Item>
  HullIndex(int64_t count, Item item) : blocks_(count / kBlock) {
    for (int64_t i = 0; i < std::ssize(blocks_) * kBlock; ++i) {
      blocks_[i / kBlock] = Hull(blocks_[i / kBlock], item(i));
    }
  }

  template <typename Item>
  ByteRange Over(int64_t begin, int64_t end, Item item) const {
    ByteRange hull;
    while (begin < end) {
      const bool whole = begin % kBlock == 0 && end - begin >= kBlock;
      hull = Hull(hull, whole ? blocks_[begin / kBlock] : item(begin));
      begin += whole ? kBlock : 1;
    }
    return hull;
  }

 private:
  static constexpr int64_t kBlock = 256;

  std::vector<ByteRange> blocks_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_BASE_BYTE_RANGE_H_
