#include "exec/sample_node.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal {

SampleNode::SampleNode(std::vector<NodePtr> items, Kept kept, const Terms& terms)
    : Node([&] {
        Traits traits = Beside(items);
        traits.size = traits.grain = terms.size;
        for (const auto& node : kept) {
          traits.backing = std::max(traits.backing, node->input().traits().backing);
          traits.scratch_bytes += Buffer::Footprint(node->size());
        }
        return traits;
      }()),
      items_(std::move(items)),
      kept_(std::move(kept)),
      terms_(terms) {
  for (const NodePtr& item : items_) reach_ = Hull(reach_, item->Reach({0, item->size()}));
}

SampleFault SampleNode::fault() const {
  const Lock lock(mutex_);
  return fault_;
}

absl::Status SampleNode::Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const {
  const LockAside lock(mutex_);
  if (std::ssize(out) == size()) return Compute(out.data(), run);
  if (held_.data() == nullptr) {
    ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size(), run.buffers));
    RETURN_IF_ERROR(Compute(buffer.data(), run));
    held_ = std::move(buffer);
  }
  std::copy_n(held_.data() + offset, out.size(), out.data());
  read_bytes_ += std::ssize(out);
  if (read_bytes_ == terms_.wanted.size()) held_ = Buffer();
  return absl::OkStatus();
}

absl::Status SampleNode::Needs(const Runs& runs, const NeedVisitor& visitor) const {
  const auto show = [&](const Node& node) {
    if (node.traits().backing < visitor.least) return absl::OkStatus();
    return node.Needs({1, node.size(), {}, {{0, 0}}}, visitor);
  };
  return ForEachRun(runs, [&](ByteRange range, int64_t /*dst*/) {
    if (range.begin > terms_.wanted.begin) return absl::OkStatus();
    for (const NodePtr& item : items_) RETURN_IF_ERROR(show(*item));
    for (const auto& node : kept_) RETURN_IF_ERROR(show(node->input()));
    return absl::OkStatus();
  });
}

absl::Status SampleNode::Compute(std::byte* out, Run run) const {
  if (terms_.one_thread) run.max_threads = 1;
  std::byte* to = out;
  for (int64_t i = 0; i < std::ssize(items_) && fault_.status.ok(); to += items_[i++]->size()) {
    absl::Status status = items_[i]->Read(0, absl::MakeSpan(to, items_[i]->size()), run);
    if (status.ok()) continue;
    if (!IsFaultOfData(status)) return status;
    if (!terms_.forgives) return Annotate(status, absl::StrFormat("samples[%d]", terms_.place));
    fault_ = {std::move(status), i};
  }
  for (const auto& node : kept_) node->Drop();
  if (items_.empty() || !fault_.status.ok()) std::fill_n(out, size(), std::byte{0});
  return absl::OkStatus();
}

}  // namespace restride::internal
