// Preloaded into a program, this hides the instruction sets in the mask HIDDEN_TARGETS.

#include <hwy/targets.h>

#include <cstdint>
#include <cstdlib>

extern "C" int64_t TargetsOfThisCpu() { return hwy::SupportedTargets(); }

namespace {

[[gnu::constructor]] void HideTargets() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has started
  if (const char* mask = std::getenv("HIDDEN_TARGETS")) {
    hwy::DisableTargets(std::strtoll(mask, nullptr, 10));
  }
}

}  // namespace
