#include "client/cli/inputs.h"

#include <algorithm>
#include <iostream>
#include <iterator>
#include <numeric>
#include <random>
#include <regex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "client/cli/piped_inputs.h"
#include "s3/bucket.h"
#include "tensor/dtype_traits.h"

namespace restride::cli {
namespace {

using internal::Invalid;
using internal::Quoted;

bool IsIntegerOrBool(Dtype dtype) {
  const internal::Kind kind = internal::KindOf(dtype);
  return kind != internal::Kind::kFloat && kind != internal::Kind::kComplex;
}

bool IsCastToFloat(const Operation& operation) {
  const auto* const cast = std::get_if<ops::Cast>(&operation);
  return cast != nullptr && !IsIntegerOrBool(cast->dtype);
}

bool IsUnpack(const Operation& operation) { return std::holds_alternative<ops::Unpack>(operation); }

// After these, what were integers are measurements, and no longer ids.
bool MakesFloats(const Operation& operation) {
  using enum ops::Statistic;
  const auto* const reduce = std::get_if<ops::Reduce>(&operation);
  if (reduce == nullptr) return IsUnpack(operation);
  return reduce->statistic == kMean || reduce->statistic == kVar || reduce->statistic == kStd;
}

bool NeedsFloats(const Operation& operation) {
  return std::holds_alternative<ops::Normalize>(operation) ||
         std::holds_alternative<ops::Rescale>(operation);
}

// Among the operations that have a flag. The others come only from recipes, which spare nothing.
bool ChangesValues(const Operation& operation) {
  return NeedsFloats(operation) || std::holds_alternative<ops::Cast>(operation) ||
         std::holds_alternative<ops::Clip>(operation);
}

// The operations in [begin, end). From the first cast to a float on, a spared tensor keeps its
// values.
std::vector<Operation> ChainFor(bool spared, const std::vector<Operation>& operations,
                                int64_t begin, int64_t end) {
  const int64_t cast = std::ranges::find_if(operations, IsCastToFloat) - operations.begin();
  std::vector<Operation> chain;
  for (int64_t i = begin; i < end; ++i) {
    if (!spared || i < cast || !ChangesValues(operations[i])) chain.push_back(operations[i]);
  }
  return chain;
}

absl::Status CheckSourceCount(size_t count) {
  if (count <= kMaxSources) return absl::OkStatus();
  return internal::Error(internal::Reason::kLimitExceeded,
                         "the inputs are %d tensors; the limit is %d", count, kMaxSources);
}

// Small enough for readers of JSON that keep numbers as doubles.
uint64_t DrawSeed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(0, uint64_t{1} << 52)(device);
}

}  // namespace

// Sees the reports on their way to a command's sink.
class Inputs::Watcher final : public Sink {
 public:
  Watcher(Inputs& inputs, Sink& sink) : inputs_(inputs), sink_(sink) {}

  absl::Status Begin(const ResultInfo& info) override { return sink_.Begin(info); }
  absl::Status Write(absl::Span<const std::byte> data) override { return sink_.Write(data); }
  absl::Status Report(const SampleReport& report) override {
    if (!report.status.ok()) inputs_.NoteBadSample(report);
    return sink_.Report(report);
  }

 private:
  Inputs& inputs_;
  Sink& sink_;
};

absl::Status Inputs::Open() {
  paths_ = arguments_.paths;
  for (std::string& path : paths_) {
    if (IsRemote(path)) continue;
    ASSIGN_OR_RETURN(path, RereadablePath(path));
  }
  return arguments_.has_recipes() ? OpenMap() : OpenBatch();
}

absl::Status Inputs::OpenMap() {
  const size_t count = paths_.size();
  RETURN_IF_ERROR(internal::Annotate(
      CheckSourceCount((count + arguments_.masks.size()) * arguments_.seeds_per_input),
      "counting each mask and each seed"));
  map_ = arguments_.map;
  const uint64_t first_seed = arguments_.seed ? *arguments_.seed : DrawSeed();
  for (size_t i = 0; i < count; ++i) {
    RemoteFile picture = arguments_.input;
    picture.path = paths_[i];
    if (!arguments_.tensors.empty()) picture.tensor = arguments_.tensors[0];
    for (int64_t round = 0; round < arguments_.seeds_per_input; ++round) {
      Sample& sample = map_.samples.emplace_back();
      sample.seed = first_seed + (round * count) + i;
      ASSIGN_OR_RETURN(sample.picture, OpenForSample(picture));
      if (arguments_.masks.empty()) continue;
      RemoteFile mask{arguments_.masks[i]};
      mask.picture = {.mode = PictureOptions::Mode::kUnchanged, .orient = picture.picture.orient};
      if (!IsRemote(mask.path)) {
        ASSIGN_OR_RETURN(mask.path, RereadablePath(mask.path));
      }
      ASSIGN_OR_RETURN(sample.mask, OpenForSample(mask));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Source> Inputs::OpenForSample(const RemoteFile& file) {
  files_.push_back(file);
  absl::StatusOr<Source> source = OpenSource(file);
  if (source.ok() || !map_.zero_bad_samples || internal::IsInterruption(source.status())) {
    return source;
  }
  // The server finds this one bad too, and so keeps its place.
  unopened_[files_.size() - 1] = source.status();
  return EncodedPicture({});
}

void Inputs::NoteBadSample(const SampleReport& report) {
  const int64_t input = report.sample / arguments_.seeds_per_input;
  const bool has_mask = !arguments_.masks.empty();
  const bool of_mask = has_mask && report.of_mask;
  const auto local = unopened_.find((report.sample * (has_mask ? 2 : 1)) + (of_mask ? 1 : 0));
  progress_.Clear();
  bad_samples_.Add(input, (of_mask ? arguments_.masks : arguments_.paths)[input],
                   local == unopened_.end() ? report.status : local->second);
}

Json Inputs::WithSamples(Json json) const {
  if (arguments_.has_recipes()) json["seed"] = map_.samples[0].seed;
  if (map_.zero_bad_samples) json["bad_samples"] = bad_samples_.AsJson();
  return json;
}

absl::Status Inputs::OpenBatch() {
  RETURN_IF_ERROR(arguments_.all_tensors ? ChooseAllTensors() : ChooseNamedTensors());
  RETURN_IF_ERROR(CheckSourceCount(files_.size()));
  for (const RemoteFile& file : files_) {
    ASSIGN_OR_RETURN(Source source, OpenSource(file));
    batch_.sources.push_back(std::move(source));
  }
  ASSIGN_OR_RETURN(const std::vector<bool> spared, ChooseSpared());
  AddParts(spared);
  return absl::OkStatus();
}

absl::Status Inputs::ChooseNamedTensors() {
  std::vector<std::optional<std::string>> names(arguments_.tensors.begin(),
                                                arguments_.tensors.end());
  if (names.empty()) names.emplace_back();
  for (const std::optional<std::string>& name : names) {
    for (const std::string& path : paths_) {
      RemoteFile& file = files_.emplace_back(arguments_.input);
      file.path = path;
      file.tensor = name;
    }
  }
  return absl::OkStatus();
}

absl::Status Inputs::ChooseAllTensors() {
  std::vector<std::vector<Entry>> listings;
  for (const std::string& path : paths_) {
    std::vector<Entry>& entries = listings.emplace_back();
    if (IsRemote(path) || internal::Bucket::IsAddress(path)) {
      ASSIGN_OR_RETURN(Listing listing,
                       backend_.client.List(WithoutRemotePrefix(path), {.tensors = true}));
      entries = std::move(listing.entries);
    } else {
      ASSIGN_OR_RETURN(entries, local_.List(path));
    }
    if (entries.empty()) return Invalid("%s holds no tensors", Quoted(path));
    if (entries[0].offset > 0) {
      return Invalid("%s is a tar, whose members need not be tensors; choose them with --tensor",
                     Quoted(path));
    }
    std::vector<Entry> odd;  // listings are in order of name
    std::ranges::set_symmetric_difference(listings[0], entries, std::back_inserter(odd), {},
                                          &Entry::name, &Entry::name);
    if (!odd.empty()) {
      return Invalid("only one of %s and %s has the tensor %s; choose tensors with --tensor",
                     Quoted(paths_[0]), Quoted(path), Quoted(odd.back().name));
    }
  }
  listed_attributes_ = listings[0][0].stored.attributes;
  const size_t count = listings[0].size();
  for (size_t tensor = 0; tensor < count; ++tensor) {
    for (size_t input = 0; input < paths_.size(); ++input) {
      const Entry& entry = listings[input][tensor];
      RemoteFile& file = files_.emplace_back(arguments_.input);
      file.path = paths_[input];
      if (count > 1 || !entry.name.empty()) file.tensor = entry.name;
      if (file.dtype || entry.dtype)
        listed_dtypes_.push_back(file.dtype ? *file.dtype : *entry.dtype);
      // Another version could hold other tensors.
      if (file.version.empty()) file.version = entry.source_version;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Source> Inputs::OpenSource(RemoteFile file) {
  if (file.path.empty()) return TensorView{{*file.dtype, *file.raw_shape}, {}};  // for explain
  // A file that no request can name is uploaded, even to our own service.
  if (backend_.own_server ? internal::IsUtf8(file.path) : IsRemote(file.path)) {
    file.path = WithoutRemotePrefix(file.path);
    return file;
  }
  if (std::ranges::any_of(arguments_.operations, IsUnpack)) {
    return Invalid(
        "--unpack needs the attributes of %s, which an upload lacks; leave out --server and "
        "RESTRIDE_SERVER, or name a remote: file",
        Quoted(file.path));
  }
  ASSIGN_OR_RETURN(TensorReader reader, local_.Open(file));
  reader.read = [this, before = bytes_to_send_, read = std::move(reader.read)](
                    int64_t offset, absl::Span<std::byte> out) {
    progress_.Show("sent", before + offset, bytes_to_send_);
    return read(offset, out);
  };
  bytes_to_send_ = std::min(bytes_to_send_ + *ByteCount(reader.spec), internal::kMaxTensorBytes);
  return reader;
}

absl::StatusOr<std::vector<Dtype>> Inputs::SourceDtypes() {
  if (listed_dtypes_.size() == files_.size()) return listed_dtypes_;
  Batch plain{.sources = batch_.sources, .parts = {}};
  for (int64_t i = 0; i < std::ssize(files_); ++i) {
    plain.parts.push_back({from::Source{i}});
    plain.results.push_back(i);
  }
  const absl::StatusOr<Explanation> explanation = backend_.client.ExplainBatch(plain);
  RETURN_IF_ERROR(WithPaths(explanation.status()));
  const ResultInfo& info = explanation->result;
  if (info.specs.size() != files_.size() || info.source_versions.size() != files_.size()) {
    return absl::DataLossError("the server did not describe every input");
  }
  std::vector<Dtype> dtypes;
  for (size_t i = 0; i < files_.size(); ++i) {
    dtypes.push_back(info.specs[i].dtype);
    // Another version could have another dtype.
    if (auto* const file = std::get_if<RemoteFile>(&batch_.sources[i])) {
      file->version = info.source_versions[i];
    }
  }
  return dtypes;
}

// Among a checkpoint's weights, integers are ids, counts and masks, which a float would round.
absl::StatusOr<std::vector<bool>> Inputs::ChooseSpared() {
  const std::vector<Operation>& operations = arguments_.operations;
  std::vector<bool> spared(files_.size());
  const auto cast = std::ranges::find_if(operations, IsCastToFloat);
  if (!arguments_.many_tensors() || cast == operations.end() ||
      std::any_of(operations.begin(), cast, MakesFloats)) {
    return spared;
  }
  ASSIGN_OR_RETURN(const std::vector<Dtype> dtypes, SourceDtypes());
  // Arithmetic on nothing but integers, as on pictures, can only mean that they are to be cast.
  if (std::ranges::any_of(operations, NeedsFloats) &&
      std::ranges::all_of(dtypes, IsIntegerOrBool)) {
    return spared;
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    spared[i] = IsIntegerOrBool(dtypes[i]);
    if (spared[i]) names.push_back(Quoted(files_[i].tensor.value_or(files_[i].path)));
  }
  names.erase(std::unique(names.begin(), names.end()), names.end());
  if (names.empty()) return spared;
  constexpr size_t kNamesShown = 5;
  const size_t shown = std::min(names.size(), kNamesShown);
  std::cerr << absl::StrFormat(
      "restride: with several tensors, --cast to a float leaves integers and bools alone: %s%s\n",
      absl::StrJoin(absl::MakeSpan(names).first(shown), ", "),
      shown < names.size() ? absl::StrFormat(" and %d more", names.size() - shown) : "");
  return spared;
}

// The first parts are the sources' own, in their order.
void Inputs::AddParts(const std::vector<bool>& spared) {
  const std::vector<Operation>& operations = arguments_.operations;
  const std::optional<Join>& join = arguments_.join;
  const int64_t split = join ? join->operations_before : std::ssize(operations);
  for (int64_t i = 0; i < std::ssize(files_); ++i) {
    batch_.parts.push_back({from::Source{i}, ChainFor(spared[i], operations, 0, split)});
  }
  const int64_t inputs = std::ssize(arguments_.paths);
  for (int64_t first = 0; first < std::ssize(files_); first += inputs) {
    batch_.results.push_back(join ? std::ssize(batch_.parts) : first);
    if (!join) continue;
    std::vector<int64_t> parts(inputs);
    std::iota(parts.begin(), parts.end(), first);
    const bool all_spared = std::ranges::all_of(parts, [&spared](int64_t i) { return spared[i]; });
    Part joined{from::Concatenate{parts, join->axis},
                ChainFor(all_spared, operations, split, std::ssize(operations))};
    if (join->stack) joined.input = from::Stack{parts, join->axis};
    batch_.parts.push_back(std::move(joined));
  }
  if (batch_.results.size() == 1) batch_.results.clear();  // so that a chain stays one
}

std::vector<std::string> Inputs::ResultNames() const {
  std::vector<std::string> names;
  if (arguments_.has_recipes()) {
    const size_t views = map_.recipes.size();
    for (size_t i = 0; i < (arguments_.masks.empty() ? views : 2 * views); ++i) {
      names.push_back(arguments_.output_tensor.value_or(i < views ? "values" : "masks"));
      if (views > 1) absl::StrAppendFormat(&names.back(), ".%d", i % views);
    }
    return names;
  }
  for (size_t i = 0; i < files_.size(); i += arguments_.paths.size()) {
    names.push_back(arguments_.output_tensor.value_or(files_[i].tensor.value_or("tensor")));
  }
  return names;
}

absl::StatusOr<Attributes> Inputs::FirstAttributes() {
  if (arguments_.has_recipes() || files_[0].raw_shape) return Attributes();
  std::shared_ptr<const Attributes> attributes;
  if (arguments_.all_tensors) {
    attributes = listed_attributes_;
  } else if (std::holds_alternative<RemoteFile>(batch_.sources[0])) {
    ASSIGN_OR_RETURN(const Explanation first, backend_.client.Explain(batch_.sources[0], {}));
    if (!first.stored.empty()) attributes = first.stored[0].attributes;
  } else {
    ASSIGN_OR_RETURN(attributes, local_.AttributesOf(files_[0]));
  }
  return attributes ? *attributes : Attributes();
}

absl::StatusOr<ResultInfo> Inputs::Transform(Sink& sink) {
  const Client& client = backend_.client;
  Watcher watcher(*this, sink);
  absl::StatusOr<ResultInfo> info = arguments_.has_recipes()
                                        ? client.TransformMap(map_, watcher, arguments_.range)
                                        : client.TransformBatch(batch_, sink, arguments_.range);
  RETURN_IF_ERROR(WithPaths(info.status()));
  RETURN_IF_ERROR(local_.CheckUnchanged());
  return info;
}

absl::StatusOr<Explanation> Inputs::Explain() const {
  absl::StatusOr<Explanation> explanation = arguments_.has_recipes()
                                                ? backend_.client.ExplainMap(map_)
                                                : backend_.client.ExplainBatch(batch_);
  RETURN_IF_ERROR(WithPaths(explanation.status()));
  return explanation;
}

std::string Inputs::NameOfItem(const std::string& list, size_t index,
                               const std::string& message) const {
  if (list == "recipes") {
    return index < map_.recipes.size() ? Quoted(arguments_.recipe_paths[index]) : "";
  }
  if (list == "samples" && !arguments_.masks.empty()) {
    if (index >= arguments_.masks.size()) return "";
    return Quoted(arguments_.paths[index]) + " with the mask " + Quoted(arguments_.masks[index]);
  }
  if (index < files_.size()) {
    const RemoteFile& file = files_[index];
    if (arguments_.many_tensors() && file.tensor) {
      return Quoted(*file.tensor) + " of " + Quoted(file.path);
    }
    return absl::StrContains(message, Quoted(WithoutRemotePrefix(file.path))) ? ""
                                                                              : Quoted(file.path);
  }
  if (index >= batch_.parts.size()) return "";
  if (!arguments_.many_tensors()) return "the join";
  return "the join of " + Quoted(ResultNames()[index - files_.size()]);
}

absl::Status Inputs::WithPaths(const absl::Status& status) const {
  if (status.ok()) return status;
  static const std::regex kPlace(R"((sources|parts|samples|recipes)\[(\d{1,9})\])");
  const std::string message(status.message());
  std::string notes;
  for (std::sregex_iterator place(message.begin(), message.end(), kPlace), end; place != end;
       ++place) {
    const std::string what = NameOfItem((*place)[1], std::stoul((*place)[2]), message);
    if (what.empty()) continue;
    absl::StrAppendFormat(&notes, "%s%s is %s", notes.empty() ? "" : ", ", place->str(), what);
  }
  if (notes.empty()) return status;
  return internal::Reworded(status, absl::StrFormat("%s (%s)", message, notes));
}

}  // namespace restride::cli
