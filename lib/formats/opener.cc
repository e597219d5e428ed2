#include "formats/opener.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/table.h"

namespace restride::internal {
namespace {

// Of a file that is too large to hold, this much nearly always has the header.
constexpr int64_t kHeadBytes = 32 << 10;
// Of one whose size is not known, and of which no more than the header may be needed.
constexpr int64_t kBlindBytes = 256 << 10;
// Many files are seldom larger than this on average, even if each might be.
constexpr int64_t kUsualBytes = 512 << 10;
// Between parts that are got together, as for the padding and the label of a sample.
constexpr int64_t kMostBytesBetweenParts = 4 << 10;

// Where a wish for the start of a file sorts.
constexpr int64_t kStartOfFile = -1;

std::pair<std::string, int64_t> PlaceOf(const Opener::Wish& wish) {
  return {wish.path, wish.part ? wish.part->begin : kStartOfFile};
}

}  // namespace

void Opener::Begin(std::vector<Wish> wishes) {
  std::ranges::sort(wishes, [](const Wish& a, const Wish& b) {
    if (const int order = a.path.compare(b.path); order != 0) return order < 0;
    return b.part && (!a.part || a.part->begin < b.part->begin);
  });
  const int64_t most_bytes = storage_.profile().read_bytes;
  std::vector<std::pair<const Wish*, ByteRange>> reads;
  for (const Wish& wish : wishes) {
    const ByteRange range = FirstRangeOf(wish);
    if (!reads.empty()) {
      auto& [first, hull] = reads.back();
      if (first->path == wish.path && first->part.has_value() == wish.part.has_value() &&
          range.begin - hull.end <= kMostBytesBetweenParts &&
          range.end - hull.begin <= most_bytes) {
        hull.end = std::max(hull.end, range.end);
        continue;
      }
    }
    reads.emplace_back(&wish, range);
  }
  int64_t bytes = 0;
  for (const auto& [wish, range] : reads) bytes += Buffer::Footprint(range.size());
  SetAside(std::ssize(reads),
           std::min(bytes, (16 * most_bytes) + (std::ssize(reads) * kUsualBytes)));
  for (const auto& [wish, range] : reads) {
    Opening& opening = begun_[PlaceOf(*wish)];
    const Lock lock(opening.mutex);
    opening.end = range.end;
    opening.pending = storage_.BeginOpen(wish->path, FirstReadOf(range, false));
  }
}

Opener::Opened Opener::Open(const Wish& wish) {
  if (!storage_.profile().overlaps) return storage_.Open(wish.path, nullptr);
  const ByteRange range = FirstRangeOf(wish);
  if (auto found = begun_.upper_bound(PlaceOf(wish)); found != begun_.begin()) {
    auto& [place, opening] = *--found;
    if (place.first == wish.path && range.end <= opening.end) {
      const Lock lock(opening.mutex);
      if (!opening.opened) opening.opened = opening.pending();
      return *opening.opened;
    }
  }
  SetAside(1, Buffer::Footprint(range.size()));
  return storage_.BeginOpen(wish.path, FirstReadOf(range, true))();
}

absl::StatusOr<Buffer> Opener::ReadHead(const StorageFile& file, ByteRange range) const {
  const Storage::Profile profile = storage_.profile();
  if (!profile.waits || !spare_ || range.empty()) return Buffer();
  if (file.Holds(profile.overlaps ? ByteRange{0, 1} + range.begin : range)) return Buffer();
  int64_t size = range.size();
  if (size > profile.read_bytes || !spare_(size)) {
    size = size > kHeadBytes && spare_(kHeadBytes) ? kHeadBytes : 0;
  }
  ASSIGN_OR_RETURN(Buffer head, Buffer::Allocate(size));
  RETURN_IF_ERROR(file.ReadAt(range.begin, head.span()));
  return head;
}

void Opener::End() {
  begun_.clear();
  Lock lock(mutex_);
  const int64_t unused = std::exchange(aside_bytes_, 0);
  lock.unlock();
  if (unused > 0) spare_(-unused);
}

ByteRange Opener::FirstRangeOf(const Wish& wish) const {
  const int64_t most_bytes = spare_ ? storage_.profile().read_bytes : kHeadBytes;
  if (!wish.part)
    return {0, IsNamedAsPicture(wish.path) ? most_bytes : std::min(most_bytes, kBlindBytes)};
  return wish.part->size() <= most_bytes ? *wish.part : ByteRange{0, kHeadBytes} + wish.part->begin;
}

FirstRead Opener::FirstReadOf(ByteRange range, bool is_awaited) {
  FirstRead first{.offset = range.begin, .bytes = range.size(), .is_awaited = is_awaited};
  if (spare_) first.keep = [this](int64_t available) { return Take(available); };
  return first;
}

void Opener::SetAside(int64_t files, int64_t bytes) {
  if (!spare_) return;
  Lock lock(mutex_);
  files_to_come_ += files;
  int64_t lacking = bytes + (files_to_come_ * kHeadBytes / 2) - aside_bytes_;
  lock.unlock();
  int64_t granted = 0;
  for (int64_t more = lacking; more >= kHeadBytes / 2; more = std::min(more / 2, lacking)) {
    if (!spare_(more)) continue;
    granted += more;
    lacking -= more;
  }
  const Lock again(mutex_);
  aside_bytes_ += granted;
}

// If not all fit, the first do not take what the last need for their headers.
int64_t Opener::Take(int64_t available) {
  const Lock lock(mutex_);
  const int64_t share = aside_bytes_ / std::max<int64_t>(files_to_come_--, 1);
  const int64_t for_others = std::min(share, kHeadBytes / 2) * files_to_come_;
  const int64_t room = aside_bytes_ - for_others;
  const int64_t kept =
      Buffer::Footprint(available) <= room ? available : std::min({available, room, kHeadBytes});
  aside_bytes_ -= Buffer::Footprint(kept);
  return kept;
}

}  // namespace restride::internal
