#include "exec/fetch.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/mutex.h"

namespace restride::internal {
namespace {

// Blocks wait for their neighbours in no more open files than this.
constexpr size_t kMostOpenFiles = 64;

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

// Cuts blocks, which are in order within each file, into those that are read together.
std::vector<std::pair<absl::Span<const Located>, ByteRange>> Neighbourhoods(
    absl::Span<const Located> blocks, const Storage::Profile& profile, int64_t spare_bytes) {
  std::vector<std::pair<absl::Span<const Located>, ByteRange>> groups;
  for (const Located& block : blocks) {
    const auto& [file, range, flags] = block.extent;
    if (!groups.empty()) {
      auto& [group, hull] = groups.back();
      const int64_t gap = std::max<int64_t>(range.begin - hull.end, 0);
      if (group[0].extent.file == file && gap <= std::min(profile.gap_bytes, spare_bytes) &&
          range.end - hull.begin <= profile.read_bytes) {
        spare_bytes -= gap;
        group = {group.data(), group.size() + 1};
        hull.end = std::max(hull.end, range.end);
        continue;
      }
    }
    groups.emplace_back(absl::MakeSpan(&block, 1), range);
  }
  return groups;
}

}  // namespace

Fetched Fetch(const Round::Block& block, const Run& run) {
  if (block.fetched_bytes == 0) return std::nullopt;
  ASSIGN_OR_RETURN(const std::optional<Extent> extent,
                   block.source->BeginLocate(block.index, block.excerpt.hull(), run.buffers)());
  return extent ? ReadExtent(*extent, run) : std::nullopt;
}

absl::StatusOr<std::vector<Fetched>> FetchTogether(absl::Span<const Round::Block* const> blocks,
                                                   int64_t spare_bytes, const Run& run) {
  std::vector<Fetched> results(blocks.size());
  const auto settle = [&](size_t place, Fetched fetched) {
    const absl::Status& status = (results[place] = std::move(fetched)).status();
    if (!IsInterruption(status)) return run.CheckStop();
    return Annotate(status, blocks[place]->source->NameOf(blocks[place]->index));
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
    const auto& [group, hull] = groups[i];
    if (group.size() == 1) return settle(group[0].place, std::move(all));
    for (const auto& [place, extent] : group) {
      if (!all.ok()) {
        RETURN_IF_ERROR(settle(place, all.status()));
        continue;
      }
      ASSIGN_OR_RETURN(Buffer bytes, Buffer::Allocate(extent.range.size(), run.buffers));
      std::copy_n((*all)->bytes.data() + (extent.range.begin - hull.begin), bytes.size(),
                  bytes.data());
      results[place] = Encoded{std::move(bytes), extent.flags};
    }
    return run.CheckStop();
  };
  RETURN_IF_ERROR(
      run.storage->BeginEach(std::ssize(groups), [&](int64_t i) -> Pending<absl::Status> {
        const Extent& first = groups[i].first[0].extent;
        return [&, i,
                reading = BeginExtent({first.file, groups[i].second, first.flags}, run)]() mutable {
          return share_out(i, reading());
        };
      }));
  return results;
}

}  // namespace restride::internal
