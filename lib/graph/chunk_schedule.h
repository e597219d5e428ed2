#ifndef RESTRIDE_GRAPH_CHUNK_SCHEDULE_H_
#define RESTRIDE_GRAPH_CHUNK_SCHEDULE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/mutex.h"
#include "exec/node.h"
#include "plan/builder.h"

namespace restride::internal {

// When one call loads which chunks. It walks the result in steps and asks the nodes what each step
// will need: once beforehand, to size the cache, and again just ahead of the reading, to load the
// chunks of many steps at once. Thread-safe.
class ChunkSchedule {
 public:
  struct Limits {
    int threads;
    int64_t memory_budget;
    int64_t step_bytes;   // the most of the result that is read at once
    int64_t other_bytes;  // that the call needs for anything but chunks
  };

  // For reading `range` of `root`, which is above `sources`.
  static absl::StatusOr<std::unique_ptr<ChunkSchedule>> Plan(NodePtr root, ByteRange range,
                                                             absl::Span<const NodePtr> sources,
                                                             const Limits& limits, Meter meter);

  int64_t cache_bytes() const { return room_ + (flight_ * scratch_bytes_); }
  int64_t memory_bytes() const { return cache_bytes() + held_bytes_; }
  int flight() const { return flight_; }  // the chunks that may be on their way at once
  double cost() const { return cost_; }   // as for a Route

  // One line, for people to read.
  std::string Describe() const;

  // Loads into the run's cache what reading from `offset` needs, and says how far that reaches.
  absl::StatusOr<int64_t> LoadFrom(int64_t offset, const Run& run) const;

 private:
  ChunkSchedule(NodePtr root, ByteRange range, int64_t step_bytes);

  ByteRange StepAt(int64_t offset) const;

  const NodePtr root_;
  const ByteRange range_;
  const int64_t step_bytes_;
  int64_t room_ = 0;           // for decoded chunks
  int64_t scratch_bytes_ = 0;  // for each in flight
  int64_t held_bytes_ = 0;     // by the sources
  int flight_ = 1;
  double chunks_ = 0;
  double decodes_ = 0;
  double cost_ = 0;
  int64_t wanted_bytes_ = 0;  // the room in which each chunk would be decoded once
  bool estimated_ = false;    // from the start of a long range
  mutable Mutex mutex_;
  mutable ByteRange loaded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal

#endif  // RESTRIDE_GRAPH_CHUNK_SCHEDULE_H_
