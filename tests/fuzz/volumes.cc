// The targets for Zarr, .npz, NIfTI, tar, and those filters of HDF5 that no library undoes for us.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "base/errors.h"
#include "codecs/hdf5_filters.h"
#include "formats/file_set.h"
#include "formats/tar.h"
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
    return visit(name_, true);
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

bool OnFileOf(std::string_view content,
              bool (*check)(const internal::Storage&, const std::string& path)) {
  const internal::Descriptor descriptor(memfd_create("fuzz", 0));
  if (write(descriptor.get(), content.data(), content.size()) != std::ssize(content)) std::abort();
  return check(internal::DataRoot::Anywhere(), "/proc/self/fd/" + std::to_string(descriptor.get()));
}

// Every listed member lies after the one before, and what opens there has its size and content.
bool MembersOpen(const internal::Storage& storage, const std::string& path) {
  internal::FileSet files(storage, nullptr, nullptr);
  int64_t end = 0;
  const absl::Status listed = files.List(path, std::nullopt, [&](const auto& member) {
    if (member.offset == 0) return false;  // another format
    if (member.offset < end + internal::kTarBlockBytes) std::abort();
    end = member.offset + member.bytes;
    const auto named = files.Open(path, {.name = member.name}, member.version);
    if (named.ok() && *ByteCount(named->tensor.spec) <= kLargestChunked) {
      ReadVolume(*named, kLargestVolume);
    }
    // From offset 1, so that no header of its own is looked for.
    const auto raw = files.Open(path,
                                {.dtype = Dtype::kUint8,
                                 .raw_shape = Shape{-1},
                                 .raw_offset = 1,
                                 .member = internal::TarMember{"", member.offset, member.bytes}},
                                member.version);
    if (!raw.ok()) return true;
    const auto bytes = ReadVolume(*raw, kLargestVolume);
    if (!bytes || std::ssize(*bytes) != member.bytes - 1) std::abort();
    const std::string_view text(reinterpret_cast<const char*>(bytes->data()), bytes->size());
    if (!member.content.empty() && member.content.substr(1) != text) std::abort();
    return true;
  });
  return listed.ok() && end > 0;
}

// No mutation would find a header's checksum.
std::string WithTarChecksums(std::string tar) {
  constexpr size_t kBlock = internal::kTarBlockBytes;
  for (size_t at = 0; at + kBlock <= tar.size(); at += kBlock) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    const auto* const block = reinterpret_cast<const uint8_t*>(tar.data() + at);
    tar.replace(at + 148, 7, absl::StrFormat("%07o", std::accumulate(block, block + kBlock, 0)));
  }
  return tar;
}

}  // namespace

bool Volume(std::string_view input) { return OnFileOf(input, ReadsTheSame); }

// As it is, and then with the checksums and the closing zeros that it should have.
bool Tar(std::string_view input) {
  OnFileOf(input, MembersOpen);
  return OnFileOf(WithTarChecksums(std::string(input)).append(3 * internal::kTarBlockBytes, '\0'),
                  MembersOpen);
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
