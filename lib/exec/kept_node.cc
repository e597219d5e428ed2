#include "exec/kept_node.h"

#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal {
namespace {

class KeptNode final : public ResidentNode {
 public:
  explicit KeptNode(NodePtr input)
      : ResidentNode(TraitsOver(*input)),
        input_(std::move(input)),
        reach_(input_->Reach({0, size()})) {}

  absl::StatusOr<Resident> Pin(const Run& run) const override {
    const LockAside lock(mutex_);
    RETURN_IF_ERROR(failure_);
    if (!kept_) {
      ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size(), run.buffers));
      RETURN_IF_ERROR(failure_ = input_->Read(0, buffer.span(), run));
      kept_ = std::move(buffer);
    }
    return Resident{kept_->data()};
  }

  ByteRange Reach(ByteRange range) const override { return range.empty() ? ByteRange() : reach_; }

 private:
  static Traits TraitsOver(const Node& input) {
    Traits traits = Above(input, input.size());
    traits.grain = 1;
    traits.backing = Backing::kMemory;
    return traits;
  }

  const NodePtr input_;
  const ByteRange reach_;
  mutable Mutex mutex_;
  mutable absl::Status failure_ ABSL_GUARDED_BY(mutex_);  // so that not each thread tries in turn
  mutable std::optional<Buffer> kept_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

NodePtr MakeKeptNode(NodePtr input) { return std::make_shared<KeptNode>(std::move(input)); }

}  // namespace restride::internal
