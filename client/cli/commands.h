// What the subcommands do, once their arguments have been parsed.
#ifndef RESTRIDE_CLIENT_CLI_COMMANDS_H_
#define RESTRIDE_CLIENT_CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/result_writer.h"
#include "restride/client.h"

namespace restride::cli {

inline constexpr std::string_view kRemotePrefix = "remote:";

inline bool IsRemote(const std::string& path) { return path.starts_with(kRemotePrefix); }

inline std::string WithoutRemotePrefix(const std::string& path) {
  return IsRemote(path) ? path.substr(kRemotePrefix.size()) : path;
}

struct Join {
  bool stack = false;  // or else concatenate
  int64_t axis = 0;
  int64_t operations_before = 0;  // these apply to each input, and the rest to the join
};

struct Arguments {
  bool many_tensors() const { return all_tensors || tensors.size() > 1; }
  bool has_recipes() const { return !map.recipes.empty(); }
  // Whether the results go by their names.
  bool many_results() const { return many_tensors() || map.recipes.size() > 1 || !masks.empty(); }

  bool wants_tls() const {
    return use_tls || !(tls.ca_file + tls.cert_file + tls.key_file + tls.server_name).empty();
  }

  std::string server;  // empty: run a service in this process
  bool use_tls = false;
  TlsOptions tls;
  std::string token_file;
  bool allow_plaintext_token = false;
  Metadata metadata;
  absl::Duration timeout = absl::InfiniteDuration();
  std::optional<int64_t> memory_budget;  // of a service in this process
  bool s3_anonymous = false;             // likewise
  bool s3_instance_credentials = false;
  bool json = false;

  // As typed: local, in a bucket, or after kRemotePrefix. The first is empty if there is none.
  std::vector<std::string> paths{""};
  std::vector<std::string> tensors;
  bool all_tensors = false;
  RemoteFile input;  // how to read each; it has no path or tensor
  std::vector<Operation> operations;
  std::optional<Join> join;

  // In place of the operations and the join. The map has no samples yet.
  Map map;
  std::vector<std::string> recipe_paths;
  std::vector<std::string> masks;  // none, or one for each path
  std::optional<uint64_t> seed;    // of the first sample; absent: any
  int64_t seeds_per_input = 1;

  std::string output;
  std::optional<FileKind> output_kind;  // absent: as ResultWriter sees fit
  std::optional<std::string> output_tensor;
  OutputRange range;
  ListOptions listing;

  std::vector<Shape> shapes;
  std::vector<Dtype> dtypes;
  PromotionRules rules = PromotionRules::kTorch;
  FormatQuestion question;
};

// Each prints its result to standard output.
absl::Status RunTransform(const Arguments& arguments);
absl::Status RunPreview(const Arguments& arguments);
absl::Status RunExplain(const Arguments& arguments);
absl::Status RunShow(const Arguments& arguments);
absl::Status RunPromote(const Arguments& arguments);
absl::Status RunInferFormat(const Arguments& arguments);
absl::Status RunList(const Arguments& arguments);
absl::Status RunHealth(const Arguments& arguments);

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_COMMANDS_H_
