#ifndef RESTRIDE_FORMATS_OPENER_H_
#define RESTRIDE_FORMATS_OPENER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/buffer.h"
#include "base/mutex.h"
#include "storage/storage.h"

namespace restride::internal {

// Is told of memory that would save reads, and is false if the call cannot spare it. A negative
// amount is given back.
using Spare = std::function<bool(int64_t bytes)>;

// Opens the files of one call so that they keep it waiting as seldom as can be: each with what will
// be read of it first, and all at once. Thread-safe.
class Opener {
 public:
  struct Wish {
    std::string path;
    std::optional<ByteRange> part{};  // absent for the start of the file, or all of a small one
  };

  using Opened = absl::StatusOr<std::shared_ptr<const StorageFile>>;

  // Without `spare`, a file holds no more than a header's worth.
  Opener(const Storage& storage, Spare spare) : storage_(storage), spare_(std::move(spare)) {}

  // For storage that overlaps. Neighbours in a file are got together. Call it alone.
  void Begin(std::vector<Wish> wishes);

  Opened Open(const Wish& wish);

  // As much of the start of a range as is worth holding, to save waiting for it again. It is
  // nothing if that has come with the file.
  absl::StatusOr<Buffer> ReadHead(const StorageFile& file, ByteRange range) const;

  // Calls off what was begun in vain, and gives back the memory that no file has taken. Call it
  // alone.
  void End();

 private:
  struct Opening {
    int64_t end = 0;
    Mutex mutex;
    Pending<OpenResult> pending ABSL_GUARDED_BY(mutex);
    std::optional<Opened> opened ABSL_GUARDED_BY(mutex);
  };

  ByteRange FirstRangeOf(const Wish& wish) const;
  FirstRead FirstReadOf(ByteRange range, bool is_awaited);
  // Sizes are not known until the files arrive, on a thread that cannot ask for memory. So it is
  // set aside before, and they take from that.
  void SetAside(int64_t files, int64_t bytes);
  int64_t Take(int64_t available);

  const Storage& storage_;
  const Spare spare_;
  Mutex mutex_;
  int64_t aside_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t files_to_come_ ABSL_GUARDED_BY(mutex_) = 0;
  // By path and by where the part begins. It is last, since they may use the members above.
  std::map<std::pair<std::string, int64_t>, Opening> begun_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_OPENER_H_
