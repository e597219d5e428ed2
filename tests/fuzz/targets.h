#ifndef RESTRIDE_TESTS_FUZZ_TARGETS_H_
#define RESTRIDE_TESTS_FUZZ_TARGETS_H_

#include <string_view>

namespace restride::fuzz {

// Takes any bytes, aborts on a finding, and returns whether the product accepted them.
using Target = bool (*)(std::string_view input);

bool Picture(std::string_view input);
bool Volume(std::string_view input);
bool Tar(std::string_view input);
bool Zarr(std::string_view input);
bool Hdf5Chunk(std::string_view input);

// Takes the name of a folder in seeds/. Null for any other.
Target FindTarget(std::string_view name);

}  // namespace restride::fuzz

#endif  // RESTRIDE_TESTS_FUZZ_TARGETS_H_
