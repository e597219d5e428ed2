#ifndef RESTRIDE_GRAPH_BUDGET_H_
#define RESTRIDE_GRAPH_BUDGET_H_

#include <algorithm>
#include <cstdint>

namespace restride::internal {

// How one call divides the server's memory budget, in sixteenths:
//
//    1  is left to other clients
//    4  at most for two slabs: one is computed while the other is sent
//    4  at most for the scratch of its threads and what their samples keep, beyond which it uses
//    fewer
//   10  at most for tensors that are kept: 2 for a modest saving of work, and 4 to decode less
//   11  at most for decoded blocks, which get what the request and all of the above leave
//    4  at most for the results that reductions hold, and as much for the state of one
//    1  at most for blocks that are fetched ahead, if there is room when storage keeps it waiting
//
// Nearly every call takes far less, since each part is only as large as it needs to be.
class Budget {
 public:
  explicit Budget(int64_t bytes) : sixteenth_(bytes / 16) {}

  int64_t call() const { return 15 * sixteenth_; }
  int64_t slab() const { return 2 * sixteenth_; }
  int64_t scratch() const { return 4 * sixteenth_; }
  int64_t kept() const { return 10 * sixteenth_; }
  int64_t cheaply_kept() const { return std::min<int64_t>(2 * sixteenth_, 64 << 20); }
  int64_t kept_decoded() const { return std::min<int64_t>(4 * sixteenth_, 1 << 30); }
  int64_t reduced() const { return std::min<int64_t>(4 * sixteenth_, 1 << 30); }
  int64_t ahead() const { return std::min<int64_t>(sixteenth_, 256 << 20); }

  // With less than a sixteenth, blocks would be decoded too often for the call to be worth serving.
  int64_t blocks(int64_t other_bytes) const {
    return std::clamp(call() - ahead() - other_bytes, sixteenth_, 11 * sixteenth_);
  }

 private:
  int64_t sixteenth_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_GRAPH_BUDGET_H_
