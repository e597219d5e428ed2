#include "formats/safetensors/safetensors.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/errors.h"
#include "formats/in_place.h"
#include "formats/json_attributes.h"
#include "formats/safetensors/header.h"

namespace restride::internal {
namespace {

constexpr size_t kMaxDtypeNameBytes = 64;

// The shape of a tensor as bytes: its own but for the last extent, or flat if rows end inside
// bytes.
Shape ShapeOfBytes(const SafetensorsEntry& entry) {
  Shape shape = entry.shape;
  if (ByteCount({Dtype::kUint8, shape}).value_or(-1) == entry.bytes) return shape;
  if (!shape.empty()) shape.pop_back();
  const int64_t rows = ByteCount({Dtype::kUint8, shape}).value_or(0);
  if (rows == 0 || entry.bytes % rows != 0) return {entry.bytes};
  shape.push_back(entry.bytes / rows);
  return shape;
}

class SafetensorsHeader final : public Header {
 public:
  SafetensorsHeader(SafetensorsIndex index, Attributes metadata, uint64_t digest)
      : index_(std::move(index)), digest_(digest) {
    constexpr size_t kNodeAndAllocatorBytes = 80;
    for (const auto& item : index_) {
      memory_bytes_ += sizeof item + kNodeAndAllocatorBytes + item.first.capacity() +
                       item.second.dtype_name.capacity() +
                       (item.second.shape.capacity() * sizeof(int64_t));
    }
    memory_bytes_ += MemoryBytesOf(metadata);
    if (!metadata.empty()) metadata_ = std::make_shared<Attributes>(std::move(metadata));
  }

  int64_t memory_bytes() const override { return memory_bytes_; }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    ASSIGN_OR_RETURN(const auto* const item, Choose(index_, choice));
    const auto& [name, entry] = *item;
    if (!entry.dtype && choice.dtype != Dtype::kUint8) {
      return Error(Reason::kFileUnreadable,
                   "tensor %s has the unsupported dtype %s; give uint8 as the dtype for its bytes",
                   Quoted(name), Quoted(entry.dtype_name));
    }
    TensorSpec spec{entry.dtype.value_or(Dtype::kUint8),
                    entry.dtype ? entry.shape : ShapeOfBytes(entry)};
    ASSIGN_OR_RETURN(
        OpenTensor opened,
        OpenInPlace(store.file, {.spec = std::move(spec), .offset = entry.offset}, digest_));
    opened.attributes = metadata_;
    return opened;
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    const std::string version = VersionOf(store.file->state(), digest_);
    for (auto at = after ? index_.upper_bound(*after) : index_.begin(); at != index_.end(); ++at) {
      if (!visit(Summary(*at, version))) break;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<TensorSummary> Describe(const Store& store, const std::string& name) const {
    ASSIGN_OR_RETURN(const auto* const item, Choose(index_, {.name = name}));
    return Summary(*item, VersionOf(store.file->state(), digest_));
  }

 private:
  TensorSummary Summary(const SafetensorsIndex::value_type& item, std::string version) const {
    const auto& [name, entry] = item;
    return {.name = name,
            .dtype = entry.dtype,
            .foreign_dtype = entry.dtype ? "" : Shortened(entry.dtype_name, kMaxDtypeNameBytes),
            .shape = entry.shape,
            .bytes = entry.bytes,
            .version = std::move(version),
            .attributes = metadata_};
  }

  SafetensorsIndex index_;
  std::shared_ptr<const Attributes> metadata_;  // or null
  uint64_t digest_;
  int64_t memory_bytes_ = 0;
};

// There is no magic number: only a length, whose top byte is never zero in text, and then JSON.
// Raw integers can look like that for a few bytes, but soon have one that JSON does not allow.
bool IsSafetensors(std::string_view start) {
  uint64_t length = 0;
  if (start.size() <= sizeof length || start[sizeof length - 1] != '\0') return false;
  std::memcpy(&length, start.data(), sizeof length);
  const std::string_view text = start.substr(sizeof length, std::max<uint64_t>(length, 32));
  const auto is_binary = [](uint8_t c) { return c < ' ' && !absl::ascii_isspace(c); };
  if (length < 2 || std::ranges::any_of(text, is_binary)) return false;
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos) return text[first] == '{';
  return length > text.size() && length <= kMaxSafetensorsHeaderBytes;
}

absl::StatusOr<std::unique_ptr<Header>> ReadSafetensors(const HeaderInput& input) {
  ASSIGN_OR_RETURN(const int64_t size, SafetensorsHeaderSize(input.start));
  ASSIGN_OR_RETURN(const std::string text, input.Read(size));
  Attributes metadata;
  ASSIGN_OR_RETURN(SafetensorsIndex index,
                   ParseSafetensorsHeader(text, input.file.size(), &metadata));
  return std::make_unique<SafetensorsHeader>(std::move(index), std::move(metadata), Digest(text));
}

}  // namespace

const FileFormat kSafetensorsFormat = {.name = "a .safetensors file",
                                       .recognise = IsSafetensors,
                                       .read = ReadSafetensors,
                                       .name_in_folder = "model.safetensors"};

absl::StatusOr<TensorSummary> DescribeSafetensor(const Header& header, const Store& store,
                                                 const std::string& name) {
  return static_cast<const SafetensorsHeader&>(header).Describe(store, name);
}

}  // namespace restride::internal
