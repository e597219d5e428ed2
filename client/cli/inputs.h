#ifndef RESTRIDE_CLIENT_CLI_INPUTS_H_
#define RESTRIDE_CLIENT_CLI_INPUTS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/backend.h"
#include "client/cli/bad_samples.h"
#include "client/cli/commands.h"
#include "client/cli/local_files.h"
#include "client/cli/progress.h"

namespace restride::cli {

// The batch that a command's inputs and operations amount to. It has a result for each tensor that
// is named, which is that tensor of every input, joined. With recipes it is a map instead, which
// has a sample for each input and seed.
class Inputs {
 public:
  // The three must outlive it.
  Inputs(const Arguments& arguments, const Backend& backend, Progress& progress)
      : arguments_(arguments), backend_(backend), progress_(progress) {}

  // Call it once, before the rest.
  absl::Status Open();

  // One for each source, with its path as typed, or that of the copy of a pipe.
  const std::vector<RemoteFile>& files() const { return files_; }
  // Empty for a map.
  const Batch& batch() const { return batch_; }
  // One for each result.
  std::vector<std::string> ResultNames() const;

  // Those of the first tensor of the first input.
  absl::StatusOr<Attributes> FirstAttributes();

  // Runs the batch, and fails if a file that was sent has changed meanwhile.
  absl::StatusOr<ResultInfo> Transform(Sink& sink);
  absl::StatusOr<Explanation> Explain() const;

  // After Transform: the command's object for --json, with a map's seed and bad samples added.
  Json WithSamples(Json json) const;

 private:
  class Watcher;

  absl::Status OpenBatch();
  absl::Status OpenMap();
  absl::StatusOr<Source> OpenForSample(const RemoteFile& file);
  void NoteBadSample(const SampleReport& report);
  absl::Status ChooseNamedTensors();
  absl::Status ChooseAllTensors();
  absl::StatusOr<Source> OpenSource(RemoteFile file);
  // For each source, whether it is spared a cast to a float, and the changes of value after that.
  // It says so on standard error.
  absl::StatusOr<std::vector<bool>> ChooseSpared();
  absl::StatusOr<std::vector<Dtype>> SourceDtypes();
  void AddParts(const std::vector<bool>& spared);
  // The server knows no path for what it was sent, so this adds those that an error is about.
  absl::Status WithPaths(const absl::Status& status) const;
  // What an item of the request's `list` is to the user. Empty if it is none, or `message` says so.
  std::string NameOfItem(const std::string& list, size_t index, const std::string& message) const;

  const Arguments& arguments_;
  const Backend& backend_;
  Progress& progress_;
  LocalFiles local_;
  std::vector<std::string> paths_;
  std::vector<RemoteFile> files_;                        // in the order of the sources
  std::shared_ptr<const Attributes> listed_attributes_;  // of the first, if all were listed
  std::vector<Dtype> listed_dtypes_;                     // of those sources whose listing had one
  Batch batch_;
  int64_t bytes_to_send_ = 0;

  Map map_;
  std::map<size_t, absl::Status> unopened_;  // local files of bad samples, by their source
  BadSamples bad_samples_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_INPUTS_H_
