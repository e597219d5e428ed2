#include "recipes/map.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "ops/compile.h"
#include "ops/draft.h"
#include "plan/element.h"
#include "recipes/check.h"
#include "recipes/draw.h"
#include "restride/status.h"
#include "wire/convert.h"

namespace restride::recipes {
namespace {

using internal::Annotate;
using internal::Graph;
using internal::SampleFault;
using internal::StoredTensor;

constexpr int kMaxRecipes = 32;
// About what a drawn operation holds, beside a value for each channel.
constexpr int64_t kBytesPerOperation = sizeof(Operation) + 128;
constexpr int64_t kDefaultMaskFill = 255;
// Of stand-ins for a picture. They have no side and no proportion in common.
constexpr Size kAmpleSize{16384, 20480};
constexpr Size kOtherAmpleSize{24576, 18432};

std::string NameOfRecipe(const v1::Mapping& map, int view) {
  return map.recipes_size() == 1 ? "recipe" : absl::StrFormat("recipes[%d]", view);
}

absl::Status AboutSample(const absl::Status& status, int sample) {
  return Annotate(status, absl::StrFormat("samples[%d]", sample));
}

absl::Status CheckInput(const v1::SampleInput& input, const v1::Batch& batch) {
  if (input.has_part()) return Graph::CheckPlace("part", input.part(), "parts", batch.parts_size());
  if (!input.has_source()) return internal::Invalid("it is empty; set its source or its part");
  return Graph::CheckPlace("source", input.source(), "sources", batch.sources_size());
}

absl::Status CheckSample(const v1::Sample& sample, const v1::Batch& batch) {
  RETURN_IF_ERROR(Annotate(CheckInput(sample.picture(), batch), "picture"));
  if (sample.has_mask() != batch.map().samples(0).has_mask()) {
    return internal::Invalid("only one of it and samples[0] has a mask; all must, or none");
  }
  return sample.has_mask() ? Annotate(CheckInput(sample.mask(), batch), "mask") : absl::OkStatus();
}

// Samples that shared a decoding would fail together, though only one of them reached the damage.
absl::Status TakeSources(const v1::Sample& sample, const v1::Batch& batch,
                         std::vector<bool>& taken) {
  for (const v1::SampleInput* input : {&sample.picture(), &sample.mask()}) {
    if (!input->has_source()) continue;
    const v1::Source& source = batch.sources(static_cast<int>(input->source()));
    if (taken[input->source()] && (source.has_file() || source.has_picture())) {
      return internal::Invalid(
          "sources[%d] has been used before; with zero_bad_samples, list a file or a picture once "
          "for each use",
          input->source());
    }
    taken[input->source()] = true;
  }
  return absl::OkStatus();
}

const v1::PictureOptions& OptionsOf(const v1::SampleInput& input, const v1::Batch& batch) {
  if (!input.has_source()) return v1::PictureOptions::default_instance();
  const v1::Source& source = batch.sources(static_cast<int>(input.source()));
  return source.has_file() ? source.file().picture() : source.picture().options();
}

absl::StatusOr<Drawing> DrawView(const v1::Mapping& map, int view, const Subject& subject,
                                 uint64_t seed) {
  absl::StatusOr<Drawing> drawing = Draw(map.recipes(view), subject, Dice(seed).For(view));
  if (drawing.ok()) return drawing;
  return Annotate(drawing.status(), NameOfRecipe(map, view));
}

// Puts the name of the step before the error of the first operation that does not compile.
absl::Status Blame(const absl::Status& error, const StoredTensor& input, const DrawnChain& chain,
                   const v1::Recipe& recipe) {
  const auto at_fault = std::ranges::partition_point(chain.steps, [&](const v1::Step* const& step) {
    const size_t count = &step - chain.steps.data() + 1;
    return internal::Compile(input, absl::MakeSpan(chain.operations).first(count)).ok();
  });
  if (at_fault == chain.steps.end() || *at_fault == nullptr) return error;
  return Annotate(error, NameOf(**at_fault, recipe));
}

// Turns samples into chains, and sees that what they give can be stacked.
class Mapper {
 public:
  Mapper(const v1::Batch& batch, Graph::Builder& builder)
      : batch_(batch),
        map_(batch.map()),
        builder_(builder),
        views_(map_.recipes_size()),
        results_(map_.samples(0).has_mask() ? 2 * views_ : views_),
        mask_fill_(map_.has_mask_fill() ? wire::FromWire(map_.mask_fill()) : kDefaultMaskFill) {}

  absl::StatusOr<Graph> Run() && {
    std::vector<Graph::Sample> samples(map_.samples_size());
    for (int i = 0; i < map_.samples_size(); ++i) {
      RETURN_IF_ERROR(builder_.Charge(sizeof(Graph::Sample)));
      RETURN_IF_ERROR(CheckMaskFill(map_.samples(i)));
      Graph::Sample& sample = samples[i];
      std::vector<Drawing> drawings;
      sample.fault = Add(map_.samples(i), drawings, sample.parts);
      const absl::Status& status = sample.fault.status;
      if (status.ok()) {
        RETURN_IF_ERROR(CheckStacks(i, sample, drawings));
        continue;
      }
      if (!map_.zero_bad_samples() || !internal::IsFaultOfData(status))
        return AboutSample(status, i);
      RETURN_IF_ERROR(AboutSample(CheckNotRecipesFault(map_.samples(i)), i));
      RETURN_IF_ERROR(builder_.Charge(std::ssize(status.message())));
      sample.parts.clear();
    }
    if (const absl::Status guessed = items_.empty() ? GuessItems() : absl::OkStatus();
        !guessed.ok()) {
      // The error of a picture that is there says more than that of a stand-in.
      const bool opened = builder_.InputOf(PartOn(map_.samples(0).picture())).ok();
      return opened ? AboutSample(samples[0].fault.status, 0) : guessed;
    }
    return std::move(builder_).Finish(items_, std::move(samples), map_.zero_bad_samples());
  }

 private:
  static Part PartOn(const v1::SampleInput& input) {
    if (input.has_source()) return {from::Source{input.source()}};
    return {from::Part{input.part()}};
  }

  // With the path of its file, if it has one.
  SampleFault FaultOf(const absl::Status& status, const v1::SampleInput& input,
                      int64_t result) const {
    const std::string name = builder_.NameOf(PartOn(input));
    return {name.empty() ? status : Annotate(status, name), result};
  }

  // Whether or not this sample's draws fill anything, since another seed's may.
  absl::Status CheckMaskFill(const v1::Sample& sample) const {
    if (!sample.has_mask()) return absl::OkStatus();
    const absl::StatusOr<StoredTensor> mask = builder_.InputOf(PartOn(sample.mask()));
    if (!mask.ok()) return absl::OkStatus();
    const absl::Status fits = internal::ToElement(mask_fill_, mask->spec.dtype).status();
    return FaultOf(Annotate(fits, "mask_fill"), sample.mask(), 0).status;
  }

  absl::Status CheckPictureOf(const v1::Sample& sample, const StoredTensor& picture) const {
    const bool turned = picture.swapped || !picture.reversed_axes.empty();
    if (turned && sample.has_mask() && !OptionsOf(sample.picture(), batch_).has_orient()) {
      return internal::Invalid(
          "the picture says to turn it, and its mask may have been drawn before or after that; set "
          "orient to true if the mask fits the upright picture, and to false if the stored one");
    }
    return CheckPictureShape(picture.spec.shape);
  }

  SampleFault Add(const v1::Sample& sample, std::vector<Drawing>& drawings,
                  std::vector<int64_t>& parts) {
    const absl::StatusOr<StoredTensor> picture = builder_.InputOf(PartOn(sample.picture()));
    if (!picture.ok()) return {picture.status()};
    if (const absl::Status status = CheckPictureOf(sample, *picture); !status.ok()) {
      return FaultOf(status, sample.picture(), 0);
    }
    absl::StatusOr<StoredTensor> mask;
    if (sample.has_mask()) {
      mask = builder_.InputOf(PartOn(sample.mask()));
      if (!mask.ok()) return {mask.status(), views_};
      const absl::Status status = CheckMaskShape(mask->spec.shape, picture->spec.shape);
      if (!status.ok()) return FaultOf(status, sample.mask(), views_);
    }
    const Subject subject{picture->spec, mask.ok() ? std::optional(mask->spec.shape) : std::nullopt,
                          mask_fill_};
    // All views share one decoding.
    int halvings = OptionsOf(sample.picture(), batch_).draft() ? internal::kMostHalvings : 0;
    for (int view = 0; view < views_; ++view) {
      absl::StatusOr<Drawing> drawing = DrawView(map_, view, subject, sample.seed());
      if (!drawing.ok()) return FaultOf(drawing.status(), sample.picture(), view);
      if (halvings > 0) {
        halvings = std::min(halvings, DraftHalvings(*picture, drawing->picture.operations));
      }
      drawings.push_back(*std::move(drawing));
    }
    const Shape& shape = picture->spec.shape;
    const int64_t values = shape.size() == 3 ? std::min<int64_t>(shape[2], kMaxChannelValues) : 1;
    const int64_t operation_bytes = kBytesPerOperation + (values * int64_t{sizeof(ops::Scalar)});
    for (int result = 0; result < results_; ++result) {
      const int view = result % views_;
      const bool of_mask = result >= views_;
      const v1::SampleInput& input = of_mask ? sample.mask() : sample.picture();
      const DrawnChain& chain = of_mask ? drawings[view].mask : drawings[view].picture;
      Part part = PartOn(input);
      part.operations = chain.operations;
      absl::Status status = builder_.Charge(operation_bytes * std::ssize(chain.operations));
      if (status.ok()) status = builder_.Add(std::move(part), of_mask ? 0 : halvings);
      if (!status.ok()) {
        if (!internal::IsFaultOfData(status)) return {status};
        status = Blame(status, of_mask ? *mask : *picture, chain, map_.recipes(view));
        return FaultOf(Annotate(status, NameOfRecipe(map_, view)), input, result);
      }
      parts.push_back(builder_.last_part());
    }
    return {};
  }

  absl::Status CheckStacks(int place, const Graph::Sample& sample,
                           const std::vector<Drawing>& drawings) {
    if (items_.empty()) {
      first_good_ = place;
      for (const int64_t part : sample.parts) items_.push_back(builder_.OutputOf(part));
    }
    for (int result = 0; result < results_; ++result) {
      const TensorSpec& spec = builder_.OutputOf(sample.parts[result]);
      if (spec == items_[result]) continue;
      const auto name = [&](int i) {
        const v1::Sample& one = map_.samples(i);
        const std::string path =
            builder_.NameOf(PartOn(result < views_ ? one.picture() : one.mask()));
        return absl::StrFormat("samples[%d]%s", i, path.empty() ? "" : " (" + path + ")");
      };
      const int view = result % views_;
      const v1::Step* const sized_by = drawings[view].sized_by;
      return internal::Invalid(
          "%s: %s gives %s, but %s gives %s, and they must stack; %s", NameOfRecipe(map_, view),
          name(place), ToString(spec), name(first_good_), ToString(items_[result]),
          spec.shape == items_[result].shape ? "give them one dtype"
          : sized_by == nullptr
              ? "no step sets the size, so add a resize or a crop"
              : "the last step to set the size is " + NameOf(*sized_by, map_.recipes(view)));
    }
    return absl::OkStatus();
  }

  // What a file would hold that is nothing unusual.
  TensorSpec UsualPicture(const v1::Sample& sample, Size size) const {
    const v1::PictureMode mode = OptionsOf(sample.picture(), batch_).mode();
    const int64_t colours = mode == v1::PICTURE_MODE_L ? 1 : 3;
    return {Dtype::kUint8, {size.height, size.width, mode == v1::PICTURE_MODE_RGBA ? 4 : colours}};
  }

  // What a sample would give with such a picture. Its steps are those of any size.
  absl::StatusOr<std::vector<TensorSpec>> ItemsOf(const v1::Sample& sample, Size size) const {
    const StoredTensor picture{UsualPicture(sample, size)};
    const StoredTensor mask{{Dtype::kUint8, {size.height, size.width}}};
    std::vector<TensorSpec> items;
    for (int result = 0; result < results_; ++result) {
      const int view = result % views_;
      ASSIGN_OR_RETURN(const Drawing drawing,
                       DrawView(map_, view, {picture.spec, mask.spec.shape}, sample.seed()));
      const StoredTensor& input = result < views_ ? picture : mask;
      const DrawnChain& chain = result < views_ ? drawing.picture : drawing.mask;
      const absl::StatusOr<internal::Program> program = internal::Compile(input, chain.operations);
      if (!program.ok()) {
        return Annotate(Blame(program.status(), input, chain, map_.recipes(view)),
                        NameOfRecipe(map_, view));
      }
      items.push_back(program->output);
    }
    return items;
  }

  // For a bad sample. If nothing is unusual about its picture and a larger one would fail too,
  // zeros would quietly drop all samples that draw a faulty step.
  absl::Status CheckNotRecipesFault(const v1::Sample& sample) const {
    const absl::StatusOr<StoredTensor> picture = builder_.InputOf(PartOn(sample.picture()));
    if (!picture.ok() || picture->spec.shape.size() != 3) return absl::OkStatus();
    const Shape& shape = picture->spec.shape;
    if (picture->spec != UsualPicture(sample, {shape[0], shape[1]})) return absl::OkStatus();
    return ItemsOf(sample, kAmpleSize).status();
  }

  // Without a good sample, the zeros have the extents that the recipe sets, and 0 for the others.
  absl::Status GuessItems() {
    ASSIGN_OR_RETURN(items_, ItemsOf(map_.samples(0), kAmpleSize));
    ASSIGN_OR_RETURN(const std::vector<TensorSpec> others,
                     ItemsOf(map_.samples(0), kOtherAmpleSize));
    for (int result = 0; result < results_; ++result) {
      Shape& shape = items_[result].shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != others[result].shape[axis]) shape[axis] = 0;
      }
    }
    return absl::OkStatus();
  }

  const v1::Batch& batch_;
  const v1::Mapping& map_;
  Graph::Builder& builder_;
  const int views_;
  const int results_;
  const ops::Scalar mask_fill_;
  std::vector<TensorSpec> items_;  // what each sample gives in each result
  int first_good_ = 0;
};

}  // namespace

absl::Status CheckMap(const v1::Batch& batch) {
  const v1::Mapping& map = batch.map();
  if (!batch.results().empty()) return internal::Invalid("results is set beside a map");
  if (map.recipes().empty() || map.samples().empty()) {
    return internal::Invalid("map.%s is empty; it needs at least one",
                             map.recipes().empty() ? "recipes" : "samples");
  }
  RETURN_IF_ERROR(Graph::CheckCount("recipes", map.recipes_size(), kMaxRecipes));
  RETURN_IF_ERROR(Graph::CheckCount("samples", map.samples_size(), kMaxSources));
  const int64_t views =
      int64_t{map.samples_size()} * map.recipes_size() * (map.samples(0).has_mask() ? 2 : 1);
  RETURN_IF_ERROR(
      Graph::CheckCount("parts and views of samples", batch.parts_size() + views, kMaxParts));
  for (int view = 0; view < map.recipes_size(); ++view) {
    RETURN_IF_ERROR(Annotate(CheckRecipe(map.recipes(view)), NameOfRecipe(map, view)));
  }
  std::vector<bool> taken(batch.sources_size());
  for (int i = 0; i < map.samples_size(); ++i) {
    absl::Status status = CheckSample(map.samples(i), batch);
    if (status.ok() && map.zero_bad_samples()) status = TakeSources(map.samples(i), batch, taken);
    if (!status.ok()) return AboutSample(status, i);
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> CompileMap(const v1::Batch& batch, absl::Span<const Graph::Input> inputs,
                                 std::vector<Part> parts, internal::Meter meter) {
  Graph::Builder builder(inputs, meter);
  RETURN_IF_ERROR(builder.AddAll(std::move(parts)));
  return Mapper(batch, builder).Run();
}

std::optional<v1::SampleReport> Report(const v1::Batch& batch, const Graph& graph, int64_t sample,
                                       const SampleFault& fault) {
  const v1::Mapping& map = batch.map();
  if (fault.status.ok() && !map.trace()) return std::nullopt;
  v1::SampleReport report;
  report.set_sample(sample);
  if (!fault.status.ok()) {
    v1::SampleError& error = *report.mutable_error();
    error.set_code(static_cast<int>(fault.status.code()));
    error.set_reason(ErrorReason(fault.status));
    error.set_message(std::string(fault.status.message()));
    error.set_of_mask(fault.result >= map.recipes_size());
    return report;
  }
  // Drawing again costs less than keeping what was drawn.
  const v1::Sample& drawn = map.samples(static_cast<int>(sample));
  const v1::SampleInput& input = drawn.picture();
  const Subject subject{input.has_source()
                            ? graph.sources()[input.source()]
                            : graph.chains()[graph.ChainOf(input.part())].program->output};
  for (int view = 0; view < map.recipes_size(); ++view) {
    const Drawing drawing = *DrawView(map, view, subject, drawn.seed());
    v1::Trace& trace = *report.add_traces();
    *trace.mutable_operations() = wire::ToWire(drawing.picture.operations);
    trace.mutable_matrix()->Add(drawing.matrix.m.begin(), drawing.matrix.m.end());
  }
  return report;
}

}  // namespace restride::recipes
