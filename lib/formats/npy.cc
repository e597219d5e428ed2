#include "formats/npy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "formats/in_place.h"
#include "tensor/dtype_traits.h"
#include "tensor/extents.h"

namespace restride::internal {
namespace {

constexpr std::string_view kKindLetters = "biufc";  // in the order of Kind
constexpr size_t kVersionAt = kNpyMagic.size();

// Magic, version and length.
size_t PreambleSize(std::string_view start) { return start[kVersionAt] == 1 ? 10 : 12; }

// Reads the one kind of Python literal that a header holds: a dict of strings, bools and tuples.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text.data(), text.size()) {}

  bool Take(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  bool AtEnd() { return Take("") && rest_.empty(); }

  std::optional<std::string> TakeString() {
    Take("u");  // Python 2
    for (const char* quote : {"'", "\""}) {
      if (!Take(quote)) continue;
      const size_t end = rest_.find(quote);
      if (end == absl::string_view::npos) break;
      std::string text(rest_.substr(0, end));
      rest_.remove_prefix(end + 1);
      return text;
    }
    return std::nullopt;
  }

  std::optional<bool> TakeBool() {
    if (Take("True")) return true;
    return Take("False") ? std::optional(false) : std::nullopt;
  }

  std::optional<Shape> TakeTuple() {
    if (!Take("(")) return std::nullopt;
    Shape shape;
    for (bool more = true; !Take(")"); more = Take(",")) {
      const size_t digits = std::ranges::find_if_not(rest_, absl::ascii_isdigit) - rest_.begin();
      if (!more || !absl::SimpleAtoi(rest_.substr(0, digits), &shape.emplace_back())) {
        return std::nullopt;
      }
      rest_.remove_prefix(digits);
      Take("L");  // Python 2
    }
    return shape;
  }

  absl::Status Malformed() const {
    return Error(Reason::kFileUnreadable, "the .npy header is malformed or incomplete at %s",
                 Quoted(std::string(absl::StripAsciiWhitespace(rest_))));
  }

 private:
  absl::string_view rest_;
};

absl::Status NotNumeric(std::string_view what) {
  return Error(Reason::kFileUnreadable,
               "the .npy file holds %s, which is not numeric or not supported; bools, integers, "
               "floats and complex numbers of up to 64 bits a part are, so convert it with astype",
               what);
}

// NumPy writes a kind and a size, but loads whatever np.dtype takes. C's types have the sizes that
// they have on 64-bit Linux.
std::string KindAndSize(const std::string& code) {
  static constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
      {"b1", " ? bool_ "},
      {"i1", " b byte "},
      {"i2", " h short "},
      {"i4", " i intc "},
      {"i8", " l q n p int int_ intp long longlong "},
      {"u1", " B ubyte "},
      {"u2", " H ushort "},
      {"u4", " I uintc "},
      {"u8", " L Q N P uint uintp ulong ulonglong "},
      {"f2", " e half "},
      {"f4", " f single "},
      {"f8", " d float double "},
      {"c8", " F csingle "},
      {"c16", " D complex cdouble "}};
  if (code.find(' ') != std::string::npos) return code;
  const std::string word = " " + code + " ";
  for (const auto& [meaning, aliases] : kAliases) {
    if (aliases.find(word) != std::string_view::npos) return std::string(meaning);
  }
  return code;
}

struct NpyFields {
  std::string descr;
  bool fortran_order;
  Shape shape;
};

absl::StatusOr<NpyFields> ScanNpyHeader(std::string_view header) {
  Scanner scanner(header.substr(PreambleSize(header)));
  std::optional<std::string> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  if (!scanner.Take("{")) return scanner.Malformed();
  for (bool more = true; !scanner.Take("}"); more = scanner.Take(",")) {
    const std::optional<std::string> key = scanner.TakeString();
    if (!more || !scanner.Take(":")) return scanner.Malformed();
    bool parsed = false;
    if (key == "descr") {
      if (scanner.Take("[") || scanner.Take("(")) return NotNumeric("a structured dtype");
      parsed = (descr = scanner.TakeString()).has_value();
    } else if (key == "fortran_order") {
      parsed = (fortran_order = scanner.TakeBool()).has_value();
    } else if (key == "shape") {
      parsed = (shape = scanner.TakeTuple()).has_value();
    }
    if (!parsed) return scanner.Malformed();
  }
  if (!descr || !fortran_order || !shape || !scanner.AtEnd()) return scanner.Malformed();
  return NpyFields{*std::move(descr), *fortran_order, *std::move(shape)};
}

class NpyHeader final : public Header {
 public:
  explicit NpyHeader(std::string text) : text_(std::move(text)), digest_(Digest(text_)) {}

  int64_t memory_bytes() const override { return std::ssize(text_); }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    RETURN_IF_ERROR(CheckUnnamed(choice));
    ASSIGN_OR_RETURN(StoredTensor tensor, ParseNpyHeader(text_, choice.dtype));
    return OpenInPlace(store.file, std::move(tensor), digest_);
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    const bool named = ParseNpyHeader(text_, std::nullopt).ok();
    // A nameless dtype still has a size, which one of these stands in for.
    const bool wide = ParseNpyHeader(text_, Dtype::kBfloat16).ok();
    ASSIGN_OR_RETURN(const OpenTensor opened,
                     Open(store, {.dtype = wide ? Dtype::kBfloat16 : Dtype::kFloat8E5m2}));
    TensorSummary summary = Summarise("", opened);
    if (!named) summary.dtype.reset();
    if (!after) visit(summary);
    return absl::OkStatus();
  }

 private:
  std::string text_;
  uint64_t digest_;
};

bool IsNpy(std::string_view start) { return start.starts_with(kNpyMagic); }

absl::StatusOr<std::unique_ptr<Header>> ReadNpy(const HeaderInput& input) {
  ASSIGN_OR_RETURN(const int64_t size, NpyHeaderSize(input.start));
  ASSIGN_OR_RETURN(std::string text, input.Read(size));
  return std::make_unique<NpyHeader>(std::move(text));
}

}  // namespace

const FileFormat kNpyFormat = {.name = "a .npy file", .recognise = IsNpy, .read = ReadNpy};

absl::StatusOr<Dtype> ParseNumpyDescr(const std::string& descr, std::optional<Dtype> given) {
  const std::string code =
      KindAndSize(descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size())));
  if (code == "V2" || code == "V1" || code == "f1") {
    if (given && !IsNumpyDtype(*given) && ItemSize(*given) == code[1] - '0') return *given;
    return Error(Reason::kFileUnreadable,
                 "the .npy file has the nameless dtype %s; if it holds %s, give that as the dtype",
                 Quoted(descr), code == "V2" ? "bfloat16" : "float8_e4m3fn or float8_e5m2");
  }
  for (const Dtype named : AllDtypes()) {
    if (code == DtypeName(named)) return named;
  }
  std::optional<Dtype> dtype;
  if (int size = 0; code.size() > 1 && kKindLetters.find(code[0]) != std::string_view::npos &&
                    absl::SimpleAtoi(code.substr(1), &size)) {
    dtype = NumpyDtype(static_cast<Kind>(kKindLetters.find(code[0])), size);
  }
  if (!dtype) return NotNumeric("dtype " + Quoted(descr));
  return *dtype;
}

absl::StatusOr<int64_t> NpyHeaderSize(std::string_view start) {
  if (start.size() <= kVersionAt || start.size() < PreambleSize(start)) {
    return Error(Reason::kFileUnreadable, "the .npy file is truncated inside its header");
  }
  if (const int version = static_cast<uint8_t>(start[kVersionAt]); version < 1 || version > 3) {
    return Error(Reason::kFileUnreadable, "the .npy version is %d; 1 to 3 are supported", version);
  }
  uint32_t length = 0;
  std::memcpy(&length, &start[kVersionAt + 2], PreambleSize(start) - kVersionAt - 2);
  if (length > kMaxNpyHeaderBytes) {
    return Error(Reason::kFileUnreadable, "the .npy header has %d bytes; the limit is %d", length,
                 kMaxNpyHeaderBytes);
  }
  return static_cast<int64_t>(PreambleSize(start) + length);
}

absl::StatusOr<StoredTensor> ParseNpyHeader(std::string_view header, std::optional<Dtype> dtype) {
  ASSIGN_OR_RETURN(NpyFields fields, ScanNpyHeader(header));
  ASSIGN_OR_RETURN(const Dtype found, ParseNumpyDescr(fields.descr, dtype));
  return StoredTensor{.spec = {found, std::move(fields.shape)},
                      .fortran_order = fields.fortran_order,
                      .big_endian = fields.descr.starts_with('>'),
                      .offset = std::ssize(header)};
}

TensorSummary SummariseForeignNpy(std::string_view header) {
  const absl::StatusOr<NpyFields> fields = ScanNpyHeader(header);
  if (!fields.ok()) return {.foreign_dtype = "a structured or malformed dtype"};
  return {.foreign_dtype = "dtype " + Quoted(fields->descr), .shape = fields->shape};
}

absl::StatusOr<std::string> MakeNpyHeader(const TensorSpec& spec) {
  if (!IsNumpyDtype(spec.dtype)) {
    return Invalid(".npy has no name for %s; write a .safetensors file", DtypeName(spec.dtype));
  }
  std::string text = absl::StrFormat(
      "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%s%s), }",
      ItemSize(spec.dtype) == 1 ? '|' : '<', kKindLetters[static_cast<int>(KindOf(spec.dtype))],
      ItemSize(spec.dtype), absl::StrJoin(spec.shape, ", "), spec.shape.size() == 1 ? "," : "");
  constexpr int64_t kPreamble = 10;
  const int64_t length = RoundUp(kPreamble + std::ssize(text) + 1, 64) - kPreamble;
  text.resize(length, ' ');
  text.back() = '\n';
  return std::string(kNpyMagic) +
         std::string{1, 0, static_cast<char>(length), static_cast<char>(length >> 8)} + text;
}

}  // namespace restride::internal
