#include "kernels/copier.h"

#include "tests/support/testing.h"

namespace restride::internal {
namespace {

void CopyOneByOne(int64_t width, absl::Span<const Dim> dims, std::byte* dst, const std::byte* src) {
  if (dims.empty()) return static_cast<void>(std::memcpy(dst, src, width));
  for (int64_t i = 0; i < dims[0].extent; ++i) {
    CopyOneByOne(width, dims.subspan(1), dst + (i * dims[0].dst), src + (i * dims[0].src));
  }
}

// The buffers end where the elements do, so ASan sees a load or store that goes a byte too far,
// and gaps in the output must stay dirty.
void CheckCopy(int64_t width, const Dims& dims, bool bypass_cache = false) {
  int64_t dst_size = width;
  int64_t src_size = width;
  int64_t src_start = 0;
  std::string description = "width " + std::to_string(width);
  for (const Dim& dim : dims) {
    dst_size += (dim.extent - 1) * dim.dst;
    src_size += (dim.extent - 1) * std::abs(dim.src);
    if (dim.src < 0) src_start -= (dim.extent - 1) * dim.src;
    description += testing::PrintToString(std::vector{dim.extent, dim.dst, dim.src});
  }
  const Bytes src = Random(src_size).Data(src_size);
  const int64_t skew = dst_size % 7 * 4;  // so that the output has all sorts of alignment
  Bytes expected(skew + dst_size, kDirt);
  Bytes actual = expected;
  CopyOneByOne(width, dims, &expected[skew], &src[src_start]);
  Copier(width, dims, bypass_cache).Run(&actual[skew], &src[src_start]);
  FlushStreams();
  ASSERT_TRUE(actual == expected) << description;
  if (dims.size() != 1) return;
  std::ranges::fill(actual, kDirt);
  RowCopier(width, dims[0].dst, dims[0].src, 0).Run(&actual[skew], &src[src_start], dims[0].extent);
  ASSERT_TRUE(actual == expected) << description;
}

using CopierTest = OnEveryTarget;
RUN_ON_EVERY_TARGET(CopierTest);

TEST_P(CopierTest, HasVectorKernelsWhereTheCpuHasVectors) {
  EXPECT_EQ(GetVectorKernels().shuffle[0] == nullptr, GetParam() == HWY_SCALAR);
}

TEST_P(CopierTest, EveryRowOfSmallWidthStepAndLength) {
  for (const int64_t width : {1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 40, 64, 100, 200}) {
    for (int64_t step = -9; step <= 9; ++step) {
      for (int64_t count = 1; count <= 140 / width + 3; ++count) {
        ASSERT_NO_FATAL_FAILURE(CheckCopy(width, {{count, width, step * width}}));
      }
    }
  }
}

TEST_P(CopierTest, ChannelsReorderedInterleavedAndSeparated) {
  for (const int64_t width : {1, 2, 4, 8}) {
    for (int64_t channels = 2; channels <= 9; ++channels) {
      const int64_t pixel = channels * width;
      for (const int64_t count : {1, 2, 5, 6, 15, 16, 17, 33, 100}) {
        const int64_t plane = count * width;
        for (const int64_t sign : {1, -1}) {
          CheckCopy(width, {{count, pixel, sign * pixel}, {channels, width, -width}});
          CheckCopy(width, {{count, pixel, sign * width}, {channels, width, plane}});
          CheckCopy(width, {{channels, plane, sign * width}, {count, width, -sign * pixel}});
          CheckCopy(width, {{count, pixel, sign * width}, {channels, width, 0}});
        }
      }
    }
  }
}

TEST_P(CopierTest, StreamsRunsOfEverySize) {
  for (int64_t size = kWideBytes; size < 4 * kWideBytes; ++size) {
    ASSERT_NO_FATAL_FAILURE(CheckCopy(size, {{3, size, -size}}, true));
  }
}

TEST_P(CopierTest, ShufflesStreamToEveryPlaceInALine) {
  for (int64_t count = 700; count < 700 + kCacheLine; ++count) {
    const int64_t row = 3 * count;
    for (const int64_t gap : {0, 5}) {
      CheckCopy(1, {{3, row + gap, row}, {count, 3, -3}, {3, 1, 1}}, true);
      CheckCopy(1, {{3, row + gap, 1}, {row, 1, 3}}, true);
    }
  }
}

TEST_P(CopierTest, ReversesSequencesWhereTheCpuHasAKernelForThem) {
  const auto reverse = GetVectorKernels().reverse_sequences;
  ASSERT_EQ(reverse != nullptr, GetParam() == HWY_AVX3_DL);
  Random random(0);
  for (int trial = 0; reverse != nullptr && trial < 2000; ++trial) {
    const int64_t width = int64_t{1} << random.Between(0, 6);
    const int64_t extent = random.Between(1, 300 / width);
    const int64_t first = random.Between(0, extent - 1);
    const int64_t count = random.Between(1, extent - first);
    const Dim rows{random.Between(1, 5), (count * width) + random.Pick({0, 0, 3}), extent * width};
    const Bytes src = random.Data(rows.extent * rows.src);
    const int64_t skew = random.Between(0, kCacheLine);
    Bytes expected(skew + (rows.extent * rows.dst) + kCacheLine, kDirt);
    Bytes actual = expected;
    std::vector<int64_t> lengths;
    for (int64_t r = 0; r < rows.extent; ++r) {
      const int64_t length = lengths.emplace_back(random.Between(0, extent));
      for (int64_t t = first; t < first + count; ++t) {
        std::memcpy(&expected[skew + (r * rows.dst) + ((t - first) * width)],
                    &src[(r * rows.src) + ((t < length ? length - 1 - t : t) * width)], width);
      }
    }
    reverse({&actual[skew], src.data(), rows, width, first, count, lengths.data(), 1, 0,
             random.OneIn(2)});
    FlushStreams();
    ASSERT_TRUE(actual == expected) << "trial " << trial;
  }
}

TEST_P(CopierTest, AThreadPlansTheSameLoopsOnce) {
  const Dims dims = {{100, 4, -4}};
  const auto copier = Copier::Shared(4, dims);
  EXPECT_NE(Copier::Shared(2, dims), copier);
  EXPECT_NE(Copier::Shared(4, dims, true), copier);
  EXPECT_NE(Copier::Shared(4, {{100, 4, -8}}), copier);
  EXPECT_EQ(Copier::Shared(4, dims), copier);
}

TEST_P(CopierTest, TransposesAcrossTileEdges) {
  for (const int64_t width : {1, 2, 3, 4, 8, 16, 32}) {
    for (const int64_t rows : {2, 16, 31, 129, 515}) {
      for (const int64_t cols : {4, 13, 17, 64, 261}) {
        const Dims dims = {{rows, cols * width, rows % 2 == 0 ? width : -width},
                           {cols, width, (rows + 1) * width}};
        CheckCopy(width, dims, false);
        CheckCopy(width, dims, true);
      }
    }
  }
}

TEST_P(CopierTest, StagedTilesAtEveryAlignment) {
  for (const int64_t width : {1, 2, 4, 8, 16, 24, 32, 255}) {
    // One block of rows, and several.
    const int64_t run = width < kVectorBytes ? 512 : 2048;
    for (const int64_t rows : {(run / width) + 1, (3 * run / width) + 2}) {
      for (const int64_t more : {0, 1, 3, 16}) {
        const int64_t cols = (2303 / width) + 1 + more;
        const int64_t sign = more % 2 == 0 ? 1 : -1;
        const int64_t row = (cols * width) + (more == 3 ? 5 : 0);
        const Dims dims = {{rows, row, width < kVectorBytes && more > 1 ? -width : width},
                           {cols, width, sign * (rows + 1) * width}};
        const bool gains =
            width >= kVectorBytes || row % kCacheLine == 0 || GetParam() == HWY_AVX3_DL;
        EXPECT_EQ(Copier(width, dims, true).Describe().ends_with("staged tiles"),
                  gains && GetParam() != HWY_SCALAR);
        ASSERT_NO_FATAL_FAILURE(CheckCopy(width, dims, true));
      }
    }
  }
  // Loops around the plane, and between its rows and columns.
  CheckCopy(4, {{2, 780'000, 780'000}, {130, 6000, 4}, {2, 3000, 520}, {750, 4, 1040}}, true);
}

TEST_P(CopierTest, LoopsBetweenRowsAndColumns) {
  for (const int64_t width : {1, 2, 4, 8, 16}) {
    for (const int64_t rows : {17, 530}) {
      for (const int64_t cols : {3, 16, 37}) {
        const int64_t row = cols * width;
        const int64_t line = rows * width;
        for (const bool bypass_cache : {false, true}) {
          // A transpose with a third axis, one with a broadcast, a stack of tiny ones, and one
          // whose short axis is outermost.
          CheckCopy(width, {{rows, 3 * row, -width}, {3, row, line}, {cols, width, 3 * line}},
                    bypass_cache);
          CheckCopy(width, {{rows, 3 * row, width}, {3, row, 0}, {cols, width, -line}},
                    bypass_cache);
          CheckCopy(width, {{rows, 3 * row, -3 * row}, {3, row, width}, {cols, width, 3 * width}},
                    bypass_cache);
          CheckCopy(width,
                    {{3, rows * row, width}, {rows, row, 3 * width}, {cols, width, 3 * line}},
                    bypass_cache);
        }
      }
    }
  }
}

TEST_P(CopierTest, RowsThatSpanSeveralBlocks) {
  for (const int64_t width : {1, 3, 4, 16, 255, 256, 1000}) {
    for (const int64_t step : {-1, 2, 0}) {
      for (const bool bypass_cache : {false, true}) {
        const int64_t count = (5000 / width) + 1;
        CheckCopy(width, {{3, count * width, -3 * count * width}, {count, width, step * width}},
                  bypass_cache);
        CheckCopy(width, {{3, (count + 1) * width, width}, {count, width, 3 * step * width}},
                  bypass_cache);
      }
    }
  }
}

TEST_P(CopierTest, RandomNests) {
  Random random(GetParam());
  for (int trial = 0; trial < 3000; ++trial) {
    const int64_t width = random.Pick({1, 1, 2, 4, 4, 8, 16});
    Dims dims(random.Between(0, 4));
    int64_t dst = width;
    for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
      dim->extent = dst > 2000 ? 2 : random.Pick({1, 2, 3, 4, 5, 8, 19, 40, 300});
      dim->dst = dst + (random.OneIn(8) ? width : 0);
      dst = dim->dst * dim->extent;
    }
    int64_t src = width;
    for (const int64_t i : random.Permutation(std::ssize(dims))) {
      src *= random.Pick({1, 1, 1, 2});
      dims[i].src = src * random.Pick({1, 1, 1, -1, -1, 0});
      src *= dims[i].extent;
    }
    if (dst > 100'000) continue;
    ASSERT_NO_FATAL_FAILURE(CheckCopy(width, dims, random.OneIn(2)));
  }
}

}  // namespace
}  // namespace restride::internal
