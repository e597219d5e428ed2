#ifndef RESTRIDE_EXEC_NODE_H_
#define RESTRIDE_EXEC_NODE_H_

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/buffer.h"
#include "base/byte_range.h"
#include "base/stop_token.h"
#include "exec/cuboids.h"
#include "restride/thread_pool.h"

namespace restride::internal {

class Loader;
class Source;
class Storage;

// What one call lends to the nodes that work for it. Nothing is owned, and any may be null.
struct Run {
  ThreadPool* threads = nullptr;
  BufferPool* buffers = nullptr;
  const StopToken* stop = nullptr;
  const Storage* storage = nullptr;  // that the call's files are in
  // Adds to the call's reservation, if there is room at once. Without it there always is.
  const std::function<bool(int64_t bytes)>* grow = nullptr;
  int max_threads = INT_MAX;
  Loader* loader = nullptr;   // with the blocks that were scheduled for
  int step = 0;               // this step of its round
  bool by_boxes = false;      // runs with loops are boxes, even if there is no loader
  bool bypass_cache = false;  // the read is part of one that is too large for the cache

  // Whether a pass had better hand runs with loops on together than read each by itself.
  bool reads_boxes() const { return by_boxes || loader != nullptr; }

  int thread_count() const {
    return threads != nullptr ? std::min(threads->threads(), max_threads) : 1;
  }
  absl::Status CheckStop() const { return stop != nullptr ? stop->Check() : absl::OkStatus(); }
  bool storage_waits() const;  // may become true during the call

  // Runs the tasks on the threads. After an error or a stop, no more of them start.
  absl::Status ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task) const;
};

// Runs that are no further apart than this are read in one call: a page costs less than a call.
inline constexpr int64_t kMaxGapBytes = 4096;

// Enough work to be worth handing to another thread, and little enough to stay in its cache.
inline constexpr int64_t kTaskBytes = 256 << 10;

// A longer read has tasks enough for all the threads.
inline constexpr int64_t kMostBytesForOneThread = 2 << 20;

// Bytes of a node that lie in memory.
struct Resident {
  const std::byte* data = nullptr;
  int64_t offset = 0;  // the byte of the node that `data` points at; it starts an element
};

// Where the bytes of a node come from in the end. Of several, the last in this list counts.
enum class Backing : uint8_t {
  kMemory,
  kFiles,   // as they lie there, so a gap costs only its bytes
  kBlocks,  // that must be decoded, so a gap may cost a whole block
};

// Is shown what a read will need, perhaps more than once. An error ends the walk.
struct NeedVisitor {
  Backing least;  // it has no use for needs with less of a backing
  absl::FunctionRef<absl::Status(const Source* source, int64_t block, const Cuboid& within)> visit;
  // Is called where the walk forks, since it may fork very often without meeting any need.
  absl::FunctionRef<absl::Status()> fork = absl::OkStatus;
};

class Node;
using NodePtr = std::shared_ptr<const Node>;

// The bytes of a dense tensor, of which any range can be read. Inputs, passes and joins are all
// nodes, so a later pass asks an earlier one only for what it needs. The bits never depend on the
// range or on the threads. Thread-safe.
class Node {
 public:
  struct Traits {
    int64_t size = 0;
    bool resident = false;      // Pin works
    int64_t grain = 1;          // reads shorter than this may repeat work; see Cut
    int64_t scratch_bytes = 0;  // what one thread holds during a read, here and below
    int depth = 0;              // of the nodes below
    int joins = 0;              // on the way down that has most
    int reductions = 0;         // likewise; a read of one keeps all threads busy, however short
    int64_t ways = 1;       // down from one element, through operands, to what is stored or held
    bool ordered = false;   // it is read in its order, and one step at a time
    bool streamed = false;  // something here or below is an upload
    Backing backing = Backing::kMemory;

    // Whether it goes straight from memory to the output, and so can as well write anywhere.
    bool direct() const { return backing == Backing::kMemory && scratch_bytes == 0; }
  };

  virtual ~Node() = default;

  const Traits& traits() const { return traits_; }
  int64_t size() const { return traits_.size; }

  // Fills all of `out`, which lies within the node and is not empty, or fails.
  virtual absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const = 0;

  // As a Read of each run.
  virtual absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const;

  // Shows which boxes of which blocks reading `runs` takes, and reads nothing. Its cost follows the
  // boxes and indices, not the elements. It may show too much; too little only makes a read slow.
  virtual absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const;

  // For a resident node, in place of Read. It holds for the ranges that could be read now.
  virtual absl::StatusOr<Resident> Pin(const Run& run) const;

  // Where a read of `wanted` had best end: at wanted.end or a little before. If that would leave it
  // nothing, then later, but at most a grain after it begins.
  virtual int64_t Cut(ByteRange wanted) const { return wanted.end; }

  // The bytes of the call's upload that reading `range` may touch. It grows with the range.
  virtual ByteRange Reach(ByteRange /*range*/) const { return {}; }

  // Where a byte comes from in the order of storage, roughly. Only differences mean anything.
  virtual int64_t PlaceOf(int64_t offset) const { return offset; }

 protected:
  explicit Node(const Traits& traits) : traits_(traits) {}

  // The traits of a node of `size` bytes that passes reads on to `input`.
  static Traits Above(const Node& input, int64_t size);

  // Those of one that passes each read on to some of `parts`, which lie end to end.
  static Traits Beside(absl::Span<const NodePtr> parts);

  // A Cut at multiples of the grain.
  int64_t CutAtGrain(ByteRange wanted) const;

 private:
  Traits traits_;
};

// A node that is read by copying from where it is pinned.
class ResidentNode : public Node {
 public:
  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const final;

 protected:
  explicit ResidentNode(Traits traits);
};

// `data` must outlive the node.
NodePtr MakeMemoryNode(absl::Span<const std::byte> data);

// Stands in for a tensor of which the call needs nothing.
NodePtr MakeUnreadNode(int64_t size);

// Fills `out`, which need not start or end on an element, by calls for whole ones: [begin, end).
absl::Status ReadByElements(
    int64_t width, int64_t offset, absl::Span<std::byte> out,
    absl::FunctionRef<absl::Status(int64_t begin, int64_t end, std::byte* to)> read);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_NODE_H_
