#include "exec/fetch.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/mutex.h"

namespace restride::internal {
namespace {

// Blocks wait for their neighbours in no more open files than this.
constexpr size_t kMostOpenFiles = 64;
// Reads are longer than usual only if this many are in flight all the same.
constexpr int64_t kFewestLongReads = 12;

// A block that has been located, by its place in the list.
struct Located {
  size_t place;
  Extent extent;
};

Fetched ReadExtent(const Extent& extent, const Run& run) {
  ASSIGN_OR_RETURN(Buffer bytes, Buffer::Allocate(extent.range.size(), run.buffers));
  RETURN_IF_ERROR(extent.file->ReadAt(extent.range.begin, bytes.span()));
  return Encoded{std::move(bytes), extent.flags};
}

// The file must outlast it.
Pending<Fetched> BeginExtent(const Extent& extent, const Run& run) {
  absl::StatusOr<Buffer> bytes = Buffer::Allocate(extent.range.size(), run.buffers);
  if (!bytes.ok()) return [error = bytes.status()] { return error; };
  struct Reading {
    Encoded encoded;
    Pending<absl::Status> read{};  // which is called off before the bytes go
  };
  Reading reading{{*std::move(bytes), extent.flags}};
  reading.read = extent.file->BeginRead(extent.range.begin, reading.encoded.bytes.span());
  return [reading = std::move(reading)]() mutable -> Fetched {
    RETURN_IF_ERROR(reading.read());
    return std::move(reading.encoded);
  };
}

// Blocks that are read together.
struct Neighbourhood {
  absl::Span<const Located> blocks;
  ByteRange hull;
  size_t first_place;
};

// Of blocks that are in order within each file. Those that are needed first come first.
std::vector<Neighbourhood> JoinNeighbours(absl::Span<const Located> blocks, int64_t most_bytes,
                                          int64_t most_gap_bytes, int64_t spare_bytes) {
  std::vector<Neighbourhood> groups;
  for (const Located& block : blocks) {
    const auto& [file, range, flags] = block.extent;
    if (!groups.empty()) {
      auto& [group, hull, first_place] = groups.back();
      const int64_t gap = std::max<int64_t>(range.begin - hull.end, 0);
      if (group[0].extent.file == file && gap <= std::min(most_gap_bytes, spare_bytes) &&
          range.end - hull.begin <= most_bytes) {
        spare_bytes -= gap;
        group = {group.data(), group.size() + 1};
        hull.end = std::max(hull.end, range.end);
        first_place = std::min(first_place, block.place);
        continue;
      }
    }
    groups.push_back({absl::MakeSpan(&block, 1), range, block.place});
  }
  std::ranges::sort(groups, {}, &Neighbourhood::first_place);
  return groups;
}

std::vector<Neighbourhood> Neighbourhoods(absl::Span<const Located> blocks,
                                          const Storage::Profile& profile, int64_t spare_bytes) {
  for (int64_t most_bytes = std::max(profile.long_read_bytes, profile.read_bytes);;
       most_bytes /= 2) {
    std::vector<Neighbourhood> groups =
        JoinNeighbours(blocks, most_bytes, profile.gap_bytes, spare_bytes);
    if (most_bytes <= profile.read_bytes || std::ssize(groups) >= kFewestLongReads) return groups;
  }
}

}  // namespace

Fetched Fetch(const Round::Block& block, const Run& run) {
  if (block.fetched_bytes == 0) return std::nullopt;
  ASSIGN_OR_RETURN(const std::optional<Extent> extent,
                   block.source->BeginLocate(block.index, block.excerpt.hull(), run.buffers)());
  return extent ? ReadExtent(*extent, run) : std::nullopt;
}

absl::Status FetchTogether(absl::Span<const Round::Block* const> blocks, int64_t spare_bytes,
                           const Run& run, absl::FunctionRef<void(size_t, Fetched)> deliver) {
  const auto settle = [&](size_t place, Fetched fetched) {
    if (IsInterruption(fetched.status())) {
      return Annotate(fetched.status(), blocks[place]->source->NameOf(blocks[place]->index));
    }
    deliver(place, std::move(fetched));
    return run.CheckStop();
  };

  Mutex mutex;
  std::vector<std::shared_ptr<const StorageFile>> files;
  std::vector<Located> located;
  const auto put_off = [&](size_t place, const Extent& extent) {
    const bool is_pinned = extent.file->state().pinned();
    if (is_pinned ? extent.file->Holds(extent.range) : extent.range.size() == extent.file->size()) {
      return false;
    }
    const Lock lock(mutex);
    if (is_pinned) {
      located.push_back({place, extent});
      return true;
    }
    const auto same = std::ranges::find(files, extent.file->state(), &StorageFile::state);
    if (same == files.end() && files.size() == kMostOpenFiles) return false;
    located.push_back({place, extent});
    located.back().extent.file = same != files.end() ? *same : files.emplace_back(extent.file);
    return true;
  };
  RETURN_IF_ERROR(
      run.storage->BeginEach(std::ssize(blocks), [&](int64_t i) -> Pending<absl::Status> {
        const Round::Block& block = *blocks[i];
        auto locating = block.source->BeginLocate(block.index, block.excerpt.hull(), run.buffers);
        return [&, i, locating = std::move(locating)]() mutable {
          const absl::StatusOr<std::optional<Extent>> extent = locating();
          if (!extent.ok()) return settle(i, extent.status());
          if (!*extent) return settle(i, std::nullopt);
          return put_off(i, **extent) ? absl::OkStatus() : settle(i, ReadExtent(**extent, run));
        };
      }));

  std::ranges::sort(located, {}, [](const Located& block) {
    return std::pair(block.extent.file.get(), block.extent.range.begin);
  });
  const auto groups = Neighbourhoods(located, run.storage->profile(), spare_bytes);
  const auto share_out = [&](int64_t i, Fetched all) -> absl::Status {
    const auto& [group, hull, first_place] = groups[i];
    if (group.size() == 1) return settle(group[0].place, std::move(all));
    for (const auto& [place, extent] : group) {
      if (!all.ok()) {
        RETURN_IF_ERROR(settle(place, all.status()));
        continue;
      }
      ASSIGN_OR_RETURN(Buffer bytes, Buffer::Allocate(extent.range.size(), run.buffers));
      std::copy_n((*all)->bytes.data() + (extent.range.begin - hull.begin), bytes.size(),
                  bytes.data());
      deliver(place, Encoded{std::move(bytes), extent.flags});
    }
    return run.CheckStop();
  };
  return run.storage->BeginEach(std::ssize(groups), [&](int64_t i) -> Pending<absl::Status> {
    const Extent& first = groups[i].blocks[0].extent;
    Pending<Fetched> reading = BeginExtent({first.file, groups[i].hull, first.flags}, run);
    return [&, i, reading = std::move(reading)]() mutable { return share_out(i, reading()); };
  });
}

}  // namespace restride::internal
