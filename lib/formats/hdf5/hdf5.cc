#include "formats/hdf5/hdf5.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "codecs/hdf5_filters.h"
#include "formats/hdf5/chunks.h"
#include "formats/hdf5/helper.h"
#include "formats/hdf5/padding.h"
#include "formats/hdf5/superblock.h"
#include "formats/in_place.h"
#include "formats/json_attributes.h"
#include "formats/packing.h"
#include "tensor/dtype_traits.h"

namespace restride::internal {
namespace {

using hdf5::Dataset;
using hdf5::Question;

// A compact dataset, or one that was never written: some bytes, over and over.
class RepeatedNode final : public Node {
 public:
  RepeatedNode(std::string bytes, int64_t size) : Node({.size = size}), bytes_(std::move(bytes)) {
    while (std::ssize(bytes_) < std::min<int64_t>(size, 256)) bytes_ += bytes_;
  }

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& /*run*/) const override {
    for (size_t from = offset % bytes_.size(); !out.empty(); from = 0) {
      out.remove_prefix(bytes_.copy(reinterpret_cast<char*>(out.data()), out.size(), from));
    }
    return absl::OkStatus();
  }

 private:
  std::string bytes_;
};

std::optional<Dtype> DtypeOf(const Dataset& dataset) {
  const size_t kind = std::string_view("biufc").find(dataset.kind);  // in the order of Kind
  if (kind == std::string_view::npos) return std::nullopt;
  return NumpyDtype(static_cast<Kind>(kind), dataset.item_size);
}

// What restride cannot read about a dataset, or nothing.
std::string ForeignPart(const Dataset& dataset) {
  if (!dataset.foreign.empty()) return dataset.foreign;
  if (!DtypeOf(dataset)) return absl::StrFormat("numbers of %d bytes", dataset.item_size);
  for (const hdf5::Filter& filter : dataset.filters) {
    if (Hdf5Filter(filter.id, filter.values)) continue;
    return absl::StrFormat("the filter %s (%d)", Quoted(filter.name), filter.id);
  }
  return "";
}

absl::Status RefuseDataset(const std::string& foreign) {
  if (foreign.find("external") != std::string::npos || foreign == "a virtual dataset") {
    return Error(Reason::kFileUnreadable,
                 "it is %s, which could lead outside the data root; open the file that holds the "
                 "data, or copy the data into this one with h5py",
                 foreign);
  }
  if (foreign == hdf5::kDamagedDescription) {
    return Error(Reason::kFileUnreadable, "it has %s", foreign);
  }
  if (foreign == hdf5::kNewerStructures) {
    return Error(Reason::kFileUnreadable,
                 "it has %s, or is damaged; write it again with h5py, without libver=\"latest\"",
                 foreign);
  }
  return Error(Reason::kFileUnreadable, "it has %s, which is not supported; %s", foreign,
               foreign.starts_with("the filter")
                   ? "write it again with h5py and compression=\"gzip\", or use h5repack -f GZIP=4"
                   : "read it with h5py, and store it as an array of numbers");
}

// All that is parsed is with the helpers, which know this version of the file by a number.
class Hdf5Header final : public Header {
 public:
  // Enough for the cache to keep it, so that the next call finds the file open in a helper.
  int64_t memory_bytes() const override { return HeaderCache::kMinItemBytes; }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    ASSIGN_OR_RETURN(const Dataset dataset, Find(store, choice));
    return AnnotateResult(OpenDataset(store, dataset), "dataset " + Quoted(dataset.name));
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    for (std::optional<std::string> last = after;;) {
      ASSIGN_OR_RETURN(const hdf5::Answer page,
                       Ask(store, last ? Question::Kind::kListAfter : Question::Kind::kListFirst,
                           last.value_or("")));
      if (page.datasets.empty() || page.datasets.back().name <= last) return absl::OkStatus();
      for (const Dataset& dataset : page.datasets) {
        if (IsUtf8(dataset.name) && !visit(Summary(store, dataset))) return absl::OkStatus();
      }
      last = page.datasets.back().name;
    }
  }

 private:
  static uint64_t NextNumber() {
    static std::atomic<uint64_t> last = 0;
    return ++last;
  }

  static TensorSpec SpecOf(const Dataset& dataset) {
    return {*DtypeOf(dataset), {dataset.shape.begin(), dataset.shape.end()}};
  }

  static uint64_t DigestOf(const Dataset& dataset) {
    return Digest(absl::StrFormat("%c%d[%s]%d", dataset.kind, dataset.item_size,
                                  absl::StrJoin(dataset.shape, ","), dataset.offset));
  }

  static TensorSummary Summary(const Store& store, const Dataset& dataset) {
    TensorSummary summary{.name = dataset.name,
                          .foreign_dtype = ForeignPart(dataset),
                          .shape = {dataset.shape.begin(), dataset.shape.end()},
                          .version = VersionOf(store.file->state(), DigestOf(dataset))};
    if (!summary.foreign_dtype.empty()) return summary;
    summary.dtype = DtypeOf(dataset);
    summary.bytes = ByteCount(SpecOf(dataset)).value_or(0);
    summary.attributes = AttributesFromJson(dataset.attributes);
    if (dataset.layout == Dataset::Layout::kChunked) {
      summary.chunks.emplace(dataset.chunk_shape.begin(), dataset.chunk_shape.end());
    }
    return summary;
  }

  absl::StatusOr<hdf5::Answer> Ask(const Store& store, Question::Kind kind,
                                   const std::string& name) const {
    return AskHdf5Helper(*store.file, {.kind = kind, .name = name, .file = number_});
  }

  absl::StatusOr<Dataset> Find(const Store& store, const TensorChoice& choice) const {
    if (choice.name && choice.name->find('\0') == std::string::npos) {
      ASSIGN_OR_ANNOTATE(hdf5::Answer answer, Ask(store, Question::Kind::kDescribe, *choice.name),
                         "dataset " + Quoted(*choice.name));
      if (!answer.datasets.empty()) return std::move(answer.datasets[0]);
    }
    ASSIGN_OR_RETURN(const hdf5::Answer all, Ask(store, Question::Kind::kListFirst, ""));
    const std::string first = all.datasets.empty() ? "" : all.datasets[0].name;
    if (!choice.name && all.dataset_count == 1) return Find(store, {.name = first});
    return NoneChosen(choice, all.dataset_count, first);
  }

  absl::StatusOr<OpenTensor> OpenDataset(const Store& store, const Dataset& dataset) const {
    if (const std::string foreign = ForeignPart(dataset); !foreign.empty()) {
      return RefuseDataset(foreign);
    }
    const absl::StatusOr<int64_t> bytes = ByteCount(SpecOf(dataset));
    if (!bytes.ok()) return Error(Reason::kFileUnreadable, "%s", bytes.status().message());
    if (dataset.offset < 0 || std::ssize(dataset.bytes) < dataset.item_size ||
        dataset.filters.size() > 32 ||
        !std::ranges::equal(dataset.written_shape, dataset.shape, std::less_equal())) {
      return Error(Reason::kFileUnreadable, "its description is damaged");
    }
    OpenTensor opened{
        {.spec = SpecOf(dataset), .big_endian = dataset.big_endian, .offset = dataset.offset},
        "",
        nullptr};
    if (dataset.layout == Dataset::Layout::kChunked) {
      ASSIGN_OR_RETURN(opened, OpenChunked(ChunksOf(store, dataset)));
      if (dataset.written_shape != dataset.shape) RETURN_IF_ERROR(Pad(dataset, *bytes, opened));
    } else if (dataset.layout == Dataset::Layout::kContiguous) {
      ASSIGN_OR_RETURN(opened, OpenInPlace(store.file, opened.tensor, 0));
    } else {
      opened.node = std::make_shared<RepeatedNode>(dataset.bytes, *bytes);
    }
    opened.version = VersionOf(store.file->state(), DigestOf(dataset));
    opened.attributes = AttributesFromJson(dataset.attributes);
    opened.tensor.packing = PackingOf(opened.attributes.get(), opened.tensor.spec.dtype, true);
    return opened;
  }

  static absl::Status Pad(const Dataset& dataset, int64_t bytes, OpenTensor& opened) {
    Element padding{};
    dataset.padding.copy(reinterpret_cast<char*>(padding.data()), padding.size());
    const TensorSpec written = std::exchange(opened.tensor.spec, SpecOf(dataset));
    if (opened.node->size() == 0) {
      opened.node = std::make_shared<RepeatedNode>(
          std::string(reinterpret_cast<const char*>(padding.data()), dataset.item_size), bytes);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(opened.node,
                     PadChunked(opened.node, written, opened.tensor.spec.shape, padding));
    return absl::OkStatus();
  }

  ChunkedArray ChunksOf(const Store& store, const Dataset& dataset) const {
    const Shape written(dataset.written_shape.begin(), dataset.written_shape.end());
    ChunkedArray array{.spec = {*DtypeOf(dataset), written},
                       .big_endian = dataset.big_endian,
                       .chunk_shape = {dataset.chunk_shape.begin(), dataset.chunk_shape.end()},
                       .locator = MakeHdf5Locator(store.file, number_, dataset),
                       .name = Quoted(store.file->path()) + ": dataset " + Quoted(dataset.name)};
    std::memcpy(array.fill.data(), dataset.bytes.data(), dataset.item_size);
    for (const hdf5::Filter& filter : dataset.filters) {
      array.codecs.push_back(*Hdf5Filter(filter.id, filter.values));
    }
    return array;
  }

  const uint64_t number_ = NextNumber();
};

absl::StatusOr<bool> FollowsUserBlock(const StorageFile& file) {
  ASSIGN_OR_RETURN(const std::optional<std::string> superblock, SuperblockAfterUserBlock(file));
  return superblock.has_value();
}

absl::StatusOr<std::unique_ptr<Header>> ReadHdf5(const HeaderInput& input) {
  std::optional<std::string> superblock(input.start);
  if (!input.start.starts_with(kHdf5Signature)) {
    ASSIGN_OR_RETURN(superblock, SuperblockAfterUserBlock(input.file));
  }
  RETURN_IF_ERROR(CheckClosedByWriter(superblock.value_or(""), input.file.state()));
  return std::make_unique<Hdf5Header>();
}

}  // namespace

const FileFormat kHdf5Format = {
    .name = "an HDF5 file",
    .recognise = [](std::string_view start) { return start.starts_with(kHdf5Signature); },
    .read = ReadHdf5,
    .search = FollowsUserBlock};

}  // namespace restride::internal
