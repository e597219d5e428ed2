#include "exec/join_node.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/errors.h"
#include "kernels/traversal.h"

namespace restride::internal {
namespace {

// A join asks the parts at both ends of a range for their reach, which doubles with each level.
constexpr int kMostJoinsAsked = 4;

class JoinNode final : public Node {
 public:
  // No part is empty.
  explicit JoinNode(std::vector<NodePtr> parts) : Node(Beside(parts)), parts_(std::move(parts)) {
    starts_.reserve(parts_.size() + 1);
    for (const NodePtr& part : parts_) starts_.push_back(starts_.back() + part->size());
    if (!traits().streamed) return;
    absl::flat_hash_map<const Node*, ByteRange> known;  // a part may be named any number of times
    for (const NodePtr& part : parts_) {
      const auto [found, is_new] = known.try_emplace(part.get());
      if (is_new) found->second = part->Reach({0, part->size()});
      reaches_.push_back(found->second);
    }
    hulls_ = HullIndex(std::ssize(parts_), [this](int64_t i) { return reaches_[i]; });
  }

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    const ByteRange range{offset, offset + std::ssize(out)};
    Run of_parts = run;
    of_parts.bypass_cache =
        traits().direct() && (run.bypass_cache || ShouldBypassCache(range.size()));
    const auto read = [&](ByteRange task) {
      for (int64_t i = PartAt(task.begin); starts_[i] < task.end; ++i) {
        const ByteRange within = Within(i, task);
        RETURN_IF_ERROR(run.CheckStop());
        RETURN_IF_ERROR(parts_[i]->Read(
            within.begin, out.subspan(starts_[i] + within.begin - offset, within.size()),
            of_parts));
      }
      return absl::OkStatus();
    };
    if (run.thread_count() == 1 || range.size() <= kTaskBytes) return read(range);
    std::vector<int64_t> cuts = {range.begin};
    while (cuts.back() < range.end) {
      const ByteRange wanted{cuts.back(), cuts.back() + kTaskBytes};
      cuts.push_back(wanted.end < range.end ? std::min(Cut(wanted), range.end) : range.end);
    }
    return run.ForEach(std::ssize(cuts) - 1,
                       [&](int64_t i) { return read({cuts[i], cuts[i + 1]}); });
  }

  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    if (!run.reads_boxes() || runs.loops.empty()) return Node::ReadRuns(runs, out, run);
    return ByParts(runs, [&](const Node& part, const Runs& within) {
      return part.ReadRuns(within, out, run);
    });
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    RETURN_IF_ERROR(visitor.fork());
    return ByParts(runs, [&](const Node& part, const Runs& within) {
      return part.traits().backing < visitor.least ? absl::OkStatus() : part.Needs(within, visitor);
    });
  }

  int64_t Cut(ByteRange wanted) const override {
    const int64_t last = PartAt(wanted.end - 1);
    const int64_t cut = starts_[last] + parts_[last]->Cut(Within(last, wanted));
    return cut > wanted.end && starts_[last] > wanted.begin ? starts_[last] : cut;
  }

  ByteRange Reach(ByteRange range) const override {
    if (range.empty() || !traits().streamed) return {};
    const auto of_end = [&](int64_t i) {
      const ByteRange within = Within(i, range);
      const bool ask =
          within.size() < parts_[i]->size() && parts_[i]->traits().joins <= kMostJoinsAsked;
      return ask ? parts_[i]->Reach(within) : reaches_[i];
    };
    const int64_t first = PartAt(range.begin);
    const int64_t last = PartAt(range.end - 1);
    if (first == last) return of_end(first);
    return Hull(Hull(of_end(first), of_end(last)),
                hulls_.Over(first + 1, last, [this](int64_t i) { return reaches_[i]; }));
  }

  int64_t PlaceOf(int64_t offset) const override {
    const int64_t part = PartAt(offset);
    return starts_[part] + parts_[part]->PlaceOf(offset - starts_[part]);
  }

 private:
  using PartVisitor = absl::FunctionRef<absl::Status(const Node& part, const Runs& within)>;

  // Cuts runs into some that each lie in one part.
  absl::Status ByParts(const Runs& runs, PartVisitor visit) const {
    Piece nest{.origin = {}, .loops = {runs.loops.begin(), runs.loops.end()}};
    for (const auto& [src, dst] : runs.starts) {
      nest.origin = {.dst = dst, .src = src};
      RETURN_IF_ERROR(CutNest(nest, runs.width, runs.length, visit));
    }
    return absl::OkStatus();
  }

  absl::Status CutNest(const Piece& nest, int64_t width, int64_t length, PartVisitor visit) const {
    const auto [low, high] = RangeOf(nest, &Coord::src);
    const ByteRange hull{low * width, (high + length) * width};
    const int64_t first = PartAt(hull.begin);
    if (hull.end <= starts_[first + 1]) {
      const int64_t src = nest.origin.src - (starts_[first] / width);
      return visit(*parts_[first], {width, length, nest.loops, {{src, nest.origin.dst}}});
    }
    if (low == high) {
      for (int64_t i = first; starts_[i] < hull.end; ++i) {
        const ByteRange within = Within(i, hull);
        const int64_t dst = nest.origin.dst + ((starts_[i] + within.begin - hull.begin) / width);
        RETURN_IF_ERROR(visit(
            *parts_[i], {width, within.size() / width, nest.loops, {{within.begin / width, dst}}}));
      }
      return absl::OkStatus();
    }
    const auto* const coarsest = std::ranges::max_element(nest.loops, {}, [](const Loop& loop) {
      return loop.extent > 1 ? std::abs(loop.step.src) : 0;
    });
    const size_t loop = coarsest - nest.loops.begin();
    const int64_t half = coarsest->extent / 2;
    RETURN_IF_ERROR(CutNest(Narrowed(nest, loop, 0, half), width, length, visit));
    return CutNest(Narrowed(nest, loop, half, coarsest->extent - half), width, length, visit);
  }

  int64_t PartAt(int64_t offset) const {
    return std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1;
  }

  ByteRange Within(int64_t part, ByteRange range) const {
    return Overlap(range, {starts_[part], starts_[part + 1]}) - starts_[part];
  }

  const std::vector<NodePtr> parts_;
  std::vector<int64_t> starts_ = {0};  // of each part, and then the end
  std::vector<ByteRange> reaches_;     // of each whole part, if there is an upload
  HullIndex hulls_;
};

}  // namespace

NodePtr MakeJoinNode(std::vector<NodePtr> parts) {
  std::erase_if(parts, [](const NodePtr& part) { return part->size() == 0; });
  return parts.size() == 1 ? parts[0] : std::make_shared<JoinNode>(std::move(parts));
}

}  // namespace restride::internal
