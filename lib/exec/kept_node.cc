#include "exec/kept_node.h"

#include <utility>

#include "base/errors.h"
#include "base/stand_in.h"

namespace restride::internal {

KeptNode::KeptNode(NodePtr input)
    : ResidentNode([&] {
        Traits traits = Above(*input, input->size());
        traits.grain = traits.ways = 1;
        traits.backing = Backing::kMemory;
        return traits;
      }()),
      input_(std::move(input)),
      reach_(input_->Reach({0, size()})) {}

absl::StatusOr<Resident> KeptNode::Pin(const Run& run) const {
  const LockAside lock(mutex_);
  RETURN_IF_ERROR(failure_);
  if (!kept_) {
    ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size(), run.buffers));
    RETURN_IF_ERROR(failure_ = input_->Read(0, buffer.span(), run));
    kept_ = std::move(buffer);
  }
  return Resident{kept_->data()};
}

void KeptNode::Drop() const {
  const Lock lock(mutex_);
  kept_.reset();
}

}  // namespace restride::internal
