#ifndef RESTRIDE_EXEC_LOADER_H_
#define RESTRIDE_EXEC_LOADER_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <future>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "exec/fetch.h"
#include "exec/round.h"

namespace restride::internal {

using Bookmarks = absl::flat_hash_map<const Source*, Buffer>;

// Carries out one round. Threads take its steps in turn: each decodes the blocks that its step is
// the first to need, reads the step while they are in its cache, and drops those that are spent.
// Where storage keeps it waiting, the encoded bytes are fetched ahead, in batches, and a step
// begins as soon as its own have come.
class Loader {
 public:
  struct Room {
    int64_t block_bytes;  // a step waits for those before it, rather than exceed this
    int decoders;         // that there is scratch for
  };

  // The node and the bookmarks must outlive it.
  Loader(const Node& node, Round round, Room room, const Bookmarks& bookmarks);

  const Round& round() const { return round_; }
  Backing least_backing() const { return round_.least_backing; }

  // From now on it fetches ahead, and holds this much more for that.
  void FetchAhead(int64_t bytes) { batch_bytes_ = bytes / 2; }
  // With that much, all of the round is one batch, as far as memory decides.
  int64_t ample_ahead_bytes() const { return ample_ahead_bytes_; }

  // For one thread, which reads the round from front to back. After an error it is of no more use.
  absl::Status Read(int64_t offset, absl::Span<std::byte> out, Run run);

  // For the nodes that a step reads, on any thread. The first is false if the round does not have
  // those elements at that step. The second then loads the block just for them.
  absl::StatusOr<bool> Copy(const Source& source, int64_t index, const Cuboid& within,
                            std::byte* out, const Run& run);
  absl::Status CopyUnscheduled(const Source& source, int64_t index, const Cuboid& within,
                               std::byte* out, const Run& run);

 private:
  // Until it is ready, it belongs to the one thread that fetches or loads its block.
  struct Slot {
    std::optional<Fetched> fetched;
    absl::Status error;
    std::atomic<bool> ready = false;
  };

  absl::Status ReadSteps(ByteRange range, std::byte* out, const Run& run);
  absl::Status ReadStep(int step, ByteRange range, std::byte* out, Run run);
  std::optional<int> BeginStep(int end);
  void EndStep(int step, bool whole, bool failed);
  absl::Status LoadUpTo(int end, const Run& run);
  absl::Status Load(Round::Block& block, std::optional<Fetched> fetched, std::byte* bookmarks,
                    const Run& run);
  // Returns the first step whose blocks are not all at hand, which comes after `step`.
  absl::StatusOr<int> FetchFor(int step, const Run& run);
  void BeginBatch(const Run& run);
  absl::Status FetchBatch(const std::vector<int>& numbers, int end, int64_t spare_bytes,
                          const Run& run);

  const Node& node_;
  Round round_;
  const Room room_;
  const Bookmarks& bookmarks_;
  std::vector<Slot> slots_;                // for each block
  std::vector<std::vector<int>> last_of_;  // the blocks that each step is the last to need
  Buffer staged_;                          // all of a reordered round
  std::atomic<int> loaded_end_ = 0;        // of the blocks that some thread has taken on

  Mutex mutex_;
  std::condition_variable changed_;
  int next_step_ ABSL_GUARDED_BY(mutex_) = 0;
  int begun_end_ ABSL_GUARDED_BY(mutex_) = 0;  // a step may take several reads
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
  int decoding_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<int> running_ ABSL_GUARDED_BY(mutex_);  // steps
  std::vector<int> spent_ ABSL_GUARDED_BY(mutex_);    // blocks that only those may still need

  int64_t ample_ahead_bytes_ = 0;
  int64_t batch_bytes_ = 0;
  int batch_begin_ = 0;
  int batch_end_ = 0;
  std::condition_variable arrived_;
  int fetched_end_ ABSL_GUARDED_BY(mutex_) = 0;  // no block before it is still being fetched
  bool fetching_ ABSL_GUARDED_BY(mutex_) = false;
  std::future<absl::Status> batch_;  // last, since its thread uses the members above
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_LOADER_H_
