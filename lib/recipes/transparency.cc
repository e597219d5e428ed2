#include "recipes/transparency.h"

#include <algorithm>
#include <cstdint>

namespace restride::recipes {
namespace {

// For each source, whether the samples' pictures, or else their masks, are made from it.
std::vector<bool> SourcesBehind(const v1::Batch& batch, bool masks) {
  std::vector<bool> sources(batch.sources_size());
  std::vector<bool> parts(batch.parts_size());
  const auto mark = [](std::vector<bool>& marks, int64_t place) {
    if (place >= 0 && place < std::ssize(marks)) marks[place] = true;
  };
  const auto mark_input = [&](const auto& input) {
    if (input.has_source()) mark(sources, input.source());
    if (input.has_part()) mark(parts, input.part());
  };
  for (const v1::Sample& sample : batch.map().samples()) {
    mark_input(masks ? sample.mask() : sample.picture());
  }
  // A part is made only of earlier ones.
  for (int i = batch.parts_size() - 1; i >= 0; --i) {
    if (!parts[i]) continue;
    const v1::Part& part = batch.parts(i);
    mark_input(part);
    const v1::Join& join = part.has_stack() ? part.stack() : part.concatenate();
    for (const int64_t place : join.parts()) mark(parts, place);
    for (const v1::Operation& operation : part.operations()) {
      if (operation.binary().has_part()) mark(parts, operation.binary().part());
    }
  }
  return sources;
}

}  // namespace

std::vector<internal::Transparency> TransparencyOfSources(const v1::Batch& batch) {
  using enum internal::Transparency;
  const auto& recipes = batch.map().recipes();
  if (std::ranges::none_of(recipes, &v1::Recipe::on_white)) return {};
  const bool views_agree = std::ranges::all_of(recipes, &v1::Recipe::on_white);
  const std::vector<bool> of_picture = SourcesBehind(batch, /*masks=*/false);
  const std::vector<bool> of_mask = SourcesBehind(batch, /*masks=*/true);
  std::vector<internal::Transparency> each(batch.sources_size(), kDropped);
  for (size_t i = 0; i < each.size(); ++i) {
    if (of_picture[i]) each[i] = views_agree && !of_mask[i] ? kOnWhite : kDisputed;
  }
  return each;
}

}  // namespace restride::recipes
