// The commands that write a file, and explain.
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "client/cli/backend.h"
#include "client/cli/commands.h"
#include "client/cli/contact_sheet.h"
#include "client/cli/inputs.h"
#include "client/cli/output_file.h"
#include "client/cli/output_stream.h"
#include "client/cli/overwriting.h"
#include "client/cli/printing.h"
#include "client/cli/result_writer.h"
#include "client/cli/streams.h"

namespace restride::cli {
namespace {

Json ToJson(const ResultInfo& info) {
  Json json = {{"shape", info.spec.shape},
               {"dtype", DtypeName(info.spec.dtype)},
               {"byte_count", info.byte_count}};
  if (!info.source_version.empty()) json["source_version"] = info.source_version;
  return json;
}

// For results with names: the object for --json, and a line for each.
std::pair<Json, std::string> ListResults(const ResultInfo& info, const Inputs& inputs) {
  const std::vector<std::string> names = inputs.ResultNames();
  Json tensors = Json::array();
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    const TensorSpec& spec = info.specs[i];
    tensors.push_back(
        {{"name", names[i]}, {"shape", spec.shape}, {"dtype", DtypeName(spec.dtype)}});
    absl::StrAppendFormat(&text, "%s  %s\n", absl::Utf8SafeCEscape(names[i]), ToString(spec));
  }
  return {Json{{"tensors", tensors}, {"byte_count", info.byte_count}}, text};
}

absl::StatusOr<std::unique_ptr<Output>> OpenOutput(const Arguments& arguments, const Inputs& inputs,
                                                   const Client& client) {
  const std::string& path = arguments.output;
  if (IsStream(path, Direction::kOut)) return OutputStream::Open(path);
  std::vector<RemoteFile> files = inputs.files();
  // A good sample without a tensor's name has no other tensors, and a bad one cannot be listed.
  std::erase_if(files, [&arguments](const RemoteFile& file) {
    return arguments.has_recipes() && IsRemote(file.path) && !file.tensor && !file.raw_shape;
  });
  RETURN_IF_ERROR(CheckNoTensorIsLost(files, path, client));
  return OutputFile::Create(path);
}

absl::StatusOr<ResultInfo> TransformToFile(const Arguments& arguments, const Client& client,
                                           Inputs& inputs, Progress& progress) {
  ASSIGN_OR_RETURN(const auto file, OpenOutput(arguments, inputs, client));
  Attributes attributes;
  // Without a kind, the result's dtype decides, and may choose this one.
  if (arguments.output_kind.value_or(FileKind::kSafetensors) == FileKind::kSafetensors) {
    ASSIGN_OR_RETURN(attributes, inputs.FirstAttributes());
  }
  std::vector<std::string> names = inputs.ResultNames();
  if (!arguments.output_tensor && !arguments.has_recipes() && !inputs.files()[0].tensor &&
      !IsStream(arguments.output, Direction::kOut)) {
    ASSIGN_OR_RETURN(names[0], NameToKeep(inputs.files(), arguments.output, client, names[0]));
  }
  ResultWriter writer(arguments.output_kind, std::move(names), std::move(attributes), *file,
                      progress);
  ASSIGN_OR_RETURN(ResultInfo info, inputs.Transform(writer));
  RETURN_IF_ERROR(writer.Finish());
  RETURN_IF_ERROR(file->Commit());
  return info;
}

}  // namespace

absl::Status RunTransform(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(arguments));
  Progress progress;
  Inputs inputs(arguments, backend, progress);
  RETURN_IF_ERROR(inputs.Open());
  progress.Begin();
  ASSIGN_OR_RETURN(const ResultInfo info,
                   TransformToFile(arguments, backend.client, inputs, progress));
  progress.End();
  Json json = ToJson(info);
  std::string text = ToString(info.spec) + "\n";
  if (arguments.many_results()) std::tie(json, text) = ListResults(info, inputs);
  return Print(arguments, inputs.WithSamples(json), text);
}

absl::Status RunPreview(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(arguments));
  Progress progress;
  Inputs inputs(arguments, backend, progress);
  RETURN_IF_ERROR(inputs.Open());
  progress.Begin();
  ASSIGN_OR_RETURN(const auto file, OpenOutput(arguments, inputs, backend.client));
  ResultWriter writer(FileKind::kPng, {}, {}, *file, progress);
  ContactSheet sheet(arguments.map, arguments.seeds_per_input, writer);
  RETURN_IF_ERROR(inputs.Transform(sheet).status());
  RETURN_IF_ERROR(writer.Finish());
  RETURN_IF_ERROR(file->Commit());
  progress.End();
  return Print(arguments, inputs.WithSamples(ToJson(sheet.info())),
               ToString(sheet.info().spec) + "\n");
}

absl::Status RunExplain(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(arguments));
  Progress progress;
  Inputs inputs(arguments, backend, progress);
  RETURN_IF_ERROR(inputs.Open());
  progress.Begin();
  ASSIGN_OR_RETURN(const Explanation explanation, inputs.Explain());
  progress.End();
  Json json = ToJson(explanation.result);
  std::string text = AsLines(json);
  if (arguments.many_results()) std::tie(json, text) = ListResults(explanation.result, inputs);
  const Json cost = {{"memory_bytes", explanation.memory_bytes},
                     {"stage_count", explanation.stage_count}};
  json.update(cost);
  text += AsLines(cost);
  if (explanation.equivalent_slice) {
    Json& slice = json["equivalent_slice"] = {
        {"begin", Json::array()}, {"end", Json::array()}, {"step", Json::array()}};
    std::vector<std::string> items;
    for (const ops::AxisRange& range : explanation.equivalent_slice->ranges) {
      const int64_t begin = range.begin.value_or(0);
      const int64_t end = range.end.value_or(0);
      slice["begin"].push_back(begin);
      slice["end"].push_back(end);
      slice["step"].push_back(range.step);
      items.push_back(absl::StrFormat("%d:%d:%d", begin, end, range.step));
    }
    text += "equivalent_slice: [" + absl::StrJoin(items, ", ") + "]\n";
  }
  json["plan"] = explanation.plan;
  return Print(arguments, json, text + explanation.plan);
}

}  // namespace restride::cli
