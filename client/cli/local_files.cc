#include "client/cli/local_files.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace restride::cli {
namespace {

internal::TensorChoice ChoiceFor(const RemoteFile& file) {
  // The two enums are in the same order.
  const auto mode = static_cast<internal::PictureMode>(static_cast<int>(file.picture.mode) - 1);
  return {.name = file.tensor,
          .dtype = file.dtype,
          .raw_shape = file.raw_shape,
          .raw_offset = file.raw_offset,
          .raw_big_endian = file.raw_big_endian,
          .picture = {.mode = mode, .orient = file.picture.orient, .draft = file.picture.draft}};
}

}  // namespace

absl::StatusOr<TensorReader> LocalFiles::Open(const RemoteFile& file) {
  ASSIGN_OR_RETURN(internal::OpenTensor opened,
                   files_.Open(file.path, ChoiceFor(file), file.version));
  if (opened.is_picture && !file.raw_shape) {
    ASSIGN_OR_RETURN(const internal::ParsedFile parsed, files_.Parse(file.path));
    const auto encoded = opened.member ? opened.member : parsed.file;
    const auto read = [encoded](int64_t offset, absl::Span<std::byte> out) {
      return internal::Annotate(encoded->ReadAt(offset, out), internal::Quoted(encoded->path()));
    };
    const TensorSpec all_bytes{Dtype::kUint8, {encoded->size()}};
    return TensorReader{all_bytes, read, file.picture};
  }
  const internal::OpenTensor& tensor = tensors_.emplace_back(std::move(opened));
  const auto read = [this, &tensor](int64_t offset, absl::Span<std::byte> out) {
    return Read(tensor, offset, out);
  };
  return TensorReader{tensor.tensor.spec, read};
}

absl::StatusOr<std::shared_ptr<const Attributes>> LocalFiles::AttributesOf(const RemoteFile& file) {
  ASSIGN_OR_RETURN(internal::OpenTensor opened, files_.Open(file.path, ChoiceFor(file), ""));
  return std::move(opened.attributes);
}

absl::StatusOr<std::vector<Entry>> LocalFiles::List(const std::string& path) {
  std::vector<Entry> entries;
  RETURN_IF_ERROR(files_.List(path, std::nullopt, [&](const internal::TensorSummary& tensor) {
    Entry& entry = entries.emplace_back();
    entry.name = tensor.name;
    entry.dtype = tensor.dtype;
    entry.offset = tensor.offset;
    entry.source_version = tensor.version;
    entry.stored.attributes = tensor.attributes;
    return true;
  }));
  return entries;
}

absl::Status LocalFiles::SwitchTo(const internal::OpenTensor& tensor) {
  current_ = nullptr;
  slab_ = {};
  pipeline_.reset();
  ASSIGN_OR_RETURN(graph_, internal::Graph::Compile({{tensor.tensor}}, {{from::Source{0}}}, {}));
  ASSIGN_OR_RETURN(pipeline_,
                   internal::Pipeline::Build(*graph_, {tensor.node}, {0, graph_->output_bytes()},
                                             {.memory_budget = memory_budget_}));
  current_ = &tensor;
  return absl::OkStatus();
}

absl::Status LocalFiles::Read(const internal::OpenTensor& tensor, int64_t offset,
                              absl::Span<std::byte> out) {
  if (current_ != &tensor) RETURN_IF_ERROR(SwitchTo(tensor));
  while (!out.empty()) {
    if (offset < slab_offset_ || offset >= slab_offset_ + slab_.size()) {
      const int64_t size = pipeline_->SlabAt(offset).size();
      slab_ = {};
      ASSIGN_OR_RETURN(internal::Buffer slab, internal::Buffer::Allocate(size, &buffers_));
      RETURN_IF_ERROR(pipeline_->Read(offset, slab.span(), {.buffers = &buffers_}));
      slab_ = std::move(slab);
      slab_offset_ = offset;
    }
    const auto part = slab_.span().subspan(offset - slab_offset_, out.size());
    std::ranges::copy(part, out.begin());
    offset += std::ssize(part);
    out.remove_prefix(part.size());
  }
  return absl::OkStatus();
}

}  // namespace restride::cli
