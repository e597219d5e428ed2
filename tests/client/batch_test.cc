// Batches, pictures and maps from the client, against what the library gives in this process.
#include <cstring>

#include "codecs/png_writer.h"
#include "tests/client/fixture.h"

namespace restride::client_test {
namespace {

using ClientBatchTest = ClientTest;

Bytes EndToEnd(const std::vector<Tensor>& tensors) {
  Bytes all;
  for (const Tensor& tensor : tensors)
    all.insert(all.end(), tensor.data.begin(), tensor.data.end());
  return all;
}

TensorReader ReaderOf(const TensorView& view) {
  const auto read = [data = view.data](int64_t offset, absl::Span<std::byte> out) {
    std::ranges::copy(data.subspan(offset, out.size()), out.begin());
    return absl::OkStatus();
  };
  return {view.spec, read, view.picture};
}

Bytes EncodePng(const Shape& shape, const Bytes& pixels) {
  Bytes file;
  const auto writer = *internal::PngWriter::Create(
      Dtype::kUint8, shape[0], shape[1], shape[2], [&file](absl::Span<const std::byte> more) {
        file.insert(file.end(), more.begin(), more.end());
        return absl::OkStatus();
      });
  EXPECT_THAT(writer->Append(pixels), IsOk());
  EXPECT_THAT(writer->Finish(), IsOk());
  return file;
}

TEST_F(ClientBatchTest, AnOperandThatNoResultStartsFromIsSentAndSurvivesARetry) {
  constexpr int64_t kRows = 2000;
  constexpr int64_t kColumns = 1000;
  Random random(2);
  const TensorSpec spec{Dtype::kUint8, {kRows, kColumns}};
  const Bytes x = random.Data(kRows * kColumns);
  const Bytes y = random.Data(kRows * kColumns);
  std::vector<uint64_t> sums(kColumns);
  for (size_t i = 0; i < y.size(); ++i) sums[i % kColumns] += static_cast<uint64_t>(y[i]);
  std::vector<uint64_t> expected(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    expected[i] = sums[i % kColumns] - static_cast<uint64_t>(x[i]);
  }
  const ops::Binary subtract{ops::BinaryFunction::kSubtract, ops::PartOperand{0}, true};
  const TensorView view{spec, y};
  for (const Source& operand : std::vector<Source>{view, ReaderOf(view), Save(spec, y, "y.bin")}) {
    const Batch batch{{Save(spec, x), operand},
                      {{from::Source{1}, {ops::Reduce{ops::Statistic::kSum, {0}}}},
                       {from::Source{0}, {subtract}}}};
    const auto explanation = client_.ExplainBatch(batch);
    ASSERT_THAT(explanation, IsOk());
    EXPECT_EQ(explanation->result.spec, (TensorSpec{Dtype::kUint64, spec.shape}));
    InterruptedSink sink([this] {
      Restart();
      return absl::OkStatus();
    });
    ASSERT_THAT(client_.TransformBatch(batch, sink), IsOk());
    ASSERT_EQ(sink.data.size(), expected.size() * sizeof(uint64_t));
    EXPECT_EQ(std::memcmp(sink.data.data(), expected.data(), sink.data.size()), 0);
  }
}

TEST_F(ClientBatchTest, AChainHasNoEarlierPart) {
  const Bytes data(4);
  const TensorView x{{Dtype::kUint8, {4}}, data};
  const auto sum =
      client_.Transform(x, {ops::Binary{ops::BinaryFunction::kAdd, ops::PartOperand{0}}});
  EXPECT_EQ(ErrorReason(sum.status()), "INVALID_REQUEST");
}

TEST_F(ClientBatchTest, EveryMixOfSourcesAndEveryRangeGivesWhatThePlanGives) {
  Random random(1);
  for (int round = 0; round < 12; ++round) {
    std::vector<TensorSpec> specs;
    std::vector<Bytes> data(5);
    std::vector<absl::Span<const std::byte>> spans;
    Batch batch;
    for (int i = 0; i < 5; ++i) {
      constexpr int64_t kRows[] = {0, 3, 700, 1100};  // the last is past the inline size
      const TensorSpec spec{Dtype::kInt16, {kRows[random.Between(0, 3)], 501}};
      data[i] = random.Data(*ByteCount(spec));
      specs.push_back(spec);
      spans.emplace_back(data[i]);
      const TensorView view{spec, data[i]};
      const Source kinds[] = {view, ReaderOf(view), Save(spec, data[i], std::to_string(i))};
      batch.sources.push_back(kinds[random.Between(0, 2)]);
      batch.parts.push_back({from::Source{i}, {ops::Reverse{{1}}}});
    }
    batch.parts.push_back({from::Concatenate{{0, 1, 2, 3, 4}}, {ops::SliceByExpression{"::3"}}});
    batch.parts.push_back({from::Stack{{2, 2}, -1}, {ops::Cast{Dtype::kInt8}}});
    batch.parts.push_back({from::Part{0}, {ops::SliceByExpression{":0"}}});
    if (round % 3 > 0) batch.results = {7, 5, 7, 7, 6, 1, 7};
    const BatchPlan plan = *BatchPlan::Create(specs, batch.parts, batch.results);
    Bytes expected(plan.output_bytes());
    ASSERT_THAT(plan.Execute(spans, absl::MakeSpan(expected)), IsOk());

    const auto tensors = client_.TransformBatch(batch);
    ASSERT_THAT(tensors, IsOk());
    ASSERT_EQ(tensors->size(), plan.outputs().size());
    for (size_t i = 0; i < tensors->size(); ++i) {
      EXPECT_EQ((*tensors)[i].spec, plan.outputs()[i]);
      EXPECT_EQ(std::ssize((*tensors)[i].data), *ByteCount(plan.outputs()[i]));
    }
    EXPECT_TRUE(EndToEnd(*tensors) == expected);

    const int64_t offset = random.Between(0, std::ssize(expected));
    Bytes part(random.Between(0, std::ssize(expected) - offset), kDirt);
    const auto info = client_.TransformBatch(batch, absl::MakeSpan(part), {offset, part.size()});
    ASSERT_THAT(info, IsOk());
    EXPECT_TRUE(std::equal(part.begin(), part.end(), expected.begin() + offset));
    for (int i = 0; i < 5; ++i) {
      EXPECT_NE(info->source_versions[i].empty(),
                std::holds_alternative<RemoteFile>(batch.sources[i]));
    }
    const auto explanation = client_.ExplainBatch(batch);
    ASSERT_THAT(explanation, IsOk());
    EXPECT_EQ(explanation->result.specs, plan.outputs());
    EXPECT_EQ(explanation->result.source_versions, info->source_versions);
  }
}

TEST_F(ClientBatchTest, UploadsInOrderMayExceedTheBudget) {
  const TensorSpec spec{Dtype::kUint8, {12, kMiB}};
  const Bytes data = Random(0).Data(12 * kMiB);
  const std::vector<Operation> column = {ops::SliceByExpression{":, 5"}};
  Batch batch;
  for (int i = 0; i < 4; ++i) {
    batch.sources.emplace_back(TensorView{spec, data});
    batch.parts.push_back({from::Source{i}, column});
    batch.results.push_back(i);
  }
  const auto tensors = client_.TransformBatch(batch);
  ASSERT_THAT(tensors, IsOk());
  EXPECT_EQ(tensors->back().data, Locally({spec, data}, column));
}

TEST_F(ClientBatchTest, AHeaderMayComeByItself) {
  const Bytes data = BytesOf<uint8_t>({1, 2, 3});
  const Batch batch{{TensorView{{Dtype::kUint8, {3}}, data}},
                    {{from::Source{0}}},
                    std::vector<int64_t>(kMaxResults, 0)};
  const auto tensors = client_.TransformBatch(batch);
  ASSERT_THAT(tensors, IsOk());
  EXPECT_EQ(tensors->size(), kMaxResults);
  EXPECT_EQ(tensors->back().data, data);
}

TEST_F(ClientBatchTest, ResumesOnlyFromTheSameVersionOfEveryFile) {
  const TensorSpec spec{Dtype::kUint8, {16 * kMiB}};
  const Bytes data = Random(0).Data(16 * kMiB);
  const Batch batch{{Save(spec, data, "first"), TensorView{spec, data}, Save(spec, data, "last")},
                    {{from::Source{0}}, {from::Source{1}}, {from::Source{2}}},
                    {0, 1, 2}};
  InterruptedSink resumed([this] {
    Restart();
    return absl::OkStatus();
  });
  ASSERT_THAT(client_.TransformBatch(batch, resumed), IsOk());
  EXPECT_EQ(resumed.begun, 1);
  EXPECT_TRUE(resumed.data == EndToEnd(std::vector<Tensor>(3, {spec, data})));
  InterruptedSink changed([&] {
    Restart();
    Save(spec, Bytes(17 * kMiB), "last");
    return absl::OkStatus();
  });
  EXPECT_THAT(client_.TransformBatch(batch, changed), Fails("SOURCE_CHANGED", "last"));
}

TEST_F(ClientBatchTest, ErrorsNameTheSourceOrThePart) {
  const Bytes data(6);
  const TensorView good{{Dtype::kInt16, {3}}, data};
  EXPECT_THAT(client_.TransformBatch({{good, TensorView{{Dtype::kInt16, {4}}, data}}, {{}}}),
              Fails("SIZE_MISMATCH", "sources[1]: data has 6"));
  EXPECT_THAT(client_.TransformBatch({{good}, {{from::Source{1}}}}), IsInvalid("source is 1"));
  EXPECT_THAT(client_.TransformBatch({}), IsInvalid("parts is empty"));
  Bytes output(6);
  EXPECT_THAT(client_.TransformBatch({{good}, {{from::Source{0}}}, {0, 0}}, absl::MakeSpan(output)),
              Fails("SIZE_MISMATCH", "2 tensors, has 12"));
}

TEST_F(ClientBatchTest, APictureTravelsInlineOrAsAnUploadOrLiesBesideTheServer) {
  const std::vector<Operation> chain = {ops::SliceByExpression{"3:, ::-2"}};
  const PictureOptions rgba{.mode = PictureOptions::Mode::kRgba};
  for (const Shape& shape : {Shape{20, 30, 4}, Shape{600, 500, 4}}) {
    const TensorSpec spec{Dtype::kUint8, shape};
    const Bytes pixels = Random(0).Data(*ByteCount(spec));
    const Bytes file = EncodePng(shape, pixels);
    const Bytes expected = Locally({spec, pixels}, chain);
    Save({}, file, "x.png");
    const TensorView encoded = EncodedPicture(file, rgba);
    for (const Source& source : std::vector<Source>{encoded, ReaderOf(encoded),
                                                    RemoteFile{.path = "x.png", .picture = rgba}}) {
      const auto tensor = client_.Transform(source, chain);
      ASSERT_THAT(tensor, IsOk());
      EXPECT_TRUE(tensor->data == expected);
      EXPECT_EQ(client_.Explain(source, chain)->result.spec, tensor->spec);
    }
    EXPECT_EQ(client_.Slice(EncodedPicture(file), "0, 0")->spec.shape, Shape{3});
  }
  for (const int64_t size : {int64_t{0}, 2 * kMiB}) {
    const Bytes junk(size);
    EXPECT_THAT(client_.Transform(EncodedPicture(junk), {}), Fails("FILE_UNREADABLE", "JPEG"));
    EXPECT_THAT(client_.Explain(EncodedPicture(junk), {}), Fails("FILE_UNREADABLE", "JPEG"));
  }
}

using ClientMapTest = ClientTest;

constexpr char kCropRecipe[] = R"({"steps": [
    {"randomResizedCrop": {"size": {"height": 24, "width": 20},
                           "area": {"low": 0.2, "high": 1}, "ratio": {"low": 0.7, "high": 1.4}}},
    {"chance": 0.5, "flip": {}}, {"channelsFirst": {}}, {"cast": {"dtype": "DTYPE_FLOAT32"}}]})";
constexpr char kPadRecipe[] = R"({"steps": [
    {"random_crop": {"size": {"height": 500, "width": 501}, "pad_if_needed": true}}]})";

Bytes ItemOf(const Tensor& stack, int64_t index) {
  const int64_t size = std::ssize(stack.data) / stack.spec.shape[0];
  return {stack.data.begin() + (index * size), stack.data.begin() + ((index + 1) * size)};
}

TEST_F(ClientMapTest, EachViewIsAStackOfWhatTheTracesGive) {
  // The second is past the inline size.
  const std::vector<TensorSpec> specs = {{Dtype::kUint8, {40, 30, 3}},
                                         {Dtype::kUint8, {700, 600, 3}}};
  std::vector<Bytes> pixels;
  std::vector<Bytes> files;
  Map map{.recipes = {kCropRecipe, kPadRecipe}, .trace = true};
  for (const TensorSpec& spec : specs) {
    pixels.push_back(Random(0).Data(*ByteCount(spec)));
    files.push_back(EncodePng(spec.shape, pixels.back()));
    const TensorView encoded = EncodedPicture(files.back());
    const std::string path = Save({}, files.back(), std::to_string(files.size())).path;
    for (const Source& source : std::vector<Source>{RemoteFile{path}, encoded, ReaderOf(encoded),
                                                    TensorView{spec, pixels.back()}}) {
      map.samples.push_back({source, UINT64_MAX - map.samples.size()});
    }
  }
  const auto result = client_.TransformMap(map);
  ASSERT_THAT(result, IsOk());
  ASSERT_EQ(result->values.size(), 2);
  EXPECT_TRUE(result->masks.empty());
  EXPECT_EQ(result->values[0].spec, (TensorSpec{Dtype::kFloat32, {8, 3, 24, 20}}));
  EXPECT_EQ(result->values[1].spec, (TensorSpec{Dtype::kUint8, {8, 500, 501, 3}}));
  EXPECT_NE(ItemOf(result->values[0], 0), ItemOf(result->values[0], 1));
  ASSERT_EQ(result->reports.size(), 8);
  Bytes by_sample;
  for (int i = 0; i < 8; ++i) {
    const SampleReport& report = result->reports[i];
    EXPECT_EQ(report.sample, i);
    ASSERT_THAT(report.status, IsOk());
    for (int view = 0; view < 2; ++view) {
      const Bytes expected = Locally({specs[i / 4], pixels[i / 4]}, report.traces[view].operations);
      EXPECT_TRUE(ItemOf(result->values[view], i) == expected) << i << " " << view;
      by_sample.insert(by_sample.end(), expected.begin(), expected.end());
    }
  }
  EXPECT_EQ(client_.ExplainMap(map)->result.specs[1], result->values[1].spec);

  InterruptedSink part(nullptr);
  ASSERT_THAT(client_.TransformMap(map, part, {kMiB, kMiB}), IsOk());
  EXPECT_TRUE(part.data == Bytes(by_sample.begin() + kMiB, by_sample.begin() + (2 * kMiB)));
}

TEST_F(ClientMapTest, AMaskFollowsItsPictureAndTheMatrixTellsWhereTo) {
  const Bytes picture = EncodePng({1, 2, 3}, BytesOf<uint8_t>({1, 2, 3, 4, 5, 6}));
  const Bytes mask = EncodePng({1, 2, 1}, BytesOf<uint8_t>({7, 8}));
  Save({}, mask, "mask.png");
  Map map{.recipes = {R"({"steps": [{"flip": {}}, {"pad": {"left": 1}}]})"},
          .samples = {{EncodedPicture(picture), 0, EncodedPicture(mask)},
                      {EncodedPicture(picture), 0, RemoteFile{"mask.png"}}},
          .trace = true};
  const auto result = client_.TransformMap(map);
  ASSERT_THAT(result, IsOk());
  EXPECT_EQ(ItemOf(result->values.at(0), 1), BytesOf<uint8_t>({0, 0, 0, 4, 5, 6, 1, 2, 3}));
  EXPECT_EQ(result->masks.at(0).data, BytesOf<uint8_t>({255, 8, 7, 255, 8, 7}));
  EXPECT_THAT(result->reports.at(1).traces.at(0).matrix, testing::ElementsAre(-1, 0, 3, 0, 1, 0));

  map.mask_fill = 9;
  map.zero_bad_samples = true;
  map.samples[0].mask = RemoteFile{"absent.png"};
  const auto partly = client_.TransformMap(map);
  ASSERT_THAT(partly, IsOk());
  EXPECT_EQ(partly->masks.at(0).data, BytesOf<uint8_t>({0, 0, 0, 9, 8, 7}));
  EXPECT_THAT(partly->reports.at(0).status, Fails("FILE_NOT_FOUND", "absent.png"));
  EXPECT_TRUE(partly->reports.at(0).of_mask);
}

TEST_F(ClientMapTest, AResumedCallGivesEachByteAndEachReportOnce) {
  const Bytes good = EncodePng({64, 64, 3}, Random(0).Data(64 * 64 * 3));
  const Bytes cut(good.begin(), good.end() - 2000);
  Save({}, good, "good.png");
  Save({}, cut, "cut.png");
  const Source kinds[] = {RemoteFile{"absent.png"}, RemoteFile{"good.png"}, RemoteFile{"cut.png"},
                          EncodedPicture(good), EncodedPicture(cut)};
  Map map{.recipes = {kPadRecipe, kCropRecipe}};
  for (uint64_t i = 0; i < 60; ++i) map.samples.push_back({kinds[i % 5], i});
  EXPECT_THAT(client_.TransformMap(map), Fails("FILE_NOT_FOUND", "absent.png"));

  map.zero_bad_samples = true;
  for (const bool trace : {false, true}) {
    map.trace = trace;
    InterruptedSink whole(nullptr);
    ASSERT_THAT(client_.TransformMap(map, whole), IsOk());
    InterruptedSink resumed([this] {
      Restart();
      return absl::OkStatus();
    });
    ASSERT_THAT(client_.TransformMap(map, resumed), IsOk());
    EXPECT_EQ(resumed.begun, 1);
    EXPECT_TRUE(resumed.data == whole.data);
    std::vector<std::pair<int64_t, std::string>> expected;
    for (int64_t i = 0; i < 60; ++i) {
      const char* const reason = i % 5 == 0 ? "FILE_NOT_FOUND" : "FILE_UNREADABLE";
      const bool is_good = i % 5 == 1 || i % 5 == 3;
      if (trace || !is_good) expected.emplace_back(i, is_good ? "" : reason);
    }
    EXPECT_EQ(resumed.reasons, expected);
  }
  // This also shows that the restart cuts the call.
  InterruptedSink changed([&] {
    Restart();
    Save({}, good, "absent.png");
    return absl::OkStatus();
  });
  EXPECT_THAT(client_.TransformMap(map, changed), Fails("SOURCE_CHANGED", "absent.png"));
}

TEST_F(ClientMapTest, ErrorsNameTheRecipeOrTheSample) {
  const Bytes data(12);
  const TensorView good{{Dtype::kUint8, {2, 2, 3}}, data};
  const auto run = [&](const std::string& json) {
    return client_.TransformMap({{"{}", json}, {{good}}});
  };
  EXPECT_THAT(run("\xEF\xBB\xBF{}\r\n"), IsOk());
  EXPECT_THAT(run(R"({"steps": [{"flip": {}}, {"swirl": {}}]})"), IsInvalid("swirl"));
  EXPECT_THAT(run(R"({"steps": [{"flip": {}}, )"), IsInvalid("recipes[1]: not JSON"));
  EXPECT_THAT(run(R"({"steps": [{"chance": 2, "flip": {}}]})"), IsInvalid("chance"));
  EXPECT_THAT(run("train.json"), IsInvalid("starts with \"train.json\""));
  EXPECT_THAT(client_.TransformMap({}), IsInvalid("recipes"));
  EXPECT_THAT(
      client_.TransformMap({{"{}"}, {{good, 0, TensorView{{Dtype::kUint8, {2, 2}}, data}}}}),
      Fails("SIZE_MISMATCH", "samples[0].mask: data has 12"));
}

}  // namespace
}  // namespace restride::client_test
