// libFuzzer's entry point. FUZZ_TARGET names the target.
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe)
  static const restride::fuzz::Target target =
      restride::fuzz::FindTarget(name != nullptr ? name : "");
  if (target == nullptr) std::abort();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
