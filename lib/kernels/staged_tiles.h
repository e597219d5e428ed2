// A large transpose whose output bypasses the cache. Reading a tile and then writing it would leave
// each direction of memory idle half of the time. So one tile's input is copied to a buffer, a few
// lines at a time, between the rows that the tile before it writes.
#ifndef RESTRIDE_KERNELS_STAGED_TILES_H_
#define RESTRIDE_KERNELS_STAGED_TILES_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/copy_kernel.h"
#include "kernels/traversal.h"

namespace restride::internal {

// What remains to be copied of some runs, each of a line or more.
struct Intake {
  std::byte* dst = nullptr;
  const std::byte* src = nullptr;
  Dim runs{.extent = 0};
  int64_t size = 0;
  int64_t prefetch = 0;
  int64_t done = 0;  // bytes of the first run
};

// A piece of each of some rows. An end of it that is not the row's own moves back to a line's
// start.
struct Strip {
  std::byte* dst;
  const std::byte* src;
  Dim rows;
  int64_t size;
  bool starts_rows;
  bool ends_rows;
};

// Writes a strip past the cache, and copies up to `lines` lines of `intake` before each row.
using RelayKernel = void (*)(const Strip& strip, Intake& intake, int64_t lines);
// For the best instruction set of this CPU. Null if it has no vectors.
RelayKernel GetRelayKernel();

class StagedTiles {
 public:
  // Nothing, if the plane would not gain. Its kernel takes no block with a side under `fewest`.
  static std::optional<StagedTiles> For(const Plane& plane, int64_t fewest);

  // The plane as its kernel sees it: from a staged tile to a strip.
  CopyParams KernelParams() const;

  void Run(CopyKernel kernel, const CopyParams& params, std::byte* dst, const std::byte* src) const;

 private:
  struct Tile {
    std::byte* dst = nullptr;  // the start of its first row
    std::byte* staged = nullptr;
    int64_t rows = 0;
    int64_t first_col = 0;
    int64_t cols = 0;
    int64_t begin = 0;  // the bytes that it writes of its first row
    int64_t end = 0;
  };

  StagedTiles(const Plane& plane, int64_t fewest, RelayKernel relay);
  void Write(CopyKernel kernel, const CopyParams& params, const Tile& tile, std::byte* strip,
             Intake& next) const;

  Dim row_;
  Dim col_;
  int64_t width_;
  int64_t fewest_;
  RelayKernel relay_;
  int64_t slack_;        // how much earlier than the first row's another row's piece may begin
  int64_t piece_bytes_;  // what a tile writes of each row
  int64_t most_cols_;
  int64_t strip_rows_;
  int64_t strip_stride_;
  int64_t tile_rows_;
  int64_t staged_stride_;  // of columns
};

}  // namespace restride::internal

#endif  // RESTRIDE_KERNELS_STAGED_TILES_H_
