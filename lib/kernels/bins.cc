#include "kernels/bins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "absl/types/span.h"
#include "kernels/convert.h"

namespace restride::internal {
namespace {

void RoundEdges(absl::Span<double> edges, Dtype precision) {
  constexpr size_t kAtOnce = 256;
  auto casts = CastKernels(Dtype::kFloat64, precision, false);
  for (const Conversion& back : CastKernels(precision, Dtype::kFloat64, false))
    casts.push_back(back);
  std::array<std::array<double, kAtOnce>, 2> between{};
  for (size_t done = 0; done < edges.size(); done += kAtOnce) {
    const absl::Span<double> part = edges.subspan(done, kAtOnce);
    const auto place = [&](size_t cast) {
      return reinterpret_cast<std::byte*>(cast % casts.size() == 0 ? part.data()
                                                                   : between[cast % 2].data());
    };
    for (size_t i = 0; i < casts.size(); ++i) {
      casts[i].kernel(place(i + 1), place(i), std::ssize(part));
    }
  }
}

}  // namespace

Bins::Bins(std::vector<double> edges) : edges_(std::move(edges)) {}

std::optional<Bins> Bins::Create(int64_t count, double low, double high, Dtype precision) {
  const double step = (high - low) / static_cast<double>(count);
  std::vector<double> edges(count + 1, high);
  for (int64_t i = 0; i < count; ++i) edges[i] = (static_cast<double>(i) * step) + low;
  RoundEdges(absl::MakeSpan(edges), precision);
  if (!std::isfinite(edges.back() - edges.front()) ||
      std::ranges::adjacent_find(edges, std::greater_equal()) != edges.end()) {
    return std::nullopt;
  }
  return Bins(std::move(edges));
}

void Bins::Find(Dtype dtype, const std::byte* values, int64_t size, int32_t* bins) const {
  dtype == Dtype::kFloat32 ? FindAs<float>(values, size, bins) : FindAs<double>(values, size, bins);
}

template <typename Float>
void Bins::FindAs(const std::byte* values, int64_t size, int32_t* bins) const {
  const double* const edges = edges_.data();
  const auto last = static_cast<int32_t>(count() - 1);
  const double low = edges_.front();
  const double high = edges_.back();
  const auto all = static_cast<double>(count());
  for (int64_t i = 0; i < size; ++i) {
    Float value;
    std::memcpy(&value, values + (i * sizeof value), sizeof value);
    if (!(value >= low && value <= high)) {  // NOLINT(readability-simplify-boolean-expr): NaN too
      bins[i] = last + 1;
      continue;
    }
    // A guess, which the rounded edges may overrule.
    int32_t bin = std::min(static_cast<int32_t>((value - low) / (high - low) * all), last);
    while (value < edges[bin]) --bin;
    while (value >= edges[bin + 1] && bin < last) ++bin;
    bins[i] = bin;
  }
}

}  // namespace restride::internal
