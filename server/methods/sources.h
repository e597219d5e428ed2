#ifndef RESTRIDE_SERVER_METHODS_SOURCES_H_
#define RESTRIDE_SERVER_METHODS_SOURCES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "exec/upload_window.h"
#include "formats/file_set.h"
#include "graph/graph.h"
#include "restride/v1/batch.pb.h"
#include "server/methods/upload.h"
#include "server/rpc/call.h"

namespace restride::server {

// The sources of one call, checked and opened. The messages and the call must outlive it.
class Sources {
 public:
  // What a call can do with a source that is to be uploaded.
  enum class Uploads : uint8_t { kRefused, kDescribed };

  Sources(Call& call, Uploads uploads)
      : call_(call), takes_uploads_(uploads != Uploads::kRefused) {}
  Sources(Call& call, Upload::Stream stream)
      : call_(call), takes_uploads_(true), stream_(std::move(stream)) {}
  Sources(const Sources&) = delete;
  Sources& operator=(const Sources&) = delete;

  // Call one of these three, once.
  absl::Status Add(const v1::Source& source);
  absl::Status AddAll(const v1::Batch& batch);
  absl::Status AddUpload(const v1::TensorSpec& message);

  // One of each for every source. The nodes go on with those of drafts.
  const std::vector<internal::Graph::Input>& inputs() const { return inputs_; }
  const std::vector<internal::NodePtr>& nodes() const { return nodes_; }
  const std::vector<std::string>& versions() const { return versions_; }

  // For a call that describes its sources, before they are added. The list then reaches to the
  // last one that has chunks or attributes.
  void KeepStoredInfo() { keeps_stored_ = true; }
  const std::vector<StoredInfo>& stored() const { return stored_; }

  // Of all uploads together, less any that had to be received before they could be opened.
  int64_t awaited_bytes() const { return upload_ ? 0 : upload_bytes_; }

  // Tells the client to send, unless that has been done. Null in a call that has no stream.
  absl::StatusOr<Upload*> BeginUpload(int64_t window_bytes);

  // Null unless a source is a file.
  const internal::Storage* storage() const { return files_ ? &files_->storage() : nullptr; }

  // Fails if what was read may not all have come from one version of each file.
  absl::Status CheckUnchanged() const {
    return files_ ? files_->CheckUnchanged() : absl::OkStatus();
  }

 private:
  using OpenedFile = absl::StatusOr<internal::OpenTensor>;

  // For each source that is a file, as far as the first that fails the call. They are opened all at
  // once.
  absl::StatusOr<std::vector<OpenedFile>> OpenFiles(absl::Span<const v1::Source* const> sources);
  OpenedFile OpenFile(const v1::FileSource& file, size_t place);
  absl::Status Open(const v1::Source& source, OpenedFile file);
  absl::Status OpenInline(const v1::Tensor& tensor);
  absl::Status AddFile(const v1::FileSource& source, OpenedFile file);
  bool Spare(int64_t bytes);
  absl::Status OpenPicture(const v1::Picture& picture);
  absl::Status ReceiveIfPictures(const v1::Batch& batch);
  absl::StatusOr<internal::ByteRange> NextUpload(int64_t bytes);
  bool Forgives(const absl::Status& status, const v1::FileSource& file);
  internal::PictureChoice ChoiceOf(const v1::PictureOptions& options, size_t place) const;
  // For a source that may be a bad sample's. `file` is empty unless the source is one.
  absl::Status Push(OpenedFile opened,
                    const v1::FileSource& file = v1::FileSource::default_instance());

  Call& call_;
  const bool takes_uploads_;
  std::optional<Upload::Stream> stream_;
  std::optional<internal::FileSet> files_;
  internal::Mutex mutex_;
  // Of the memory for files that are read whole as they open: all so far, and what is left of that.
  int64_t spared_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t unused_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  internal::UploadWindow window_;
  int64_t upload_bytes_ = 0;
  int64_t next_upload_ = 0;  // where the next uploaded source begins
  std::optional<Upload> upload_;
  std::vector<internal::Graph::Input> inputs_;
  std::vector<internal::NodePtr> nodes_{nullptr};  // with a place for each source from the start
  std::vector<std::string> versions_;
  std::vector<internal::Transparency> transparency_;  // for each source, or empty
  bool forgives_ = false;  // a source that does not open is kept, with its error
  bool keeps_stored_ = false;
  std::vector<StoredInfo> stored_;
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_METHODS_SOURCES_H_
