// Tables, grey, blends and hue against a model, which takes Pillow's steps in Pillow's types.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <variant>

#include "restride/plan.h"
#include "restride/thread_pool.h"
#include "tests/support/testing.h"

namespace restride {
namespace colour_model {

using Rgb = std::array<int, 3>;

struct Picture {
  int64_t height;
  int64_t width;
  int64_t channels;
  std::vector<uint8_t> values;

  TensorSpec spec() const { return {Dtype::kUint8, {height, width, channels}}; }
  int At(int64_t y, int64_t x, int64_t c) const {
    return values[(((y * width) + x) * channels) + c];
  }
  Rgb ColourAt(int64_t y, int64_t x) const {
    return {At(y, x, 0), At(y, x, 1 % channels), At(y, x, 2 % channels)};
  }
  int GreyAt(int64_t y, int64_t x) const {
    const auto [r, g, b] = ColourAt(y, x);
    return ((19595 * r) + (38470 * g) + (7471 * b) + 32768) >> 16;
  }
  std::array<int64_t, 256> Histogram(int64_t c) const {
    std::array<int64_t, 256> counts{};
    for (size_t at = c; at < values.size(); at += channels) ++counts[values[at]];
    return counts;
  }
};

template <typename Value>
Picture Paint(int64_t height, int64_t width, int64_t channels, Value value) {
  Picture picture{height, width, channels, std::vector<uint8_t>(height * width * channels)};
  auto to = picture.values.begin();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t c = 0; c < channels; ++c) {
        *to++ = static_cast<uint8_t>(std::clamp<double>(value(y, x, c), 0, 255));
      }
    }
  }
  return picture;
}

template <typename Value>
Picture Repaint(const Picture& in, Value value) {
  return Paint(in.height, in.width, in.channels, value);
}

// `entry` gets a channel's histogram and a level.
template <typename Entry>
Picture ByHistogram(const Picture& in, Entry entry) {
  std::vector<double> tables;
  for (int64_t c = 0; c < in.channels; ++c) {
    const auto counts = in.Histogram(c);
    std::vector<int> used;
    for (int level = 0; level < 256; ++level) {
      if (counts[level] > 0) used.push_back(level);
    }
    for (int level = 0; level < 256; ++level) {
      tables.push_back(used.size() > 1 ? entry(counts, used.front(), used.back(), level) : level);
    }
  }
  return Repaint(in, [&](auto y, auto x, auto c) { return tables[(256 * c) + in.At(y, x, c)]; });
}

Picture Apply(const ops::Autocontrast& /*op*/, const Picture& in) {
  return ByHistogram(in, [](const auto& /*counts*/, int low, int high, int level) {
    const double scale = 255.0 / (high - low);
    return (level * scale) - (low * scale);
  });
}

Picture Apply(const ops::Equalize& /*op*/, const Picture& in) {
  return ByHistogram(in, [&](const auto& counts, int /*low*/, int high, int level) {
    const int64_t step = ((in.height * in.width) - counts[high]) / 255;
    return step == 0 ? level : std::accumulate(&counts[0], &counts[level], step / 2) / step;
  });
}

Picture Apply(const ops::Lookup& op, const Picture& in) {
  return Repaint(in, [&](auto y, auto x, auto c) {
    return op.table[((256 * c) + in.At(y, x, c)) % op.table.size()];
  });
}

Picture Apply(const ops::Grey& op, const Picture& in) {
  return Paint(in.height, in.width, op.channels,
               [&](auto y, auto x, auto /*c*/) { return in.GreyAt(y, x); });
}

int Smoothed(const Picture& in, int64_t y, int64_t x, int64_t c) {
  if (y == 0 || x == 0 || y == in.height - 1 || x == in.width - 1) return in.At(y, x, c);
  double sum = 0;
  for (int i = 0; i < 9; ++i) sum += (i == 4 ? 5 : 1) * in.At(y + (i / 3) - 1, x + (i % 3) - 1, c);
  return static_cast<int>(std::lround(sum / 13));
}

Picture Apply(const ops::Blend& op, const Picture& in) {
  const Picture grey = Apply(ops::Grey{}, in);
  const auto mean = static_cast<int>(std::lround(
      std::accumulate(grey.values.begin(), grey.values.end(), 0.0) / grey.values.size()));
  return Repaint(in, [&](auto y, auto x, auto c) {
    int base = 0;
    if (op.base == ops::BlendBase::kMean) base = mean;
    if (op.base == ops::BlendBase::kGrey) base = grey.At(y, x, 0);
    if (op.base == ops::BlendBase::kSmooth) base = Smoothed(in, y, x, c);
    // Volatile, so that no compiler fuses it with the sum.
    const volatile float product = static_cast<float>(op.factor) * (in.At(y, x, c) - base);
    return base + product;
  });
}

Rgb Turned(Rgb colour, int steps) {
  const auto [least, v] = std::ranges::minmax(colour);
  if (least == v) return colour;
  const auto range = static_cast<float>(v - least);
  const int lead = static_cast<int>(std::ranges::max_element(colour) - colour.begin());
  const auto lag = [&, most = v](int c) { return (most - colour[(lead + c) % 3]) / range; };
  const auto sixths = static_cast<float>((2.0 * lead) + lag(2) - lag(1));
  const auto turns = static_cast<float>(std::fmod((sixths / 6.0) + 1, 1));
  const int h = (static_cast<int>(turns * 255.0) + steps) & 255;
  const double s = static_cast<int>((range / v) * 255.0) / 255.0;

  const double f = std::fmod(h * 6 / 255.0, 1);
  const auto lowered = [&, most = v](double share) {
    return static_cast<int>(std::lround(most * (1 - (s * share))));
  };
  const int p = lowered(1);
  const int q = lowered(f);
  const int t = lowered(1 - f);
  const Rgb by_sixth[] = {{v, t, p}, {q, v, p}, {p, v, t}, {p, q, v}, {t, p, v}, {v, p, q}};
  return by_sixth[h * 6 / 255 % 6];
}

Picture Apply(const ops::ShiftHue& op, const Picture& in) {
  Rgb turned{};
  return Repaint(in, [&](auto y, auto x, auto c) {
    if (c == 0) turned = Turned(in.ColourAt(y, x), static_cast<int>(op.shift * 255));
    return turned[c];
  });
}

Picture Apply(const ops::SliceByWindow& op, const Picture& in) {
  return Paint(op.size[0], op.size[1], op.size[2], [&](auto y, auto x, auto c) {
    return in.At(op.begin[0] + y, op.begin[1] + x, op.begin[2] + c);
  });
}

struct Case {
  explicit Case(const Picture& picture) : input(picture), expected(picture) {}

  template <typename Op>
  Case& Then(const Op& op) {
    operations.emplace_back(op);
    expected = Apply(op, expected);
    return *this;
  }

  Picture input;
  std::vector<Operation> operations;
  Picture expected;
};

Picture SomePicture(Random& random, int64_t height, int64_t width, int64_t channels) {
  Rgb spans{};
  Rgb lows{};
  for (int c = 0; c < 3; ++c) {
    spans[c] = random.Pick({0, 1, 40, 200, 255, 255});
    lows[c] = static_cast<int>(random.Between(0, 255 - spans[c]));
  }
  // Later rows have more values, so that a part's histogram is not that of the whole.
  return Paint(height, width, channels, [&](auto y, auto /*x*/, auto c) {
    return lows[c] + random.Between(0, spans[c] * (y + 1) / height);
  });
}

ops::Lookup SomeLookup(Random& random, int64_t channels) {
  return {ValuesOf<uint8_t>(random.Data(256 * channels))};
}

constexpr int kKinds = 9;

void AddOperation(Random& random, int64_t kind, Case& test) {
  const double factor = random.OneIn(4) ? random.Pick({0.0, 1.0, 254.9, -255.0, 1e4})
                                        : static_cast<double>(random.Between(-100, 300)) / 100;
  if (kind < 4) test.Then(ops::Blend{static_cast<ops::BlendBase>(kind + 1), factor});
  if (kind == 4) test.Then(SomeLookup(random, random.OneIn(2) ? 1 : test.expected.channels));
  if (kind == 5) test.Then(ops::Autocontrast{});
  if (kind == 6) test.Then(ops::Equalize{});
  if (kind == 7) test.Then(ops::Grey{random.Pick({1, 3})});
  if (kind == 8) test.Then(ops::ShiftHue{static_cast<double>(random.Between(-500, 500)) / 1000});
}

void AddCrop(Random& random, Case& test) {
  ops::SliceByWindow crop;
  for (const int64_t extent : {test.expected.height, test.expected.width}) {
    crop.begin.push_back(random.Between(0, extent / 2));
    crop.size.push_back(random.Between(1, extent - crop.begin.back()));
  }
  const bool one_channel = random.OneIn(4);
  crop.begin.push_back(one_channel ? random.Between(0, test.expected.channels - 1) : 0);
  crop.size.push_back(one_channel ? 1 : test.expected.channels);
  test.Then(crop);
}

// Runs it whole and by ranges, between buffers of just the right size.
void Check(const Case& test, Random& random, ThreadPool* pool = nullptr) {
  const auto plan = Plan::Create(test.input.spec(), test.operations);
  ASSERT_THAT(plan, IsOk());
  ASSERT_EQ(plan->output(), test.expected.spec());
  const Bytes input = BytesOf(test.input.values);
  const Bytes expected = BytesOf(test.expected.values);
  for (int trial = 0; trial < 3; ++trial) {
    const int64_t begin = trial == 0 ? 0 : random.Between(0, std::ssize(expected));
    const int64_t end =
        trial == 0 ? std::ssize(expected) : random.Between(begin, std::ssize(expected));
    Bytes actual(end - begin, kDirt);
    ASSERT_THAT(plan->Execute(input, absl::MakeSpan(actual), {begin, pool}), IsOk());
    const auto wrong = std::mismatch(actual.begin(), actual.end(), expected.begin() + begin).first;
    ASSERT_EQ(begin + (wrong - actual.begin()), end) << "from " << begin << " of\n"
                                                     << plan->Describe();
  }
}

int64_t PassesOf(const Case& test) {
  const std::string description = Plan::Create(test.input.spec(), test.operations)->Describe();
  int64_t passes = 0;
  for (size_t at = 0; (at = description.find(" -> ", at + 1)) != std::string::npos;) ++passes;
  return passes;
}

class ColourTest : public OnEveryTarget {};
RUN_ON_EVERY_TARGET(ColourTest);

TEST_P(ColourTest, EachOperationAgreesWithTheModelAtEveryWidth) {
  Random random(0);
  for (int64_t width = 1; width <= 135; ++width) {
    for (int kind = 0; kind < kKinds; ++kind) {
      Case test(SomePicture(random, random.Pick({1, 2, 3, 7}), width, random.Pick({1, 3, 3})));
      AddOperation(random, kind, test);
      ASSERT_NO_FATAL_FAILURE(Check(test, random));
    }
  }
}

TEST_P(ColourTest, ChainsWithCropsAgreeWithTheModel) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    Case test(
        SomePicture(random, random.Between(1, 20), random.Between(1, 200), random.Pick({1, 3, 3})));
    for (int64_t steps = random.Between(1, 4); steps > 0; --steps) {
      AddOperation(random, random.Between(0, kKinds - 1), test);
      if (random.OneIn(3)) AddCrop(random, test);
    }
    ASSERT_NO_FATAL_FAILURE(Check(test, random));
  }
}

// The end-to-end tests take every colour, but on one target.
TEST_P(ColourTest, TheHueIsExactForEveryRangeAndPlaceInIt) {
  Random random(2);
  // Only the differences between the channels decide the hue.
  const Picture colours = Paint(3 * 256, 512, 3, [](auto y, auto x, auto c) {
    const int64_t range = y % 256;
    const int64_t along = x % ((2 * range) + 1);
    const int64_t above[] = {std::min(range, (2 * range) - along), std::min(range, along), 0};
    return (((x * 7) + y) % (256 - range)) + above[(c + (y / 256)) % 3];
  });
  Check(Case(colours).Then(ops::ShiftHue{0.1}), random);
}

TEST(ColourTilesTest, PicturesLargerThanATileAgreeWithTheModel) {
  Random random(3);
  ThreadPool pool(3);
  const Picture pictures[] = {SomePicture(random, 610, 590, 3), SomePicture(random, 3, 360'000, 3)};
  for (int kind = 0; kind < kKinds; ++kind) {
    for (const Picture& picture : pictures) {
      Case test(picture);
      AddOperation(random, kind, test);
      ASSERT_NO_FATAL_FAILURE(Check(test, random, &pool));
      AddCrop(random, test);
      ASSERT_NO_FATAL_FAILURE(Check(test, random));
    }
  }
}

TEST(ColourFoldingTest, FixedTablesJoinTheTableBeforeThem) {
  Random random(4);
  const Picture picture = SomePicture(random, 30, 30, 3);
  for (const int first : {0, 1, 4, 5, 6}) {
    Case test(picture);
    AddOperation(random, first, test);
    test.Then(SomeLookup(random, 1)).Then(ops::Blend{ops::BlendBase::kBlack, 0.7});
    test.Then(SomeLookup(random, 3)).Then(SomeLookup(random, 1));
    EXPECT_EQ(PassesOf(test), 1);
    Check(test, random);
    EXPECT_EQ(PassesOf(test.Then(ops::Equalize{})), 2);
    Check(test, random);
  }
}

TEST(ColourFoldingTest, TablesDoNotJoinAcrossAChangeOfChannels) {
  Random random(5);
  const ops::Lookup first = SomeLookup(random, 3);
  const ops::Lookup second = SomeLookup(random, 2);
  const auto plan = Plan::Create({Dtype::kUint8, {2, 3}}, {first, ops::Reshape{{3, 2}}, second});
  Bytes actual(6);
  ASSERT_THAT(plan->Execute(Bytes(6), absl::MakeSpan(actual)), IsOk());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i], std::byte{second.table[(i % 2 * 256) + first.table[i % 3 * 256]]});
  }
}

}  // namespace colour_model
}  // namespace restride
