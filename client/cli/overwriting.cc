#include "client/cli/overwriting.h"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "base/errors.h"
#include "client/cli/commands.h"
#include "formats/file_set.h"
#include "storage/data_root.h"

namespace restride::cli {
namespace {

using internal::DataRoot;
using internal::FileSet;
using internal::TensorSummary;

// A tensor of the file besides those that `inputs` name or, if they name none, besides its only
// one.
std::optional<TensorSummary> OtherTensor(const DataRoot& storage, const std::string& path,
                                         const std::vector<RemoteFile>& inputs) {
  std::set<std::string> names;
  for (const RemoteFile& input : inputs) {
    if (input.tensor) names.insert(*input.tensor);
  }
  const size_t enough = names.empty() ? 2 : 1;
  std::vector<TensorSummary> others;
  const auto add = [&](const TensorSummary& tensor) {
    if (!names.contains(tensor.name)) others.push_back(tensor);
    return others.size() < enough;
  };
  // What cannot be listed holds no tensors that we know of.
  FileSet(storage, nullptr, nullptr).List(path, std::nullopt, add).IgnoreError();
  if (others.size() < enough) return std::nullopt;
  return others[0];
}

bool IsLocalInput(const DataRoot& storage, const std::vector<RemoteFile>& inputs,
                  const std::string& output) {
  // Between them, these open every shard, or at least those that the command will read.
  FileSet files(storage, nullptr, nullptr);
  std::set<std::string> listed;
  for (const RemoteFile& input : inputs) {
    if (IsRemote(input.path)) continue;
    if (listed.insert(input.path).second) {
      files.List(input.path, std::nullopt, [](const TensorSummary&) { return true; }).IgnoreError();
    }
    files.Open(input.path, {.name = input.tensor}, "").IgnoreError();
  }
  const absl::StatusOr<internal::FileState> state = storage.Stat(output);
  return state.ok() && files.Has(*state);
}

// The server may be on this machine or share a volume with it, which only a version can show.
absl::StatusOr<bool> IsRemoteInput(const Client& client, const std::vector<RemoteFile>& inputs,
                                   const std::string& version) {
  std::set<std::string> listed;
  for (const RemoteFile& input : inputs) {
    if (!IsRemote(input.path) || !listed.insert(input.path).second) continue;
    const absl::StatusOr<Listing> listing =
        client.List(WithoutRemotePrefix(input.path), {.tensors = true});
    if (input.raw_shape && absl::IsFailedPrecondition(listing.status())) continue;
    RETURN_IF_ERROR(listing.status());
    if (std::ranges::count(listing->entries, version, &Entry::source_version) > 0) return true;
  }
  return false;
}

}  // namespace

absl::Status CheckNoTensorIsLost(const std::vector<RemoteFile>& inputs, const std::string& output,
                                 const Client& client) {
  const DataRoot storage = DataRoot::Anywhere();
  const std::optional<TensorSummary> other = OtherTensor(storage, output, inputs);
  if (!other) return absl::OkStatus();
  const bool local = IsLocalInput(storage, inputs, output);
  if (!local) {
    ASSIGN_OR_RETURN(const bool remote, IsRemoteInput(client, inputs, other->version));
    if (!remote) return absl::OkStatus();
  }
  return internal::Error(
      internal::Reason::kFileUnwritable,
      "%s %s, and holds other tensors that would be lost, such as %s; write to "
      "another file",
      internal::Quoted(output),
      local ? "is a file of the input" : "has the size, time and header of a file of the input",
      internal::Quoted(other->name));
}

absl::StatusOr<std::string> NameToKeep(const std::vector<RemoteFile>& inputs,
                                       const std::string& output, const Client& client,
                                       const std::string& name) {
  const DataRoot storage = DataRoot::Anywhere();
  TensorSummary held;
  const auto take_first = [&held](const TensorSummary& tensor) {
    held = tensor;
    return false;
  };
  FileSet(storage, nullptr, nullptr).List(output, std::nullopt, take_first).IgnoreError();
  if (held.name.empty() || held.name == name) return name;
  if (IsLocalInput(storage, inputs, output)) return held.name;
  ASSIGN_OR_RETURN(const bool remote, IsRemoteInput(client, inputs, held.version));
  return remote ? held.name : name;
}

}  // namespace restride::cli
