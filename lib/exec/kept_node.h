#ifndef RESTRIDE_EXEC_KEPT_NODE_H_
#define RESTRIDE_EXEC_KEPT_NODE_H_

#include <optional>

#include "base/mutex.h"
#include "exec/node.h"

namespace restride::internal {

// Reads all of its input, which is not empty, into memory when it is first needed, and then serves
// every read from there. It shows no needs: the input must be a scheduler, or be shown by whoever
// reads.
class KeptNode final : public ResidentNode {
 public:
  explicit KeptNode(NodePtr input);

  const Node& input() const { return *input_; }

  // Frees the memory, while nothing reads the node.
  void Drop() const;

  absl::StatusOr<Resident> Pin(const Run& run) const override;
  ByteRange Reach(ByteRange range) const override { return range.empty() ? ByteRange() : reach_; }

 private:
  const NodePtr input_;
  const ByteRange reach_;
  mutable Mutex mutex_;
  mutable absl::Status failure_ ABSL_GUARDED_BY(mutex_);  // so that not each thread tries in turn
  mutable std::optional<Buffer> kept_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_KEPT_NODE_H_
