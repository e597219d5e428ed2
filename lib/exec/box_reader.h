#ifndef RESTRIDE_EXEC_BOX_READER_H_
#define RESTRIDE_EXEC_BOX_READER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "exec/node.h"
#include "exec/stage_input.h"

namespace restride::internal {

// Runs boxes of a stage whose input is not in memory. It reads what they need, in the input's
// order, one buffer full at a time. For one thread.
class BoxReader {
 public:
  // `capacity` bounds the size of the buffer: at least one element.
  BoxReader(const Stage& stage, const Node& input, const Run& run,
            int64_t capacity = kReadScratchBytes);

  // The most memory that a reader for this stage holds.
  static int64_t ScratchBytes(const Stage& stage);

  // What it costs, in bytes moved, that so much output has its gathered items asked for one by one,
  // as it has in a scheduled call.
  static double CostOfItems(const Stage& stage, double output_bytes);

  // `output` points at the element whose dst is 0. None of the boxes is a fill.
  absl::Status ReadAndRun(Boxes boxes, std::byte* output);

  // Shows what ReadAndRun needs for these boxes, or for any parts of them, in a scheduled call.
  static absl::Status Needs(const Stage& stage, const Node& input, Boxes boxes,
                            const NeedVisitor& visitor);

 private:
  using Request = Runs::Start;  // one read of a gather

  // Each of these is false if the box is too large for it, and must be halved.
  absl::StatusOr<bool> TryBox(const Piece& box, std::byte* output);
  absl::StatusOr<bool> TryNest(const Reads& reads, const Piece& box, std::byte* output);
  absl::StatusOr<bool> TryItems(const Piece& box, std::byte* output);

  // These read runs of `run` elements into `to`, as the loops say.
  absl::Status ReadNest(absl::Span<const Loop> loops, const Coord& at, int64_t run,
                        std::byte* to) const;
  absl::Status ReadPicked(absl::Span<const Loop> loops, const Coord& at, int64_t run,
                          std::byte* to);

  // Reads sorted neighbours in one call.
  absl::Status ReadMerged(absl::Span<const Request> requests, int64_t run, std::byte* to);
  absl::StatusOr<std::byte*> Reserve(Buffer& buffer, int64_t elements, int64_t most_bytes) const;

  const Stage& stage_;
  const Node& input_;
  const Run& run_;
  const int64_t item_size_;
  const int64_t capacity_;  // in elements
  // The input is loaded ahead, so no more may be read than Needs has shown.
  const bool scheduled_;
  Buffer scratch_;
  Buffer merged_;  // for neighbours that are read in one call
  std::vector<Request> requests_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_BOX_READER_H_
