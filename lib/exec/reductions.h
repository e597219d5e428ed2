#ifndef RESTRIDE_EXEC_REDUCTIONS_H_
#define RESTRIDE_EXEC_REDUCTIONS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/meter.h"
#include "exec/pass.h"

namespace restride::internal {

class ReductionNode;
class ReductionPass;
class Scheduler;
class Turn;
struct ReductionPlan;

// Makes the nodes of one call's reductions, and counts what they will take. They outlive it.
//
// The scheduler above a reduction would see a few bytes that need all of the input at once. So one
// with a large input from storage loads that itself. Those take turns, each on all threads, and so
// share their memory however many they are.
class Reductions {
 public:
  struct Terms {
    int threads;
    bool may_have_prelude;
    int64_t left_for_root_bytes;  // by those that decode while the root does
    int64_t held_bytes;           // for the results of all of them
    int64_t state_bytes;          // for each
    int64_t ahead_bytes;
    // The room for decoding, if the call has that much more to hold.
    std::function<int64_t(int64_t other_bytes)> block_bytes;
    std::function<void(const Scheduler&)> note_scheduler;
    Meter meter;
  };

  explicit Reductions(Terms terms);

  absl::StatusOr<NodePtr> MakeNode(const std::shared_ptr<const ReductionPass>& pass, NodePtr input,
                                   Demand demand);

  // Beside their scratch: what they hold while the root is read, and what more they hold before.
  int64_t memory_bytes() const;
  int64_t opening_bytes() const { return opener_bytes_ + company_bytes_; }
  double input_bytes() const { return input_bytes_; }  // that they will read, roughly

  // Computes the results that are held, each on all threads, before many threads come to wait for
  // one. It is thread-safe, and quick from its second call on.
  std::function<absl::Status(const Run&)> Opening() const;

  // What reductions of an upload must have read from front to back before any result is, so that
  // the upload can slide past them. Its bytes mean nothing. Null if there is no such.
  NodePtr Prelude() const;

 private:
  // Reductions of one part of the upload, which go through it side by side.
  struct Company {
    std::vector<std::shared_ptr<const ReductionNode>> nodes;
    ByteRange reach;
    int reductions_below;
    int64_t memory_bytes = 0;
  };

  void ChooseWay(ReductionPlan& plan, const Demand& demand) const;
  void SetLimits(ReductionPlan& plan);
  void JoinCompany(std::shared_ptr<const ReductionNode> node, int64_t memory_bytes);
  int64_t room_to_hold() const;

  const Terms terms_;
  double input_bytes_ = 0;
  int64_t held_bytes_ = 0;
  int64_t own_bytes_ = 0;                     // of those that do not end within one turn
  std::vector<std::shared_ptr<Turn>> turns_;  // by the number of reductions below
  std::vector<Company> companies_;
  int64_t opener_bytes_ = 0;   // of the largest
  int64_t company_bytes_ = 0;  // of the largest
  std::vector<std::shared_ptr<const ReductionNode>> openers_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_REDUCTIONS_H_
