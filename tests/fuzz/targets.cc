#include "tests/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <string>
#include <vector>

#include "base/errors.h"
#include "formats/file_set.h"
#include "graph/pipeline.h"
#include "ops/compile.h"
#include "recipes/map.h"
#include "restride/v1/service.pb.h"
#include "storage/data_root.h"
#include "tests/support/blocks.h"
#include "wire/convert.h"
#include "wire/frames.h"

namespace restride::fuzz {
namespace {

using Bytes = std::vector<std::byte>;

constexpr int64_t kMostBytes = 1 << 16;

void Require(bool condition) {
  if (!condition) std::abort();
}

// An input that is not in memory, and has a pattern for its bytes.
class PatternNode final : public internal::Node {
 public:
  explicit PatternNode(int64_t size) : Node({.size = size}) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out,
                    const internal::Run& /*run*/) const override {
    Require(offset >= 0 && offset + std::ssize(out) <= size());
    for (std::byte& byte : out) byte = static_cast<std::byte>(offset++ % 101 * 37);
    return absl::OkStatus();
  }
};

// Both ends of the output, in which a range must have the bytes of a larger one. Empty if that
// takes too much.
Bytes Exercise(const internal::Graph& graph, absl::Span<const internal::NodePtr> sources) {
  const int64_t total = graph.output_bytes();
  // Planning for blocks may take long, and must then ask whether to go on.
  const auto meter = [asked = std::make_shared<int>()](int64_t) {
    return ++*asked < 2000 ? absl::OkStatus() : absl::CancelledError();
  };
  const auto whole = internal::Pipeline::Build(graph, sources, {0, total}, {}, meter);
  Require(!whole.ok() || (!whole->Describe().empty() && (total == 0 || !whole->SlabAt(0).empty())));
  Bytes ends;
  const int64_t size = std::min(total, kMostBytes / 8);
  for (const int64_t offset : {int64_t{0}, total - size}) {
    const auto pipeline = internal::Pipeline::Build(graph, sources, {offset, offset + size},
                                                    {.memory_budget = 16 * kMostBytes}, meter);
    if (!pipeline.ok() || size < 2 || pipeline->work_bytes() > 64 * kMostBytes) return {};
    int polls = 0;
    const internal::StopToken stop(
        [&polls] { return ++polls < 20 ? absl::OkStatus() : absl::CancelledError(); });
    Bytes range(size, std::byte{1});
    Bytes part(size / 2, std::byte{2});
    absl::Status status = pipeline->root().Read(offset, absl::MakeSpan(range), {.stop = &stop});
    status.Update(
        pipeline->root().Read(offset + (size / 3), absl::MakeSpan(part), {.stop = &stop}));
    if (absl::IsCancelled(status)) return {};
    Require(status.ok() && std::equal(part.begin(), part.end(), range.begin() + (size / 3)));
    ends.insert(ends.end(), range.begin(), range.end());
  }
  return ends;
}

using MakeGraph = absl::FunctionRef<absl::StatusOr<internal::Graph>(
    absl::Span<const internal::Graph::Input> inputs, internal::Meter meter)>;

// From files, and if the sources are small from memory and from blocks too, which must give the
// same bytes.
bool RunBatch(absl::Span<const TensorSpec> specs, MakeGraph make_graph) {
  std::vector<internal::Graph::Input> inputs;
  std::vector<internal::NodePtr> files;
  std::vector<internal::NodePtr> in_memory;
  std::vector<internal::NodePtr> in_blocks;
  std::deque<Bytes> data;
  for (const TensorSpec& spec : specs) {
    inputs.push_back({{spec}});
    files.push_back(std::make_shared<PatternNode>(*ByteCount(spec)));
    if (files.back()->size() > kMostBytes) continue;
    Bytes& bytes = data.emplace_back(files.back()->size());
    Require(files.back()->Read(0, absl::MakeSpan(bytes), {}).ok());
    in_memory.push_back(internal::MakeMemoryNode(bytes));
    Shape block = spec.shape;
    for (int64_t& extent : block)
      extent = extent < 4 ? std::max<int64_t>(extent, 1) : (extent / 3) + 1;
    in_blocks.push_back(bytes.empty() ? in_memory.back()
                                      : internal::MakeBlocksInMemory(spec, block, bytes));
  }
  int64_t held = 0;
  const auto graph = make_graph(inputs, [&](int64_t bytes) {
    return (held += bytes) <= 64 * kMostBytes ? absl::OkStatus() : absl::CancelledError();
  });
  if (!graph.ok()) return false;
  const Bytes read = Exercise(*graph, files);
  if (in_memory.size() < files.size()) return true;
  const Bytes copied = Exercise(*graph, in_memory);
  Require(read.empty() || copied.empty() || read == copied);
  const Bytes decoded = Exercise(*graph, in_blocks);
  Require(decoded.empty() || copied.empty() || decoded == copied);
  return true;
}

bool RunChain(const TensorSpec& spec, const std::vector<Operation>& operations) {
  const auto make_graph = [&](auto inputs, internal::Meter meter) {
    return internal::Graph::Compile(inputs, {{from::Source{0}, operations}}, {}, meter);
  };
  if (!RunBatch({spec}, make_graph)) return false;
  Require(internal::LastViewAsSlice(spec, operations, internal::Unmetered).ok());
  return true;
}

// A batch, as the header of an upload has it. Every source stands for a tensor of its spec.
bool Batch(std::string_view input) {
  const grpc::Slice slice(input.data(), input.size());
  grpc::ByteBuffer buffer(&slice, 1);
  const google::protobuf::LogSilencer quiet;
  v1::Batch batch;
  if (!wire::Scan(buffer, *v1::Batch::descriptor()).ok() || !wire::Decode(buffer, batch).ok()) {
    return false;
  }
  std::vector<TensorSpec> specs;
  for (const v1::Source& source : batch.sources()) {
    const auto spec = wire::SpecFromWire(source.upload().dtype(), source.upload().shape());
    if (!spec.ok()) return false;
    specs.push_back(*spec);
  }
  const auto parts = wire::PartsFromWire(batch);
  if (!parts.ok() || (batch.has_map() && !recipes::CheckMap(batch).ok())) return false;
  return RunBatch(
      specs, [&](auto inputs, internal::Meter meter) -> absl::StatusOr<internal::Graph> {
        if (!batch.has_map())
          return internal::Graph::Compile(inputs, *parts, wire::FromWire(batch.results()), meter);
        ASSIGN_OR_RETURN(internal::Graph graph, recipes::CompileMap(batch, inputs, *parts, meter));
        const auto report = recipes::Report(batch, graph, 0, graph.samples()[0].fault);
        Require(!report || report->has_error() == report->traces().empty());
        return graph;
      });
}

// The first message of an upload, which can hold every operation.
bool Request(std::string_view input) {
  const grpc::Slice slice(input.data(), input.size());
  grpc::ByteBuffer buffer(&slice, 1);
  const bool scanned = wire::Scan(buffer, *v1::TransformUploadRequest::descriptor()).ok();
  absl::StatusOr<wire::Chunk> chunk = wire::Chunk::Split(buffer);
  const google::protobuf::LogSilencer quiet;
  v1::TransformUploadRequest request;
  if (!scanned || !wire::Decode(buffer, request).ok()) return false;

  // Our own reading of the message must agree with protobuf's.
  Require(chunk.ok() && chunk->header().has_value() == request.has_header());
  std::string data;
  while (chunk->remaining() > 0) {
    const auto fragment = chunk->Take(7);
    data.append(reinterpret_cast<const char*>(fragment.data()), fragment.size());
  }
  Require(data == request.data());

  const v1::UploadHeader& header = request.header();
  const auto spec = wire::SpecFromWire(header.input().dtype(), header.input().shape());
  const auto operations = wire::FromWire(header.operations());
  return spec.ok() && operations.ok() && RunChain(*spec, *operations);
}

bool Expression(std::string_view input) {
  const Operation slice = ops::SliceByExpression{std::string(input)};
  RunChain({Dtype::kUint8, {2, 0, 1}}, {slice});
  return RunChain({Dtype::kInt16, {5, 3, 20}}, {slice});
}

// Whatever a header claims, a tensor that opens can be read.
bool AnyFile(std::string_view input) {
  const internal::Descriptor descriptor(memfd_create("fuzz", 0));
  Require(write(descriptor.get(), input.data(), input.size()) == std::ssize(input));
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor.get());
  const internal::DataRoot storage = internal::DataRoot::Anywhere();
  internal::FileSet files(storage, nullptr, nullptr);
  std::optional<internal::TensorSummary> last;
  const absl::Status listed = files.List(path, std::nullopt, [&last](const auto& tensor) {
    last = tensor;
    return true;
  });
  if (!listed.ok() || !last) return false;
  internal::TensorChoice choice;
  if (!last->name.empty()) choice.name = last->name;
  if (!last->foreign_dtype.empty()) choice.dtype = Dtype::kUint8;
  const auto file = files.Open(path, choice, last->version);
  Require(file.ok() == (last->dtype || choice.dtype));
  if (!file.ok()) return true;
  Exercise(*internal::Graph::Compile({{file->tensor}}, {{from::Source{0}}}, {}), {file->node});
  return true;
}

// These two supply the length, or few mutations would get past it.
bool Npy(std::string_view input) {
  const size_t size = std::min(input.find('\n'), input.size());
  return AnyFile(std::string("\x93NUMPY") +
                 std::string{1, 0, static_cast<char>(size), static_cast<char>(size >> 8)} +
                 std::string(input)) ||
         AnyFile(input);
}

bool Safetensors(std::string_view input) {
  const uint64_t size = std::min(input.find('\n'), input.size());
  return AnyFile(std::string(reinterpret_cast<const char*>(&size), sizeof size) +
                 std::string(input)) ||
         AnyFile(input);
}

}  // namespace

Target FindTarget(std::string_view name) {
  if (name == "request") return Request;
  if (name == "batch") return Batch;
  if (name == "picture") return Picture;
  if (name == "npz" || name == "nifti") return Volume;
  if (name == "zarr" || name == "zarr_shard") return Zarr;
  if (name == "tar") return Tar;
  if (name == "hdf5_chunk") return Hdf5Chunk;
  if (name == "npy") return Npy;
  if (name == "safetensors") return Safetensors;
  return name == "expression" ? Expression : nullptr;
}

}  // namespace restride::fuzz
