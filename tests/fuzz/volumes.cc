// The targets for Zarr, .npz, NIfTI, and those filters of HDF5 that no library undoes for us.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "base/errors.h"
#include "codecs/hdf5_filters.h"
#include "formats/file_set.h"
#include "graph/pipeline.h"
#include "storage/data_root.h"
#include "tests/fuzz/targets.h"

namespace restride::fuzz {
namespace {

constexpr int64_t kLargestVolume = 1 << 20;
constexpr int64_t kLargestChunked = 4 << 10;  // each byte may be a chunk

std::optional<std::vector<std::byte>> ReadVolume(const internal::OpenTensor& opened,
                                                 int64_t memory_budget) {
  const auto graph = internal::Graph::Compile({{opened.tensor}}, {{from::Source{0}}}, {});
  if (!graph.ok()) std::abort();
  std::vector<std::byte> bytes(graph->output_bytes());
  const auto pipeline = internal::Pipeline::Build(*graph, {opened.node}, {0, std::ssize(bytes)},
                                                  {.memory_budget = memory_budget});
  if (!pipeline.ok()) std::abort();
  if (!bytes.empty() && !pipeline->Read(0, absl::MakeSpan(bytes), {}).ok()) return std::nullopt;
  return bytes;
}

// A Zarr array with this metadata, in which every chunk or shard is the same file.
class OneChunkStore final : public internal::Storage {
 public:
  OneChunkStore(std::string_view metadata, std::string_view chunk)
      : name_(metadata.find("node_type") != std::string_view::npos ? "zarr.json" : ".zarray"),
        metadata_(metadata),
        chunk_(chunk) {}

  absl::StatusOr<internal::FileState> Stat(const std::string& path) const override {
    if (path.empty()) return internal::FileState{.kind = internal::FileState::Kind::kFolder};
    ASSIGN_OR_RETURN(const auto file, Open(path, nullptr));
    return file->state();
  }

  absl::StatusOr<std::unique_ptr<internal::StorageFile>> Open(
      const std::string& path, const internal::FileState* /*earlier*/) const override {
    if (path.empty()) return internal::CheckRegular({.kind = internal::FileState::Kind::kFolder});
    if (path == name_) return std::make_unique<Text>(metadata_);
    if (path.find_first_not_of("c./0123456789") == std::string::npos) {
      return std::make_unique<Text>(chunk_);
    }
    return absl::NotFoundError("");
  }

  absl::Status Scan(const std::string& /*path*/, NameVisitor visit) const override {
    return visit(name_);
  }

 private:
  class Text final : public internal::StorageFile {
   public:
    explicit Text(std::string_view text) : text_(text), state_{.size = std::ssize(text)} {}

    const internal::FileState& state() const override { return state_; }

    absl::Status ReadAt(int64_t offset, absl::Span<std::byte> out) const override {
      if (offset < 0 || offset + out.size() > text_.size()) std::abort();
      text_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
      return absl::OkStatus();
    }

   private:
    std::string_view text_;
    internal::FileState state_;
  };

  std::string_view name_;
  std::string_view metadata_;
  std::string_view chunk_;
};

// What is listed opens, and gives the same whether or not there is memory to hold it.
bool ReadsTheSame(const internal::Storage& storage, const std::string& path) {
  internal::FileSet files(storage, nullptr, nullptr);
  std::optional<internal::TensorSummary> last;
  const absl::Status listed = files.List(path, std::nullopt, [&last](const auto& tensor) {
    const int64_t most = tensor.chunks ? kLargestChunked : kLargestVolume;
    if (tensor.dtype && tensor.bytes <= most &&
        *ByteCount({*tensor.dtype, tensor.chunks.value_or(Shape())}) <= most) {
      last = tensor;
    }
    return true;
  });
  if (!listed.ok() || !last) return false;
  internal::TensorChoice choice;
  if (!last->name.empty()) choice.name = last->name;
  const auto opened = files.Open(path, choice, last->version);
  if (!opened.ok()) return false;
  const auto held = ReadVolume(*opened, 64 * kLargestVolume);
  const auto streamed = ReadVolume(*opened, kLargestVolume);
  if (held && held != streamed) std::abort();
  return held.has_value();
}

}  // namespace

bool Volume(std::string_view input) {
  const internal::Descriptor descriptor(memfd_create("fuzz", 0));
  if (write(descriptor.get(), input.data(), input.size()) != std::ssize(input)) std::abort();
  return ReadsTheSame(internal::DataRoot::Anywhere(),
                      "/proc/self/fd/" + std::to_string(descriptor.get()));
}

// A line of metadata, and then a chunk or a shard.
bool Zarr(std::string_view input) {
  const size_t end = input.find('\n');
  return end != std::string_view::npos &&
         ReadsTheSame(OneChunkStore(input.substr(0, end), input.substr(end + 1)), "");
}

// A letter for the filter, and then a chunk.
bool Hdf5Chunk(std::string_view input) {
  if (input.empty()) return false;
  const auto codec =
      internal::Hdf5Filter(input[0] == 'f' ? 3 : (input[0] == 'z' ? 32000 : 32004), {});
  std::vector<std::byte> room(4096);
  const auto* const chunk = reinterpret_cast<const std::byte*>(input.data()) + 1;
  return codec && (*codec)({chunk, input.size() - 1}, absl::MakeSpan(room)).ok();
}

}  // namespace restride::fuzz
