#include "absl/strings/str_cat.h"
#include "formats/npy.h"
#include "formats/safetensors/header.h"
#include "tensor/dtype_traits.h"
#include "tests/support/testing.h"

namespace restride::internal {
namespace {

auto IsUnreadable(const char* words) { return Fails("FILE_UNREADABLE", words); }

absl::StatusOr<StoredTensor> Npy(const std::string& text, std::optional<Dtype> dtype = {}) {
  return ParseNpyHeader(std::string(kNpyMagic) + std::string{1, 0, 0, 0} + text, dtype);
}

std::string WithDescr(const std::string& descr) {
  return "{'descr': " + descr + ", 'fortran_order': False, 'shape': (2,), }\n";
}

absl::StatusOr<SafetensorsIndex> Safetensors(const std::string& json, int64_t data_bytes) {
  return ParseSafetensorsHeader(std::string(8, '\0') + json, 8 + std::ssize(json) + data_bytes);
}

std::string Member(const std::string& name, const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"I16","shape":)" + shape + R"(,"data_offsets":)" + offsets +
         "}";
}

TEST(NpyTest, ReadsWhatItWrites) {
  for (const Dtype dtype : AllDtypes()) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape(kMaxRank, 1), Shape{1 << 20, 1 << 20}}) {
      const auto header = MakeNpyHeader({dtype, shape});
      if (!IsNumpyDtype(dtype)) {
        EXPECT_THAT(header, IsInvalid(".safetensors"));
        continue;
      }
      EXPECT_EQ(*NpyHeaderSize(header->substr(0, 12)), header->size());
      EXPECT_EQ(ParseNpyHeader(*header, std::nullopt)->spec, (TensorSpec{dtype, shape}));
    }
  }
}

TEST(NpyTest, TakesOtherWritersSpellings) {
  const auto tensor = Npy(R"({"shape":(2L, 3L),u'fortran_order':True,'descr':">c8"})");
  ASSERT_THAT(tensor, IsOk());
  EXPECT_EQ(tensor->spec, (TensorSpec{Dtype::kComplex64, {2, 3}}));
  EXPECT_TRUE(tensor->fortran_order && tensor->big_endian);
}

TEST(NpyTest, NamelessDtypesNeedToBeNamed) {
  EXPECT_THAT(Npy(WithDescr("'<V2'")), IsUnreadable("bfloat16"));
  EXPECT_THAT(Npy(WithDescr("'<V2'"), Dtype::kFloat8E5m2), IsUnreadable("bfloat16"));
  EXPECT_EQ(Npy(WithDescr("'<V2'"), Dtype::kBfloat16)->spec.dtype, Dtype::kBfloat16);
  EXPECT_EQ(Npy(WithDescr("'<f1'"), Dtype::kFloat8E5m2)->spec.dtype, Dtype::kFloat8E5m2);
}

TEST(NpyTest, RefusesWhatIsNotNumericOrNotAHeader) {
  for (const char* descr : {"'|O'", "'<U5'", "'<M8[ns]'", "'<f16'", "''", "[('a', '<i4')]"}) {
    EXPECT_THAT(Npy(WithDescr(descr)), IsUnreadable("not numeric")) << descr;
  }
  const std::string good = WithDescr("'<f4'");
  for (size_t size = 0; size + 1 < good.size(); ++size) {
    EXPECT_THAT(Npy(good.substr(0, size)), IsUnreadable("malformed"));
  }
  for (const char* shape : {"(-1,)", "(2 3)", "((2,),)", "(99999999999999999999,)", "[2]"}) {
    EXPECT_THAT(Npy(std::string("{'descr':'<f4','fortran_order':False,'shape':") + shape + "}"),
                IsUnreadable("malformed"));
  }
  EXPECT_THAT(NpyHeaderSize(std::string(kNpyMagic) + std::string{2, 0, 1, 0, 1, 0}),
              IsUnreadable("limit"));
  EXPECT_THAT(NpyHeaderSize(std::string(kNpyMagic) + std::string{4, 0, 1, 0, 0, 0}),
              IsUnreadable("version is 4"));
}

TEST(SafetensorsTest, ReadsEmptyTensorsMetadataAndUnknownParts) {
  const auto index = Safetensors(
      R"({"__metadata__":{"shape":"x"},)" + Member("b", "[2]", "[0,4]") + "," +
          Member("a", "[0,3]", "[4,4]") +
          R"(,"c":{"note":[{"shape":[-1]}],"dtype":"F4","shape":[2],"data_offsets":[4,5]}}  )",
      5);
  ASSERT_THAT(index, IsOk());
  EXPECT_THAT(*index, testing::SizeIs(3));
  EXPECT_EQ(index->at("a").offset, index->at("b").offset + 4);
  EXPECT_EQ(index->at("a").shape, (Shape{0, 3}));
  EXPECT_EQ(index->at("c").dtype, std::nullopt);
}

TEST(SafetensorsTest, RefusesAHeaderThatLies) {
  const std::string first = Member("a", "[2]", "[0,4]");
  const std::string deep = std::string(20, '[') + std::string(20, ']');
  for (const auto& [members, words] : {std::pair{absl::StrCat(first, ",", first), "twice"},
                                       {first + "," + Member("b", "[2]", "[2,6]"), "overlap"},
                                       {Member("a", "[2]", "[4,8]"), "gap"},
                                       {Member("a", "[5]", "[0,10]"), "truncated"},
                                       {first, "too long"},
                                       {Member("a", "[3]", "[0,8]"), "int16[3], but has 8 bytes"},
                                       {Member("a", "[4294967296,4294967296]", "[0,0]"), "has 0"},
                                       {Member("a", "[4]", "[8,0]"), "in that order"},
                                       {Member("a", "[-4]", "[0,8]"), "bad value in shape"},
                                       {Member("a", "[[4]]", "[0,8]"), "bad value in shape"},
                                       {Member("a", "[4]", "[0,8.0]"), "bad value in data_offsets"},
                                       {Member(std::string(5000, 'a'), "[4]", "[0,8]"), "limit"},
                                       {R"("a":{"dtype":"I16"})", "lacks"},
                                       {R"("a":7)", "not an object"},
                                       {R"("__metadata__":)" + deep, "deeper"},
                                       {R"("a" 1)", "not valid JSON"}}) {
    EXPECT_THAT(Safetensors("{" + members + "}", 8), IsUnreadable(words));
  }
  EXPECT_THAT(SafetensorsHeaderSize(std::string(8, '\x7F')), IsUnreadable("limit"));
}

}  // namespace
}  // namespace restride::internal
