#ifndef RESTRIDE_EXEC_SCHEDULER_H_
#define RESTRIDE_EXEC_SCHEDULER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "base/meter.h"
#include "base/mutex.h"
#include "exec/loader.h"

namespace restride::internal {

// Its input's bytes, with whatever they need from storage loaded round by round. Only the range may
// be read, and it is quickest from front to back. Plain files on storage that answers at once are
// read as they are.
class Scheduler final : public Node {
 public:
  struct Limits {
    int threads;
    int64_t block_bytes;  // for decoded blocks, and for decoding them
    int64_t ahead_bytes;  // for encoded ones, which it asks for only if storage keeps it waiting
  };

  // Plans all of the range, or the start of one that would take long.
  static absl::StatusOr<std::shared_ptr<const Scheduler>> Plan(NodePtr input, ByteRange range,
                                                               const Limits& limits, Meter meter);

  // To be reserved. Rounds that were not planned ask for more if they need it.
  int64_t memory_bytes() const { return forecast_.memory_bytes; }
  double cost() const { return forecast_.cost; }  // of decoding, as bytes moved

  // For people to read: one line, or none if nothing is decoded.
  const std::string& Describe() const { return forecast_.text; }

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override;
  int64_t Cut(ByteRange wanted) const override { return input_->Cut(wanted); }
  ByteRange Reach(ByteRange range) const override { return input_->Reach(range); }

 private:
  struct Forecast {
    int64_t memory_bytes = 0;
    double cost = 0;
    std::string text;
  };

  // What changes as the range is read.
  struct Progress {
    int64_t position = 0;
    int64_t length = INT64_MAX;  // to try for the next round
    // Of the call's reservation.
    int64_t room_bytes = 0;
    int64_t plan_bytes = 0;
    int64_t ahead_bytes = 0;
    absl::flat_hash_set<const Source*> sources;  // that have been read, and hold
    int64_t held_bytes = 0;                      // this much of the room
    std::optional<Round> first_round;
    Bookmarks bookmarks;
    std::unique_ptr<Loader> loader;
  };

  Scheduler(NodePtr input, ByteRange range, const Limits& limits);

  absl::Status MakeForecast(Meter meter) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Leaves no loader if there is no room for one, and the input can do without.
  absl::Status BeginRound(const Run& run) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Round> NextRound(int64_t most_bytes, const Run& run) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The least room for a round, and the most that it has use for.
  std::pair<int64_t, int64_t> RoomFor(const Round& round) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const NodePtr input_;
  const ByteRange range_;
  const Limits limits_;
  Forecast forecast_;
  mutable Mutex mutex_;
  mutable Progress progress_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_SCHEDULER_H_
