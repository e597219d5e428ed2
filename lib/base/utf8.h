#ifndef RESTRIDE_BASE_UTF8_H_
#define RESTRIDE_BASE_UTF8_H_

#include <cstddef>
#include <string_view>

namespace restride::internal {

// How many bytes at the start of `text` are well-formed UTF-8.
size_t Utf8PrefixBytes(std::string_view text);

}  // namespace restride::internal

#endif  // RESTRIDE_BASE_UTF8_H_
