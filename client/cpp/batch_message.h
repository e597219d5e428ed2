// A batch as the contract spells it, and the way that each of its sources travels.
#ifndef RESTRIDE_CLIENT_CPP_BATCH_MESSAGE_H_
#define RESTRIDE_CLIENT_CPP_BATCH_MESSAGE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "restride/client.h"
#include "restride/v1/batch.pb.h"

namespace restride::internal {

// A Batch or a Map that owns nothing. A chain is a batch of a single source and a single part.
struct BatchView {
  int64_t source_count() const;
  int64_t result_count() const;

  absl::Span<const Source> sources{};
  absl::Span<const Part> parts{};
  absl::Span<const int64_t> results{};
  const Map* map = nullptr;  // in place of the rest
};

// The data of a TensorView or a TensorReader, which must outlive this.
class LocalBytes {
 public:
  static absl::StatusOr<LocalBytes> Of(const Source& source);

  int64_t size() const { return size_; }
  absl::Status Read(int64_t offset, absl::Span<std::byte> out) const;

 private:
  LocalBytes(const Source& source, int64_t size) : source_(&source), size_(size) {}

  const Source* source_;
  int64_t size_;
};

struct BatchMessage {
  v1::Batch batch;
  std::vector<LocalBytes> uploads;  // what must follow it, in order; none is empty
};

// `versions` is empty, or has one for each source, which files must then have.
absl::StatusOr<BatchMessage> MessageToSend(const BatchView& batch,
                                           absl::Span<const std::string> versions);

// Local tensors appear as uploads, and are not read.
absl::StatusOr<v1::Batch> MessageToExplain(const BatchView& batch);

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_BATCH_MESSAGE_H_
