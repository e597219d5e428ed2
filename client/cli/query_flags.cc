// The flags of the commands that only ask a question.
#include "client/cli/flags.h"
#include "server/options.h"

namespace restride::cli {
namespace {

void AddList(CommandLine& line) {
  Arguments& arguments = line.arguments;
  CLI::App* command = line.AddCommand("ls", "List a directory, or the tensors in a file",
                                      "model.safetensors", RunList, [&arguments] {
                                        // No server has our standard input.
                                        if (arguments.paths[0] == "-") arguments.server.clear();
                                      });
  command->add_option("path", arguments.paths[0],
                      "With a server, a path under its data root; - is standard input");
  command->add_flag("--tensors", arguments.listing.tensors,
                    "List the tensors of a checkpoint's or Zarr store's directory, not its files");
}

void AddPromote(CommandLine& line) {
  Arguments& arguments = line.arguments;
  CLI::App* command = line.AddCommand("promote", "Broadcast shapes and promote dtypes",
                                      "--shape 8,1,6 --shape 7,1 --dtype float32 --dtype int32",
                                      RunPromote, [&arguments] {
                                        if (arguments.shapes.empty() && arguments.dtypes.empty()) {
                                          throw CLI::RequiredError("--shape or --dtype");
                                        }
                                      });
  AddRepeated(command, "--shape", "SHAPE", arguments.shapes, ParseIntegers, "Once per operand");
  AddRepeated(command, "--dtype", "DTYPE", arguments.dtypes, ParseDtype, "Once per operand");
  line.AddChoice(command, "--rules", "torch|numpy", arguments.rules,
                 OneOf<PromotionRules>({{"torch", PromotionRules::kTorch},
                                        {"pytorch", PromotionRules::kTorch},
                                        {"numpy", PromotionRules::kNumpy}}),
                 "Whose rules promote the dtypes; by default torch");
}

void AddInferFormat(CommandLine& line) {
  Arguments& arguments = line.arguments;
  CLI::App* command = line.AddCommand(
      "infer-format", "Give a new tensor's formats and storage shape, or apply one rule",
      "--shape 2,35,7,7 --dtype float16 --format NC1HWC0", RunInferFormat);
  FormatQuestion& question = arguments.question;
  AddValue(command, "--shape", "SHAPE", question.shape, ParseIntegers, "The logical shape")
      ->required();
  AddValue(command, "--dtype", "DTYPE", question.dtype, ParseDtype, "Needed for FRACTAL_NZ");
  AddValue(command, "--format", "NAME", question.format, ParseFormat, "By default ND");
  line.AddChoice(
      command, "--query", "RULE", question.query,
      OneOf<FormatQuery>({{"base_format", FormatQuery::kBaseFormat},
                          {"format_unit", FormatQuery::kFormatUnit},
                          {"storage_format", FormatQuery::kStorageFormat},
                          {"storage_shape", FormatQuery::kStorageShape},
                          {"storage_shape_for_conversion", FormatQuery::kStorageShapeForConversion},
                          {"format_when_contiguous", FormatQuery::kFormatWhenContiguous},
                          {"definite_after_reshape", FormatQuery::kDefiniteAfterReshape}}),
      "base_format, format_unit, storage_format, storage_shape, "
      "storage_shape_for_conversion, format_when_contiguous or definite_after_reshape");
  AddValue(command, "--base-shape", "SHAPE", question.base_shape, ParseIntegers,
           "For format_when_contiguous: the shape of the view's storage");
  command->add_flag_callback(
      "--no-data", [&question] { question.has_data = false; },
      "For format_when_contiguous: the storage is a null pointer");
}

void AddHealth(CommandLine& line) {
  line.AddCommand("health", "Ask a server, by default the local one, whether it is serving",
                  "--server localhost:50051", RunHealth, [&address = line.arguments.server] {
                    // A service in this process would always be healthy.
                    if (address.empty()) address = server::Options().listen;
                  });
}

}  // namespace

void AddQueryCommands(CommandLine& line) {
  AddPromote(line);
  AddInferFormat(line);
  AddList(line);
  AddHealth(line);
}

}  // namespace restride::cli
