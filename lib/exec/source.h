#ifndef RESTRIDE_EXEC_SOURCE_H_
#define RESTRIDE_EXEC_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/buffer.h"
#include "exec/excerpt.h"
#include "exec/node.h"
#include "storage/storage.h"

namespace restride::internal {

// Where the encoded bytes of a block lie: within the file.
struct Extent {
  std::shared_ptr<const StorageFile> file;
  ByteRange range;
  uint32_t flags = 0;  // for the source's own use
};

struct Encoded {
  Buffer bytes;
  uint32_t flags = 0;  // those of the extent
};

// For a file that is one block. A large one is read by its decoder, little by little.
inline int64_t BytesToFetchWhole(const StorageFile& file) {
  return file.is_in_memory() || file.size() > 8 << 20 ? 0 : file.size();
}

// A stored tensor as numbered blocks of one shape, each of which is fetched and decoded by itself:
// a chunk, a picture, a compressed stream or a stretch of a plain file. It says how, and the
// scheduler says when. Its errors need not name it. Thread-safe.
class Source {
 public:
  struct Layout {
    std::string_view noun;  // what a block is called; empty if there is nothing to decode
    BlockShape block;
    int64_t block_count = 1;
    int64_t held_bytes = 0;      // that the source comes to hold, once it is read
    int64_t bookmark_bytes = 0;  // with which a later decoding can go on from an earlier one
  };

  // What it takes to get one box of a block.
  struct Effort {
    std::optional<Box> decoded{};  // what is made at once; absent if it comes little by little
    int64_t fetched_bytes = 0;     // at most; 0 if Decode reads for itself
    int64_t scratch_bytes = 0;     // beside those two
    double cost = 0;               // as bytes moved
  };

  struct Decoding {
    int64_t block;
    std::optional<Encoded> encoded;  // absent unless Locate has found some
    // Null, or room for the bookmarks. The first eight bytes are 0 until Decode writes them.
    std::byte* bookmarks;
  };

  virtual ~Source() = default;

  const Layout& layout() const { return layout_; }

  virtual Effort EffortFor(Box box) const = 0;

  // May wait for storage, on many threads at once. Nothing means that the block was never written.
  virtual absl::StatusOr<std::optional<Extent>> Locate(int64_t block, Box box) const = 0;

  // The same, for one of many blocks that are all about to be read. It does not wait.
  virtual Pending<absl::StatusOr<std::optional<Extent>>> BeginLocate(
      int64_t block, Box box, BufferPool* /*buffers*/) const {
    return [this, block, box] { return Locate(block, box); };
  }

  virtual absl::Status Decode(Decoding decoding, Excerpt& excerpt, const Run& run) const = 0;

  // Begins the errors of a block, with the path.
  virtual std::string NameOf(int64_t block) const = 0;

 protected:
  explicit Source(Layout layout) : layout_(std::move(layout)) {}

 private:
  Layout layout_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_SOURCE_H_
