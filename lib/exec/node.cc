#include "exec/node.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/errors.h"
#include "kernels/copier.h"
#include "storage/storage.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {
namespace {

class MemoryNode final : public ResidentNode {
 public:
  explicit MemoryNode(absl::Span<const std::byte> data)
      : ResidentNode({.size = std::ssize(data)}), data_(data.data()) {}

  absl::StatusOr<Resident> Pin(const Run& /*run*/) const override { return Resident{data_}; }

 private:
  const std::byte* data_;
};

class UnreadNode final : public Node {
 public:
  explicit UnreadNode(int64_t size) : Node({.size = size}) {}

  absl::Status Read(int64_t /*offset*/, absl::Span<std::byte> /*out*/,
                    const Run& /*run*/) const override {
    return absl::InternalError("a part was read that the plan had left out");
  }
};

absl::Status CopyRuns(const Node& node, const Runs& runs, std::byte* out, const Run& run) {
  ASSIGN_OR_RETURN(const Resident resident, node.Pin(run));
  Cuboid cuboid;
  Strides strides;
  for (const auto& [extent, step] : runs.loops) {
    cuboid.sides.push_back({.count = extent, .dst_step = step.dst});
    strides.push_back(step.src);
  }
  cuboid.sides.push_back({.count = runs.length, .dst_step = 1});
  strides.push_back(1);
  for (const auto& [src, dst] : runs.starts) {
    RETURN_IF_ERROR(run.CheckStop());
    cuboid.dst = dst;
    CopyCuboid(cuboid, runs.width, resident.data + ((src * runs.width) - resident.offset), strides,
               out);
  }
  return absl::OkStatus();
}

Node::Traits AsResident(Node::Traits traits) {
  traits.resident = true;
  return traits;
}

}  // namespace

bool Run::storage_waits() const { return storage != nullptr && storage->profile().waits; }

absl::Status Run::ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task) const {
  if (count == 1 || thread_count() == 1) {
    for (int64_t index = 0; index < count; ++index) {
      RETURN_IF_ERROR(CheckStop());
      RETURN_IF_ERROR(task(index));
    }
    return absl::OkStatus();
  }
  std::atomic<bool> failed = false;
  absl::Status first_error;  // written only by the task that sets `failed`
  std::atomic<int64_t> next = 0;
  const auto run_next = [&] {
    const int64_t index = next++;
    if (index >= count || failed.load(std::memory_order_relaxed)) return false;
    absl::Status status = CheckStop();
    if (status.ok()) status = task(index);
    if (!status.ok() && !failed.exchange(true)) first_error = std::move(status);
    return true;
  };
  // A stand-in for a thread that waits for storage must not take on more of this call's tasks.
  if (max_threads >= threads->threads() && storage == nullptr) {
    threads->ParallelFor(count, [&](int64_t) { run_next(); });
  } else {
    threads->ParallelFor(std::min<int64_t>(count, thread_count()), [&](int64_t) {
      while (run_next()) {
      }
    });
  }
  return first_error;
}

absl::Status Node::ReadRuns(const Runs& runs, std::byte* out, const Run& run) const {
  if (traits_.resident && run.by_boxes && !runs.loops.empty()) {
    return CopyRuns(*this, runs, out, run);
  }
  // A dense run can be of any length, and a stop must not wait for its end.
  constexpr int64_t kMostAtOnce = 16 << 20;
  return ForEachRun(runs, [&](ByteRange src, int64_t dst) {
    const absl::Span<std::byte> to(out + dst, src.size());
    for (int64_t done = 0; done < src.size(); done += kMostAtOnce) {
      RETURN_IF_ERROR(run.CheckStop());
      RETURN_IF_ERROR(Read(src.begin + done, to.subspan(done, kMostAtOnce), run));
    }
    return absl::OkStatus();
  });
}

absl::Status Node::Needs(const Runs& /*runs*/, const NeedVisitor& /*visitor*/) const {
  return absl::OkStatus();
}

absl::StatusOr<Resident> Node::Pin(const Run& /*run*/) const {
  return absl::InternalError("the node is not in memory");
}

Node::Traits Node::Above(const Node& input, int64_t size) {
  Traits traits = input.traits();
  traits.size = size;
  traits.resident = false;
  ++traits.depth;
  return traits;
}

Node::Traits Node::Beside(absl::Span<const NodePtr> parts) {
  Traits all;
  for (const NodePtr& part : parts) {
    const Traits& one = part->traits();
    all.size += one.size;
    all.grain = std::max(all.grain, one.grain);
    all.scratch_bytes = std::max(all.scratch_bytes, one.scratch_bytes);
    all.depth = std::max(all.depth, one.depth + 1);
    all.joins = std::max(all.joins, one.joins + 1);
    all.reductions = std::max(all.reductions, one.reductions);
    all.ways = std::max(all.ways, one.ways);
    all.streamed = all.streamed || one.streamed;
    all.backing = std::max(all.backing, one.backing);
  }
  return all;
}

int64_t Node::CutAtGrain(ByteRange wanted) const {
  if (wanted.end == size()) return size();
  const int64_t grain = traits_.grain;
  return std::min(std::max(wanted.end / grain, (wanted.begin / grain) + 1) * grain, size());
}

ResidentNode::ResidentNode(Traits traits) : Node(AsResident(traits)) {}

absl::Status ResidentNode::Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const {
  ASSIGN_OR_RETURN(const Resident resident, Pin(run));
  CopyPart(out.data(), {resident.data + (offset - resident.offset), out.size()},
           run.bypass_cache ? INT64_MAX : std::ssize(out));
  return absl::OkStatus();
}

NodePtr MakeMemoryNode(absl::Span<const std::byte> data) {
  return std::make_shared<MemoryNode>(data);
}

NodePtr MakeUnreadNode(int64_t size) { return std::make_shared<UnreadNode>(size); }

absl::Status ReadByElements(
    int64_t width, int64_t offset, absl::Span<std::byte> out,
    absl::FunctionRef<absl::Status(int64_t begin, int64_t end, std::byte* to)> read) {
  while (!out.empty()) {
    const int64_t first = offset / width;
    const int64_t skip = offset % width;
    int64_t size = std::ssize(out) / width * width;
    if (skip == 0 && size > 0) {
      RETURN_IF_ERROR(read(first, first + (size / width), out.data()));
    } else {
      std::array<std::byte, kMaxItemSize> element{};
      RETURN_IF_ERROR(read(first, first + 1, element.data()));
      size = std::min(width - skip, std::ssize(out));
      std::copy_n(element.begin() + skip, size, out.begin());
    }
    offset += size;
    out.remove_prefix(size);
  }
  return absl::OkStatus();
}

}  // namespace restride::internal
