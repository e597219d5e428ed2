#include "client/cli/inputs.h"

#include <algorithm>
#include <iostream>
#include <iterator>
#include <numeric>
#include <regex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "client/cli/piped_inputs.h"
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

bool NeedsFloats(const Operation& operation) {
  return std::holds_alternative<ops::Normalize>(operation) ||
         std::holds_alternative<ops::Rescale>(operation);
}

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

}  // namespace

absl::Status Inputs::Open() {
  paths_ = arguments_.paths;
  for (std::string& path : paths_) {
    if (IsRemote(path)) continue;
    ASSIGN_OR_RETURN(path, RereadablePath(path));
  }
  RETURN_IF_ERROR(arguments_.all_tensors ? ChooseAllTensors() : ChooseNamedTensors());
  if (std::ssize(files_) > kMaxSources) {
    return internal::Error(internal::Reason::kLimitExceeded,
                           "the inputs are %d tensors; the limit is %d", files_.size(),
                           kMaxSources);
  }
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
    if (IsRemote(path)) {
      ASSIGN_OR_RETURN(Listing listing,
                       backend_.client.List(WithoutRemotePrefix(path), {.tensors = true}));
      entries = std::move(listing.entries);
    } else {
      ASSIGN_OR_RETURN(entries, local_.List(path));
    }
    if (entries.empty()) return Invalid("%s holds no tensors", Quoted(path));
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
  if (!arguments_.many_tensors() || std::ranges::none_of(operations, IsCastToFloat)) return spared;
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
  for (size_t i = 0; i < files_.size(); i += arguments_.paths.size()) {
    names.push_back(arguments_.output_tensor.value_or(files_[i].tensor.value_or("tensor")));
  }
  return names;
}

absl::StatusOr<Attributes> Inputs::FirstAttributes() {
  if (files_[0].raw_shape) return Attributes();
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

absl::StatusOr<ResultInfo> Inputs::Transform(Sink& sink) const {
  absl::StatusOr<ResultInfo> info = backend_.client.TransformBatch(batch_, sink, arguments_.range);
  RETURN_IF_ERROR(WithPaths(info.status()));
  RETURN_IF_ERROR(local_.CheckUnchanged());
  return info;
}

absl::StatusOr<Explanation> Inputs::Explain() const {
  absl::StatusOr<Explanation> explanation = backend_.client.ExplainBatch(batch_);
  RETURN_IF_ERROR(WithPaths(explanation.status()));
  return explanation;
}

absl::Status Inputs::WithPaths(const absl::Status& status) const {
  if (status.ok()) return status;
  static const std::regex kPlace(R"((?:sources|parts)\[(\d{1,9})\])");
  const std::string message(status.message());
  std::string notes;
  for (std::sregex_iterator place(message.begin(), message.end(), kPlace), end; place != end;
       ++place) {
    const size_t index = std::stoul((*place)[1]);
    std::string what;
    if (index < files_.size()) {
      const RemoteFile& file = files_[index];
      if (arguments_.many_tensors() && file.tensor) what = Quoted(*file.tensor) + " of ";
      if (what.empty() && absl::StrContains(message, Quoted(WithoutRemotePrefix(file.path)))) {
        continue;
      }
      what += Quoted(file.path);
    } else if (index < batch_.parts.size()) {
      what = "the join";
      if (arguments_.many_tensors()) what += " of " + Quoted(ResultNames()[index - files_.size()]);
    } else {
      continue;
    }
    absl::StrAppendFormat(&notes, "%s%s is %s", notes.empty() ? "" : ", ", place->str(), what);
  }
  if (notes.empty()) return status;
  return internal::Reworded(status, absl::StrFormat("%s (%s)", message, notes));
}

}  // namespace restride::cli
