// The commands that only ask a question.
#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/errors.h"
#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "client/cli/piped_inputs.h"
#include "client/cli/printing.h"
#include "client/cpp/channels.h"
#include "wire/credentials.h"

namespace restride::cli {
namespace {

std::string ShownDtype(const Entry& entry) {
  if (entry.dtype) return std::string(DtypeName(*entry.dtype));
  if (entry.foreign_dtype.empty()) return "unknown";
  std::string text = entry.foreign_dtype;
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');  // it may hold terminal codes
  return text.find(' ') == std::string::npos ? text : text + ", ";
}

Json ToJson(const Attributes& attributes) {
  // Not an ordered object, which takes time in proportion to its size to add a member.
  nlohmann::json json = nlohmann::json::object();
  for (const auto& [name, attribute] : attributes) {
    nlohmann::json values = nlohmann::json::array();
    for (const Attribute::Value& value : attribute.values) {
      std::visit([&values](const auto& plain) { values.push_back(plain); }, value);
    }
    json[name] = attribute.is_list ? values : values[0];
  }
  return json;
}

}  // namespace

absl::Status RunPromote(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(arguments));
  ASSIGN_OR_RETURN(
      const Promotion promotion,
      backend.client.PromoteShapes(arguments.shapes, arguments.dtypes, arguments.rules));
  Json json = {{"shape", promotion.shape}};
  if (promotion.dtype) json["dtype"] = DtypeName(*promotion.dtype);
  return Print(arguments, json, AsLines(json));
}

absl::Status RunInferFormat(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(arguments));
  ASSIGN_OR_RETURN(const FormatAnswer answer, backend.client.InferFormat(arguments.question));
  Json json = Json::object();
  if (answer.base_format) json["base_format"] = FormatName(*answer.base_format);
  if (answer.storage_format) json["storage_format"] = FormatName(*answer.storage_format);
  if (answer.storage_shape) json["storage_shape"] = *answer.storage_shape;
  if (answer.definite_after_reshape)
    json["definite_after_reshape"] = *answer.definite_after_reshape;
  return Print(arguments, json, AsLines(json));
}

absl::Status RunList(const Arguments& arguments) {
  std::string path = WithoutRemotePrefix(arguments.paths[0]);
  if (arguments.server.empty()) {
    ASSIGN_OR_RETURN(path, RereadablePath(path));
  }
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(arguments));
  ASSIGN_OR_RETURN(const Listing listing, backend.client.List(path, arguments.listing));
  if (listing.outside_links > 0) {
    std::cerr << "restride: links that lead outside the data root are left out, here "
              << listing.outside_links
              << "; for a Hugging Face cache, the root must be the whole hub folder\n";
  }
  Json list = Json::array();
  std::string text;
  for (const Entry& entry : listing.entries) {
    Json json = {{"name", entry.name}, {"kind", "file"}, {"byte_count", entry.byte_count}};
    std::string shown = absl::Utf8SafeCEscape(entry.name);  // a name may hold terminal codes
    if (entry.kind == Entry::Kind::kDirectory) {
      json["kind"] = "directory";
      shown += "/";
    } else if (entry.offset > 0) {
      json["offset"] = entry.offset;
    } else if (entry.kind == Entry::Kind::kTensor) {
      json["kind"] = "tensor";
      if (entry.dtype) json["dtype"] = DtypeName(*entry.dtype);
      if (!entry.foreign_dtype.empty()) json["foreign_dtype"] = entry.foreign_dtype;
      json["shape"] = entry.shape;
      absl::StrAppendFormat(&shown, "%s%s%s", shown.empty() ? "" : "  ", ShownDtype(entry),
                            ToString(entry.shape));
      if (const std::optional<Shape>& chunks = entry.stored.chunks) {
        json["chunks"] = *chunks;
        shown += " in chunks of " + ToString(*chunks);
      }
      if (arguments.json && entry.stored.attributes)
        json["attrs"] = ToJson(*entry.stored.attributes);
    }
    absl::StrAppendFormat(&text, "%14d  %s\n", entry.byte_count, shown);
    list.push_back(std::move(json));
  }
  return Print(arguments, {{"entries", list}}, text);
}

absl::Status RunHealth(const Arguments& arguments) {
  Arguments remote = arguments;
  // Health needs no token, and in a server's container RESTRIDE_TOKEN_FILE names the server's list.
  if (!wire::ReadTokenFile(remote.token_file).ok() ||
      !internal::CheckSafeForToken(remote.server, OptionsOf(remote)).ok()) {
    remote.token_file.clear();
  }
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(remote));
  RETURN_IF_ERROR(backend.client.CheckHealth());
  return Print(arguments, {{"status", "SERVING"}}, "SERVING\n");
}

}  // namespace restride::cli
