#include "client/cli/result_writer.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/match.h"
#include "base/errors.h"
#include "formats/npy.h"
#include "formats/safetensors/header.h"
#include "tensor/dtype_traits.h"

namespace restride::cli {

std::optional<FileKind> OutputKind(const std::string& path) {
  if (absl::EndsWithIgnoreCase(path, ".npy")) return FileKind::kNpy;
  if (absl::EndsWithIgnoreCase(path, ".safetensors")) return FileKind::kSafetensors;
  if (absl::EndsWithIgnoreCase(path, ".bin")) return FileKind::kRaw;
  if (absl::EndsWithIgnoreCase(path, ".png")) return FileKind::kPng;
  return std::nullopt;
}

absl::Status ResultWriter::Begin(const ResultInfo& info) {
  total_ = info.byte_count;
  unwritten_ = {{0, total_}};
  cursor_ = internal::ResultCursor(info);
  const bool fits_npy = internal::IsNumpyDtype(info.spec.dtype);
  switch (kind_.value_or(fits_npy ? FileKind::kNpy : FileKind::kSafetensors)) {
    case FileKind::kNpy:
      return BeginNpy(info.spec);
    case FileKind::kSafetensors:
      return BeginSafetensors(info.specs);
    case FileKind::kPng:
      return internal::Annotate(BeginPng(info.spec), "the result is " + ToString(info.spec));
    case FileKind::kRaw:
      break;
  }
  return absl::OkStatus();
}

absl::Status ResultWriter::BeginNpy(const TensorSpec& spec) {
  ASSIGN_OR_RETURN(const std::string header, internal::MakeNpyHeader(spec));
  return WriteHeader(header);
}

absl::Status ResultWriter::BeginSafetensors(const std::vector<TensorSpec>& specs) {
  // The widest dtypes go first, which aligns every tensor for readers that map the file.
  std::vector<size_t> order(specs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&specs](size_t i) { return ItemSize(specs[i].dtype); });
  std::vector<std::pair<std::string, TensorSpec>> tensors;
  unwritten_.resize(specs.size());
  int64_t end = 0;
  for (const size_t i : order) {
    tensors.emplace_back(names_[i], specs[i]);
    unwritten_[i] = {end, end + *ByteCount(specs[i])};
    end = unwritten_[i].end;
  }
  ASSIGN_OR_RETURN(const std::string header, internal::MakeSafetensorsHeader(tensors, attributes_));
  return WriteHeader(header);
}

absl::Status ResultWriter::BeginPng(const TensorSpec& spec) {
  const Shape& shape = spec.shape;
  if (shape.size() != 2 && shape.size() != 3) {
    return internal::Invalid("a PNG has the axes height, width and perhaps channels");
  }
  const auto append = [this, size = int64_t{0}](absl::Span<const std::byte> data) mutable {
    return file_.WriteAt(std::exchange(size, size + std::ssize(data)), data);
  };
  ASSIGN_OR_RETURN(png_, internal::PngWriter::Create(spec.dtype, shape[0], shape[1],
                                                     shape.size() == 3 ? shape[2] : 1, append));
  return absl::OkStatus();
}

absl::Status ResultWriter::WriteHeader(const std::string& header) {
  for (internal::ByteRange& range : unwritten_) {
    range = {range.begin + std::ssize(header), range.end + std::ssize(header)};
  }
  return file_.WriteAt(0, {reinterpret_cast<const std::byte*>(header.data()), header.size()});
}

absl::Status ResultWriter::Write(absl::Span<const std::byte> data) {
  progress_.Show("written", done_ += std::ssize(data), total_);
  if (png_) return png_->Append(data);
  while (!data.empty()) {
    const auto [result, part] = cursor_.Take(data);
    internal::ByteRange& range = unwritten_[result];
    RETURN_IF_ERROR(file_.WriteAt(range.begin, part));
    range.begin += std::ssize(part);
  }
  return absl::OkStatus();
}

absl::Status ResultWriter::Finish() { return png_ ? png_->Finish() : absl::OkStatus(); }

}  // namespace restride::cli
