#ifndef RESTRIDE_EXEC_SAMPLE_NODE_H_
#define RESTRIDE_EXEC_SAMPLE_NODE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "exec/kept_node.h"

namespace restride::internal {

// What is wrong with a sample, if anything, and for which of the results that was found.
struct SampleFault {
  absl::Status status{};
  int64_t result = 0;
};

// All that one sample of a map has in the results, end to end. It is computed whole, however little
// of it is read, since a file may be damaged in one place only: so whether it is good does not
// depend on the range.
class SampleNode final : public Node {
 public:
  using Kept = std::vector<std::shared_ptr<const KeptNode>>;

  struct Terms {
    int64_t place;  // for errors
    int64_t size;
    ByteRange wanted;  // that will be read, each byte once
    bool forgives;     // a fault of its data gives zeros, and no error
    bool one_thread;   // other samples keep the other threads busy
  };

  // Without items it is zeros. If it is read in parts, it holds all of itself until the last.
  // `kept` lie below the items and serve no other sample, so it frees them once it is computed.
  SampleNode(std::vector<NodePtr> items, Kept kept, const Terms& terms);

  // Once some of it has been read.
  SampleFault fault() const;

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override;
  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override;
  int64_t Cut(ByteRange /*wanted*/) const override { return size(); }
  ByteRange Reach(ByteRange range) const override { return range.empty() ? ByteRange() : reach_; }

 private:
  absl::Status Compute(std::byte* out, Run run) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::vector<NodePtr> items_;
  const Kept kept_;
  const Terms terms_;
  ByteRange reach_;
  mutable Mutex mutex_;
  mutable SampleFault fault_ ABSL_GUARDED_BY(mutex_);
  mutable Buffer held_ ABSL_GUARDED_BY(mutex_);
  mutable int64_t read_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_SAMPLE_NODE_H_
