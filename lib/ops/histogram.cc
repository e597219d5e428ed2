#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <utility>

#include "exec/reduction_pass.h"
#include "kernels/bins.h"
#include "ops/apply.h"
#include "ops/constant.h"

namespace restride::internal {
namespace {

constexpr int64_t kMostBins = 1 << 24;
// With no more, a piece is counted by itself, and threads meet only when it is done.
constexpr int64_t kMostBinsOfPiece = 16 << 10;
constexpr int64_t kValuesBinnedAtOnce = 1024;

class BinCounter final : public ReductionPass::Accumulator {
 public:
  explicit BinCounter(const Bins& bins) : bins_(bins) {}

  // The one result is held in a buffer of its own, so it is aligned.
  absl::Status Take(const WalkWindow& window, const BoxView<std::byte>& results,
                    const Run& run) override {
    auto* const counts = reinterpret_cast<int64_t*>(results.data);
    if (!std::exchange(begun_, true)) std::fill_n(counts, bins_.count(), 0);
    const auto add = [counts](int64_t bin, int64_t count) {
      std::atomic_ref(counts[bin]).fetch_add(count, std::memory_order_relaxed);
    };
    const Dtype dtype = window.tensor.spec.dtype;
    return window.Read({}, run, [&](const Cuboid& piece, const BoxView<const std::byte>& values) {
      if (bins_.count() > kMostBinsOfPiece) {
        return ForEachBin(dtype, piece, values, [&](int32_t bin) {
          if (bin < bins_.count()) add(bin, 1);
        });
      }
      std::vector<int32_t> own(bins_.count() + 1);
      ForEachBin(dtype, piece, values, [&](int32_t bin) { ++own[bin]; });
      for (int64_t bin = 0; bin < bins_.count(); ++bin) {
        if (own[bin] > 0) add(bin, own[bin]);
      }
    });
  }

 private:
  template <typename Visit>
  void ForEachBin(Dtype dtype, const Cuboid& piece, const BoxView<const std::byte>& values,
                  Visit visit) const {
    const int64_t width = ItemSize(dtype);
    int64_t length = 1;
    Loops loops;
    for (size_t axis = piece.sides.size(); axis-- > 0;) {
      if (values.steps[axis] == length * width) {
        length *= piece.sides[axis].count;
      } else {
        loops.push_back({piece.sides[axis].count, {.src = values.steps[axis]}});
      }
    }
    std::array<int32_t, kValuesBinnedAtOnce> found{};
    ForEachOrigin(loops, {}, [&](const Coord& at) {
      for (int64_t done = 0; done < length; done += kValuesBinnedAtOnce) {
        const int64_t count = std::min(kValuesBinnedAtOnce, length - done);
        bins_.Find(dtype, values.data + at.src + (done * width), count, found.data());
        std::for_each_n(found.begin(), count, visit);
      }
    });
  }

  const Bins& bins_;
  bool begun_ = false;
};

class HistogramPass final : public ReductionPass {
 public:
  HistogramPass(const TensorSpec& input, Bins bins)
      : ReductionPass(
            {.input = input,
             .reduced = std::vector<bool>(input.shape.size(), true),
             .output = TensorSpec{Dtype::kInt64, {bins.count()}},
             .description = absl::StrFormat("histogram of %d bins", bins.count()),
             .scratch_bytes = std::min(bins.count(), kMostBinsOfPiece) * int64_t{sizeof(int32_t)}}),
        bins_(std::move(bins)) {}

  absl::StatusOr<std::unique_ptr<Accumulator>> Begin(const Walk& /*walk*/,
                                                     const Run& /*run*/) const override {
    return std::make_unique<BinCounter>(bins_);
  }

  int64_t StateBytes(const Walk& /*walk*/) const override { return 0; }

 private:
  const Bins bins_;
};

}  // namespace

absl::Status Apply(const ops::Histogram& op, Builder& builder) {
  const Dtype dtype = builder.dtype();
  if (KindOf(dtype) == Kind::kComplex) {
    return Invalid("the tensor is %s; it must not be complex", DtypeName(dtype));
  }
  if (op.bins < 1 || op.bins > kMostBins) {
    return Invalid("bins is %d; it must be 1 to %d", op.bins, kMostBins);
  }
  if (!std::isfinite(op.low) || !std::isfinite(op.high) || op.low > op.high) {
    return Invalid("low is %g and high is %g; they must be finite, and high not below low", op.low,
                   op.high);
  }
  // NumPy's edges have the dtype of its own floats.
  const Dtype precision = KindOf(dtype) != Kind::kFloat ? Dtype::kFloat64
                          : IsNumpyDtype(dtype)         ? dtype
                                                        : Dtype::kFloat32;
  const double margin = op.low == op.high ? 0.5 : 0;
  RETURN_IF_ERROR(builder.Charge(op.bins * int64_t{sizeof(double)}));
  std::optional<Bins> bins = Bins::Create(op.bins, op.low - margin, op.high + margin, precision);
  if (!bins) {
    return Invalid(
        "bins is %d, low is %g and high is %g; the edges must be finite and all differ "
        "in %s",
        op.bins, op.low, op.high, DtypeName(precision));
  }
  if (ElementCount(builder.shape()) == 0) {
    return FillFromNothing({Dtype::kInt64, {op.bins}}, 0, builder);
  }
  const bool narrow = ItemSize(dtype) < 4 || dtype == Dtype::kFloat32;
  RETURN_IF_ERROR(Apply(ops::Cast{narrow ? Dtype::kFloat32 : Dtype::kFloat64}, builder));
  return builder.Append(std::make_shared<HistogramPass>(
      TensorSpec{builder.dtype(), builder.shape()}, *std::move(bins)));
}

}  // namespace restride::internal
