#include "exec/kept_node.h"

#include <atomic>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/mutex.h"

namespace restride::internal {
namespace {

class KeptNode final : public ResidentNode {
 public:
  explicit KeptNode(NodePtr input)
      : ResidentNode(TraitsOver(*input)),
        input_(std::move(input)),
        reach_(input_->Reach({0, size()})) {}

  absl::StatusOr<Resident> Pin(const Run& run) const override {
    const Lock lock(mutex_);
    if (!kept_) {
      ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size(), run.buffers));
      RETURN_IF_ERROR(input_->Read(0, buffer.span(), run));
      kept_ = std::move(buffer);
    }
    return Resident{kept_->data()};
  }

  absl::Status Foresee(ByteRange /*range*/, ChunkVisitor visit) const override {
    // Only the first read needs any, and it needs so many that it gets them as it goes.
    return foreseen_.exchange(true) ? absl::OkStatus() : input_->Foresee({0, size()}, visit);
  }

  ByteRange Reach(ByteRange range) const override { return range.empty() ? ByteRange() : reach_; }

 private:
  static Traits TraitsOver(const Node& input) {
    Traits traits = Above(input, input.size());
    traits.grain = 1;
    return traits;
  }

  const NodePtr input_;
  const ByteRange reach_;
  mutable std::atomic<bool> foreseen_ = false;
  mutable Mutex mutex_;
  mutable std::optional<Buffer> kept_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

NodePtr MakeKeptNode(NodePtr input) { return std::make_shared<KeptNode>(std::move(input)); }

}  // namespace restride::internal
