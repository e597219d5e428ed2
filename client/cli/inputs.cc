#include "client/cli/inputs.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <regex>
#include <utility>

#include "absl/strings/match.h"
#include "base/arithmetic.h"
#include "base/errors.h"
#include "client/cli/piped_inputs.h"

namespace restride::cli {

using internal::Invalid;
using internal::Quoted;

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
  AddParts();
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

// The first parts are the sources' own, in their order.
void Inputs::AddParts() {
  const std::vector<Operation>& operations = arguments_.operations;
  const std::optional<Join>& join = arguments_.join;
  const auto split = join ? operations.begin() + join->operations_before : operations.end();
  for (int64_t i = 0; i < std::ssize(files_); ++i) {
    batch_.parts.push_back({from::Source{i}, {operations.begin(), split}});
  }
  const int64_t inputs = std::ssize(arguments_.paths);
  for (int64_t first = 0; first < std::ssize(files_); first += inputs) {
    batch_.results.push_back(join ? std::ssize(batch_.parts) : first);
    if (!join) continue;
    std::vector<int64_t> parts(inputs);
    std::iota(parts.begin(), parts.end(), first);
    Part joined{from::Concatenate{parts, join->axis}, {split, operations.end()}};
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
