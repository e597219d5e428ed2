#include "base/utf8.h"

#include <bit>
#include <cstdint>

namespace restride::internal {
namespace {

// Of the character that `text` starts with, or 0 if it starts with none.
size_t CharacterBytes(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t count = std::countl_one(lead);
  if (count == 0) return 1;
  if (count == 1 || count > 4 || count > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> count);
  for (const char c : text.substr(1, count - 1)) {
    if ((c & 0xC0) != 0x80) return 0;
    code = (code << 6) | (c & 0x3F);
  }
  constexpr uint32_t kLeastCodes[] = {0x80, 0x800, 0x10000};  // of two, three and four bytes
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kLeastCodes[count - 2] && code <= 0x10FFFF && !is_surrogate ? count : 0;
}

}  // namespace

size_t Utf8PrefixBytes(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    const size_t count = CharacterBytes(text.substr(at));
    if (count == 0) break;
    at += count;
  }
  return at;
}

}  // namespace restride::internal
