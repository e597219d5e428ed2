#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/fuzz/targets.h"
#include "tests/support/testing.h"

namespace restride::fuzz {
namespace {

// A seed is valid, so that fuzzing starts deep. An input that once failed is named crash-*.
TEST(FuzzReplayTest, SeedsAreAcceptedAndPastFindingsAreHarmless) {
  for (const char* name : {"request", "batch", "npy", "safetensors", "expression", "picture", "npz",
                           "nifti", "hdf5_chunk", "zarr", "zarr_shard", "tar"}) {
    int seeds = 0;
    for (const auto& file : std::filesystem::directory_iterator(std::string(SEEDS "/") + name)) {
      std::ostringstream content;
      content << std::ifstream(file.path()).rdbuf();
      const bool accepted = FindTarget(name)(content.str());
      if (file.path().filename().string().starts_with("crash-")) continue;
      EXPECT_TRUE(accepted) << file.path();
      ++seeds;
    }
    EXPECT_GT(seeds, 1) << name;
  }
}

}  // namespace
}  // namespace restride::fuzz
