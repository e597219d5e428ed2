#ifndef RESTRIDE_EXEC_REDUCTION_NODE_H_
#define RESTRIDE_EXEC_REDUCTION_NODE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/meter.h"
#include "exec/pass.h"

namespace restride::internal {

class ReductionPass;
class Scheduler;

// Makes the nodes of one call's reductions, and counts what they will take. They outlive it.
//
// The scheduler above a reduction would see a few bytes that need all of the input at once. So one
// with a large input from storage loads that itself. Those take turns, each on all threads, and so
// share their memory however many they are.
class Reductions {
 public:
  struct Terms {
    int threads;
    int64_t held_bytes;   // for the results of all of them
    int64_t state_bytes;  // for each
    int64_t ahead_bytes;
    // The room for decoding, if the call has that much more to hold.
    std::function<int64_t(int64_t other_bytes)> block_bytes;
    std::function<void(const Scheduler&)> note_scheduler;
    Meter meter;
  };

  struct Turn;

  explicit Reductions(Terms terms);

  absl::StatusOr<NodePtr> MakeNode(std::shared_ptr<const ReductionPass> pass, NodePtr input,
                                   Demand demand);

  // Beside their scratch.
  int64_t memory_bytes() const;
  double input_bytes() const { return input_bytes_; }  // that they will read, roughly

  // Computes the results that are held, each on all threads, before many threads come to wait for
  // one. It is thread-safe, and quick from its second call on.
  std::function<absl::Status(const Run&)> Opening() const;

  // What reductions of an upload must have read from front to back before any result is, so that
  // the upload can slide past them. Its bytes mean nothing. Null if there is no such.
  NodePtr Prelude() const;

 private:
  const Terms terms_;
  double input_bytes_ = 0;
  int64_t held_bytes_ = 0;
  int64_t own_bytes_ = 0;                     // of those that do not end within one turn
  std::vector<std::shared_ptr<Turn>> turns_;  // by the number of reductions below
  std::vector<NodePtr> preludes_;
  std::vector<std::pair<NodePtr, int64_t>> openers_;  // each with a byte that it holds
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_REDUCTION_NODE_H_
