#include "codecs/png_metadata.h"

#include <zlib.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/errors.h"
#include "codecs/orientation.h"

namespace restride::internal {
namespace {

constexpr std::string_view kExifKeyword("exif\0", 5);
constexpr std::string_view kRawProfileKeyword("Raw profile type exif\0", 22);
constexpr std::string_view kXmpKeyword("XML:com.adobe.xmp\0", 18);

// What follows the first `count` fields; empty if there are fewer.
std::string_view AfterFields(std::string_view text, int count, char terminator) {
  for (; count > 0; --count) {
    const size_t end = text.find(terminator);
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return text;
}

// Up to kMaxMetadataBytes; empty if the stream is damaged.
absl::StatusOr<std::string> InflateText(std::string_view compressed) {
  std::string text(kMaxMetadataBytes, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(compressed.data()));
  stream.avail_in = compressed.size();
  stream.next_out = reinterpret_cast<Bytef*>(text.data());
  stream.avail_out = text.size();
  int code = inflateInit(&stream);
  if (code == Z_OK) code = inflate(&stream, Z_SYNC_FLUSH);
  inflateEnd(&stream);
  if (code == Z_MEM_ERROR) {
    return Error(Reason::kOutOfMemory, "there is no memory to read the PNG's text");
  }
  text.resize(code == Z_OK || code == Z_STREAM_END ? stream.total_out : 0);
  return text;
}

// Of a text chunk, what follows its keyword.
absl::StatusOr<std::string> ContentOf(PictureInput& input, const std::optional<PngChunk>& chunk) {
  if (!chunk) return "";
  ASSIGN_OR_RETURN(std::string_view body,
                   input.At(chunk->offset, std::min(chunk->length, kMaxMetadataBytes)));
  if (chunk->type == "eXIf") return std::string(body);
  body = AfterFields(body, 1, '\0');
  if (chunk->type == "tEXt") return std::string(body);
  if (body.size() < 2) return "";
  if (chunk->type == "zTXt") return InflateText(body.substr(1));
  // A flag and a method of compression, a language, and the keyword in that language.
  const std::string_view text = AfterFields(body.substr(2), 2, '\0');
  if (body[0] != 0) return InflateText(text);
  return std::string(text);
}

// The digits follow an empty line, a name and a length.
std::string DecodeRawProfile(std::string_view text) {
  std::string digits;
  for (const char letter : AfterFields(text, 3, '\n')) {
    if (absl::ascii_isspace(letter)) continue;
    if (!absl::ascii_isxdigit(letter)) break;
    digits += letter;
  }
  digits.resize(digits.size() / 2 * 2);
  return absl::HexStringToBytes(digits);
}

}  // namespace

bool PngMetadata::MayStartIn(std::string_view bytes) {
  const auto has = [bytes](std::string_view text) { return bytes.find(text) != bytes.npos; };
  return has("eXIf") || has(kExifKeyword) ||
         has(kXmpKeyword);  // a raw profile's ends in the second
}

absl::Status PngMetadata::Note(PictureInput& input, const PngChunk& chunk) {
  if (chunk.type == "eXIf") exif_ = chunk;
  if (chunk.type != "tEXt" && chunk.type != "zTXt" && chunk.type != "iTXt") return absl::OkStatus();
  ASSIGN_OR_RETURN(
      const std::string_view start,
      input.At(chunk.offset, std::min<int64_t>(chunk.length, kRawProfileKeyword.size())));
  if (start.starts_with(kExifKeyword) && chunk.type == "tEXt") exif_ = chunk;
  if (start.starts_with(kRawProfileKeyword)) raw_profile_ = chunk;
  if (start.starts_with(kXmpKeyword)) xmp_ = chunk;
  return absl::OkStatus();
}

absl::StatusOr<int> PngMetadata::Orientation(PictureInput& input) const {
  ASSIGN_OR_RETURN(std::string exif, ContentOf(input, exif_ ? exif_ : raw_profile_));
  if (!exif_) exif = DecodeRawProfile(exif);
  ASSIGN_OR_RETURN(const std::string xmp, ContentOf(input, xmp_));
  return FindOrientation(exif, xmp);
}

}  // namespace restride::internal
