// The flags of the commands that take tensors.
#include <algorithm>
#include <memory>

#include "base/units.h"
#include "client/cli/flags.h"
#include "client/cli/index_operations.h"
#include "client/cli/operation_flags.h"
#include "client/cli/recipe_file.h"
#include "client/cli/streams.h"

namespace restride::cli {
namespace {

using internal::Quoted;

// A plain number stays exact, however large.
absl::StatusOr<int64_t> ParseBytes(const std::string& text) {
  const absl::StatusOr<int64_t> number = ParseInteger(text);
  return number.ok() ? number : internal::ParseSize(text);
}

std::string CheckPath(const std::string& text) { return text.empty() ? "the path is empty" : ""; }

CLI::Option* AddInput(CommandLine& line, CLI::App* command) {
  Arguments& arguments = line.arguments;
  RemoteFile& input = arguments.input;
  command->option_defaults()->group("Input");
  CLI::Option* path = command->add_option(
      "input", arguments.paths[0],
      "A .npy, .npz, .safetensors, HDF5, NIfTI, picture, tar or raw file, the directory of a "
      "checkpoint or Zarr store, s3://BUCKET/PATH, remote:PATH beside the server, or - for "
      "standard input");
  path->check(CheckPath);
  CLI::Option* tensor = AddRepeated(command, "--tensor", "NAME", arguments.tensors, Verbatim,
                                    "Which one of a file or store with several; it may repeat");
  command->add_flag("--all-tensors", arguments.all_tensors, "Every tensor of the file")
      ->excludes(tensor);
  CLI::Option* dtype = AddValue(command, "--dtype", "DTYPE", input.dtype, ParseDtype,
                                "For a raw file, and for bfloat16 or float8 in .npy");
  CLI::Option* shape = AddValue(command, "--shape", "SHAPE", input.raw_shape, ParseIntegers,
                                "Read the file as raw; one extent may be -1")
                           ->needs(dtype);
  AddValue(command, "--offset", "BYTES", input.raw_offset, ParseBytes, "Where raw data starts")
      ->needs(shape);
  command->add_flag("--big-endian", input.raw_big_endian, "Raw data has its high bytes first")
      ->needs(shape);
  using Mode = PictureOptions::Mode;
  line.AddChoice(command, "--mode", "RGB|RGBA|L|unchanged", input.picture.mode,
                 OneOf<Mode>({{"RGB", Mode::kRgb},
                              {"RGBA", Mode::kRgba},
                              {"L", Mode::kL},
                              {"unchanged", Mode::kUnchanged}}),
                 "The channels of a picture; by default RGB, and L is grey");
  command->add_flag_callback(
      "--no-orient", [&input] { input.picture.orient = false; },
      "Leave a picture as it is stored, whatever its EXIF orientation");
  command->add_flag(
      "--draft", input.picture.draft,
      "Decode a JPEG at down to an eighth of its size, if a resize shrinks it anyway");
  command
      ->add_option("--source-version", input.version,
                   "Fail if the file no longer has this version, which --json shows")
      ->check(CheckNotEmpty);
  command->option_defaults()->group("Options");
  return path;
}

void CheckRecipes(const Arguments& arguments) {
  if (!arguments.operations.empty() || arguments.join) {
    throw CLI::ValidationError(
        "--recipe takes the place of operations, --stack and --concatenate; its results are "
        "stacked already, and can be piped to another command");
  }
  if (arguments.many_tensors()) {
    throw CLI::ValidationError("--recipe takes one tensor of each input, so at most one --tensor");
  }
  if (!arguments.masks.empty() && arguments.masks.size() != arguments.paths.size()) {
    throw CLI::ValidationError(
        absl::StrFormat("--masks needs a file for each of the %d inputs, and has %d",
                        arguments.paths.size(), arguments.masks.size()));
  }
}

void CheckInputs(const Arguments& arguments) {
  const std::vector<std::string>& paths = arguments.paths;
  if (arguments.has_recipes()) {
    CheckRecipes(arguments);
  } else if (paths.size() > 1 && !arguments.join) {
    throw CLI::ValidationError(absl::StrFormat(
        "%s is a second input, which needs --stack AXIS or --concatenate AXIS, or a --recipe. Put "
        "quotes around a value with spaces.",
        Quoted(paths[1])));
  }
  if (!arguments.input.version.empty()) {
    if (paths.size() > 1) throw CLI::ValidationError("--source-version is for a single input");
    if (!arguments.server.empty() && !IsRemote(paths[0])) {
      throw CLI::ValidationError("--source-version does not apply to a file that is uploaded");
    }
  }
  std::vector<std::string> names = arguments.tensors;
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end()) {
    throw CLI::ValidationError(absl::StrFormat("--tensor names %s twice", Quoted(*twice)));
  }
}

// By the ending or --output-format. A stream needs neither, and takes the kind that the flags need.
std::optional<FileKind> ChooseOutputKind(const Arguments& arguments, bool partial, bool named) {
  const std::string& path = arguments.output;
  const std::optional<FileKind> by_ending = OutputKind(path);
  if (by_ending && arguments.output_kind.value_or(*by_ending) != by_ending) {
    throw CLI::ValidationError("--output-format disagrees with the ending of " + Quoted(path));
  }
  if (by_ending) return by_ending;
  if (arguments.output_kind) return arguments.output_kind;
  if (!IsStream(path, Direction::kOut)) {
    throw CLI::ValidationError("--output", Quoted(path) +
                                               " does not end in .npy, .safetensors, .png or .bin, "
                                               "so it needs --output-format");
  }
  if (partial) return FileKind::kRaw;
  return named ? std::optional(FileKind::kSafetensors) : std::nullopt;
}

// A script that resumes from an offset starts at 0, and wants raw bytes then too.
void CheckOutput(Arguments& arguments, bool has_offset) {
  if (IsTerminal(arguments.output, Direction::kOut)) {
    throw CLI::ValidationError(
        "the output is a terminal, and the result is binary; name a file, or pipe it to "
        "'restride show -'");
  }
  const bool partial = arguments.range.offset != 0 || arguments.range.length;
  const bool named = arguments.output_tensor || arguments.many_results();
  arguments.output_kind = ChooseOutputKind(arguments, partial || has_offset, named);
  if (partial && arguments.output_kind != FileKind::kRaw) {
    throw CLI::ValidationError("part of a result is raw bytes, so --output must end in .bin");
  }
  if (arguments.output_tensor && arguments.many_results()) {
    throw CLI::ValidationError("--output-tensor is for a single tensor; several keep their names");
  }
  if (named && arguments.output_kind != FileKind::kSafetensors) {
    const char* const several = arguments.has_recipes() ? "--masks, or a second --recipe,"
                                                        : "--all-tensors, or a second --tensor,";
    throw CLI::ValidationError(
        absl::StrFormat("%s needs an --output that ends in .safetensors",
                        arguments.output_tensor ? "--output-tensor" : several));
  }
  if (arguments.has_recipes() && arguments.output_kind == FileKind::kPng) {
    throw CLI::ValidationError(
        "a recipe gives a stack of pictures, which no PNG holds; 'restride preview' draws them");
  }
}

CLI::App* AddTensorCommand(CommandLine& line, const std::string& name, const std::string& summary,
                           const std::string& example,
                           const std::function<Operation()>& make_operation = nullptr) {
  Arguments& arguments = line.arguments;
  CLI::App* command = line.AddCommand(
      name, summary, example, RunTransform, [&line, &arguments, name, make_operation] {
        CheckInputs(arguments);
        CheckOutput(arguments, line.app.get_subcommand(name)->count("--output-offset") > 0);
        if (make_operation) arguments.operations.push_back(make_operation());
      });
  AddInput(line, command)->required();
  command->option_defaults()->group("Output");
  command
      ->add_option("-o,--output", arguments.output,
                   "A .npy, .safetensors, .png or raw .bin file, a pipe, or - for standard output")
      ->required();
  line.AddChoice(command, "--output-format", "npy|safetensors|png|bin", arguments.output_kind,
                 OneOf<FileKind>({{"npy", FileKind::kNpy},
                                  {"safetensors", FileKind::kSafetensors},
                                  {"png", FileKind::kPng},
                                  {"bin", FileKind::kRaw}}),
                 "For an output without such an ending; a pipe gets npy if the result fits that");
  AddValue(command, "--output-tensor", "NAME", arguments.output_tensor, Verbatim,
           "Its name in a .safetensors file; by default that of --tensor, or \"tensor\"");
  AddValue(command, "--output-offset", "BYTES", arguments.range.offset, ParseBytes,
           "Skip this much of the result");
  AddValue(command, "--output-length", "BYTES", arguments.range.length, ParseBytes,
           "Take only this much of the result");
  command->option_defaults()->group("Options");
  return command;
}

void AddJoin(CLI::App* command, Arguments& arguments, bool stack, const std::string& help) {
  const std::string flag = stack ? "--stack" : "--concatenate";
  const auto set = [&arguments, stack, flag](const std::string& text) {
    if (arguments.join) throw CLI::ValidationError("give --stack or --concatenate only once");
    arguments.join = {stack, OrUsageError(flag + " AXIS", ParseInteger(text)),
                      std::ssize(arguments.operations)};
  };
  command->add_option_function<std::string>(flag, set, help)->type_name("AXIS")->trigger_on_parse();
}

void AddMoreInputs(CLI::App* command, Arguments& arguments) {
  const auto add_paths = [&arguments](const std::vector<std::string>& more) {
    arguments.paths.insert(arguments.paths.end(), more.begin(), more.end());
  };
  command->add_option_function<std::vector<std::string>>("more", add_paths, "Further inputs")
      ->check(CheckPath);
}

CLI::Option* AddRecipes(CLI::App* command, Arguments& arguments) {
  const auto read = [&arguments](const std::string& path) {
    arguments.recipe_paths.push_back(path);
    return ReadRecipe(path);
  };
  CLI::Option* recipe =
      AddRepeated(command, "--recipe", "FILE", arguments.map.recipes, read,
                  "Apply the recipe in this JSON file to each input, and stack the results; it may "
                  "repeat, for several views")
          ->group("Recipes");
  AddValue(command, "--seed", "N", arguments.seed, ParseUnsigned,
           "Input i gets the seed N + i; by default N is drawn, and --json shows it")
      ->needs(recipe)
      ->group("Recipes");
  command
      ->add_flag("--zero-bad-samples", arguments.map.zero_bad_samples,
                 "Give zeros for an input that is missing, damaged or unfit, and name it")
      ->needs(recipe)
      ->group("Recipes");
  return recipe;
}

void AddMasks(CLI::App* command, Arguments& arguments, CLI::Option* recipe) {
  command->option_defaults()->group("Recipes");
  CLI::Option* masks =
      command
          ->add_option("--masks", arguments.masks,
                       "One for each input, in the same order; it follows that picture's geometry")
          ->type_name("FILE")
          ->check(CheckPath)
          ->needs(recipe);
  AddValue(command, "--mask-fill", "VALUE", arguments.map.mask_fill, ParseReal,
           "For a mask where its picture is filled; by default 255")
      ->needs(masks);
  command
      ->add_flag("--orient", arguments.map.upright_masks,
                 "The masks fit the pictures once those are upright; otherwise give --no-orient")
      ->needs(masks)
      ->excludes("--no-orient");
  command->option_defaults()->group("Options");
}

void AddChain(CLI::App* command, Arguments& arguments) {
  AddMoreInputs(command, arguments);
  AddMasks(command, arguments, AddRecipes(command, arguments));
  AddJoin(command, arguments, true,
          "Join the inputs along a new axis; the operations before this flag apply to each");
  AddJoin(command, arguments, false, "The same along an axis that they have");
  for (const OperationFlag& flag : OperationFlags()) {
    AddRepeated(command, flag.name, flag.syntax, arguments.operations, flag.parse, flag.help);
  }
}

void AddSlice(CommandLine& line) {
  const auto slice = std::make_shared<SliceArguments>();
  CLI::App* command = AddTensorCommand(
      line, "slice", "Take part of a tensor", "x.npy '[..., 16:240, ::-1]' -o y.npy",
      [slice] { return OrUsageError("slice", MakeSlice(*slice)); });
  AddValue(command, "expression", "TEXT", slice->expression, Verbatim, "NumPy's basic indexing");
  AddValue(command, "--begin", "LIST", slice->begin, ParseBounds, "First indices; None is open");
  AddValue(command, "--end", "LIST", slice->end, ParseBounds, "Indices to stop at; None is open");
  AddValue(command, "--strides,--step", "LIST", slice->strides, ParseIntegers,
           "Steps; by default 1");
  AddValue(command, "--axes", "LIST", slice->axes, ParseIntegers, "By default the first ones");
  AddValue(command, "--size", "LIST", slice->size, ParseIntegers,
           "With --begin: elements on every axis; -1 takes the rest");
  AddValue(command, "--view-shape", "SHAPE", slice->view_shape, ParseIntegers, "A strided view");
  AddValue(command, "--view-strides", "LIST", slice->view_strides, ParseIntegers, "In elements");
  AddValue(command, "--view-offset", "N", slice->view_offset, ParseInteger, "In elements");
}

void AddReverse(CommandLine& line) {
  const auto reverse = std::make_shared<Operation>();
  CLI::App* command =
      AddTensorCommand(line, "reverse", "Reverse whole axes", "x.npy --axes 1,-1 -o y.npy",
                       [reverse] { return *reverse; });
  AddValue(command, "--axes,--axis", "AXES|all", *reverse, ParseReverse, "[] changes nothing")
      ->required();
}

void AddReverseSequence(CommandLine& line) {
  const auto sequence = std::make_shared<ops::ReverseSequence>();
  CLI::App* command =
      AddTensorCommand(line, "reverse-sequence", "Reverse the start of each sequence in a batch",
                       "x.npy --lengths 3,1,2 --batch-axis 0 --seq-axis 1 -o y.npy",
                       [sequence] { return *sequence; });
  AddValue(command, "--lengths", "LIST|FILE", sequence->lengths, ParseLengths,
           "How many items to reverse in each row")
      ->required();
  AddValue(command, "--batch-axis", "AXIS", sequence->batch_axis, ParseInteger, "Of the rows")
      ->required();
  AddValue(command, "--seq-axis", "AXIS", sequence->seq_axis, ParseInteger, "Of their items")
      ->required();
}

void AddTransform(CommandLine& line) {
  CLI::App* command = AddTensorCommand(
      line, "transform", "Apply a recipe, or a chain of operations in the order of their flags",
      "x.npy --slice ':, 16:240' --reverse 2,3 --transpose 0,3,1,2 --cast float32 -o y.npy");
  AddChain(command, line.arguments);
}

void AddExplain(CommandLine& line) {
  Arguments& arguments = line.arguments;
  CLI::App* command =
      line.AddCommand("explain", "Show what transform would do, without doing it",
                      "x.npy --slice ::2 --transpose 1,0", RunExplain, [&arguments] {
                        if (arguments.paths[0].empty() &&
                            (!arguments.input.raw_shape || arguments.many_tensors())) {
                          throw CLI::RequiredError("An input, or --dtype with --shape,");
                        }
                        CheckInputs(arguments);
                      });
  AddInput(line, command);
  AddChain(command, arguments);
}

void AddShow(CommandLine& line) {
  Arguments& arguments = line.arguments;
  CLI::App* command = line.AddCommand(
      "show", "Print the shape, dtype, statistics and values of a tensor, after any operations",
      "x.npy --slice '0, :4'", RunShow, [&arguments] { CheckInputs(arguments); });
  AddInput(line, command)->required();
  AddChain(command, arguments);
}

absl::StatusOr<int64_t> ParseColumns(const std::string& text) {
  constexpr int64_t kMost = 64;
  ASSIGN_OR_RETURN(const int64_t count, ParseInteger(text));
  if (count < 1 || count > kMost) return internal::Invalid("%d is not from 1 to %d", count, kMost);
  return count;
}

void AddPreview(CommandLine& line) {
  Arguments& arguments = line.arguments;
  const auto columns = std::make_shared<int64_t>(6);
  const auto finish = [&arguments, columns] {
    CheckInputs(arguments);
    if (IsTerminal(arguments.output, Direction::kOut) ||
        (!IsStream(arguments.output, Direction::kOut) &&
         OutputKind(arguments.output) != FileKind::kPng)) {
      throw CLI::ValidationError("--output must be a file that ends in .png, or a pipe");
    }
    arguments.seeds_per_input = *columns;
    arguments.map.trace = true;  // it tells how to get the colours back
  };
  CLI::App* command =
      line.AddCommand("preview", "Draw what a recipe makes of some pictures, with several seeds",
                      "a.jpg b.jpg --recipe train.json -o sheet.png", RunPreview, finish);
  AddInput(line, command)->required();
  AddMoreInputs(command, arguments);
  AddRecipes(command, arguments)->required();
  AddValue(command, "--columns", "N", *columns, ParseColumns,
           "How many seeds to show for each picture; by default 6");
  command
      ->add_option("-o,--output", arguments.output, "A .png file, a pipe, or - for standard output")
      ->required();
}

}  // namespace

void AddTensorCommands(CommandLine& line) {
  AddSlice(line);
  AddReverse(line);
  AddReverseSequence(line);
  AddTransform(line);
  AddExplain(line);
  AddShow(line);
  AddPreview(line);
}

}  // namespace restride::cli
