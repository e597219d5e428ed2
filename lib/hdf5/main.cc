// restride-hdf5: finds datasets and chunks for restride, which starts it. libhdf5 can crash or loop
// on a damaged file, so it runs here, with bounded time and memory, and unable to open anything.
#include <hdf5.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "hdf5/describe.h"
#include "hdf5/driver.h"
#include "hdf5/handle.h"
#include "hdf5/netcdf.h"

namespace restride::hdf5 {
namespace {

constexpr size_t kMaxLinks = 1 << 20;
constexpr size_t kPageSize = 256;
constexpr size_t kPageBytes = 1 << 20;

// What is open stays open for the next question, which is often about the same.
class OpenedFile {
 public:
  explicit OpenedFile(int64_t size) : file_(OpenFile(size)), links_(H5Pcreate(H5P_DATASET_ACCESS)) {
    const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                           void* met) -> herr_t {
      *static_cast<bool*>(met) = true;
      return -1;
    };
    Check(H5Pset_elink_cb(*links_, refuse, &met_external_link_));
  }

  Answer Respond(const Question& question) {
    if (question.kind == Question::Kind::kLocate) return Locate(question);
    if (question.kind != Question::Kind::kDescribe) return List(question);
    Answer answer;
    const Link link = Find(question.name);
    if (link.target != Target::kNoDataset) answer.datasets = {At(question.name, link)};
    return answer;
  }

 private:
  enum class Target : uint8_t { kDataset, kOutside, kNoDataset };

  struct Link {
    std::string path;
    Target target;
  };

  Target Resolve(const std::string& name) {
    met_external_link_ = false;
    H5O_info_t info;
    if (H5Oget_info_by_name2(*file_, name.c_str(), &info, H5O_INFO_BASIC, *links_) >= 0) {
      return info.type == H5O_TYPE_DATASET ? Target::kDataset : Target::kNoDataset;
    }
    if (met_external_link_) return Target::kOutside;
    const std::string error = LibraryError();
    const bool absent = error.ends_with("doesn't exist") || error == "component not found" ||
                        error == "too many links" || error == "message type not found" ||
                        error == "no name";
    if (!absent && !name.empty()) Fail(error);
    return Target::kNoDataset;
  }

  // As NetCDF would, for which a dimension is no array, and may share its name with one.
  Link Find(const std::string& name) {
    const Target target = Resolve(name);
    if (target == Target::kOutside ||
        (target == Target::kDataset && !IsBareDimension(*file_, name, *links_))) {
      return {name, target};
    }
    const std::string path = NonCoordinatePath(name);
    return {path, Resolve(path)};
  }

  hid_t OpenDataset(const std::string& name) {
    if (!dataset_ || name != dataset_name_) {
      dataset_.reset();
      dataset_.emplace(H5Dopen2(*file_, name.c_str(), *links_));
      dataset_name_ = name;
    }
    return **dataset_;
  }

  // Why the library cannot describe a dataset, or nothing. A failure later on would end a listing.
  std::string Obstacle(const std::string& name) {
    if (dataset_ && name == dataset_name_) return "";
    const auto pass = [](hid_t, const char*, const H5A_info_t*, void*) -> herr_t { return 0; };
    const hid_t dataset = H5Dopen2(*file_, name.c_str(), *links_);
    const bool readable = dataset >= 0 && H5Aiterate2(dataset, H5_INDEX_NAME, H5_ITER_INC, nullptr,
                                                      pass, nullptr) >= 0;
    const std::string error = readable ? "" : LibraryError();
    if (dataset >= 0) H5Idec_ref(dataset);
    if (readable) return "";
    return error.find("version") != std::string::npos ? kNewerStructures : kDamagedDescription;
  }

  Dataset At(const std::string& name, const Link& link) {
    const auto& [path, target] = link;
    Dataset dataset{.foreign = target == Target::kOutside ? "an external link" : Obstacle(path)};
    if (dataset.foreign.empty()) {
      dataset = Describe(OpenDataset(path));
      if (IsGrowingVariable(OpenDataset(path))) Extend(path, dataset);
    }
    dataset.name = name;
    dataset.path = path;
    return dataset;
  }

  void Extend(const std::string& path, Dataset& variable) {
    if (!dimensions_) MeasureDimensions();
    dimensions_->Extend(OpenDataset(path), variable);
    if (met_obstacle_ && variable.foreign.empty()) {
      variable.foreign = "an unlimited dimension whose length may depend on an unreadable variable";
    }
  }

  void MeasureDimensions() {
    dimensions_.emplace();
    for (const std::string& path : Paths()) {
      BeginStep();
      if (Resolve(path) != Target::kDataset) continue;
      if (Obstacle(path).empty()) {
        dimensions_->Add(OpenDataset(path));
      } else {
        met_obstacle_ = true;
      }
    }
  }

  // Of all links. A group that several lead to is entered once.
  std::vector<std::string> Paths() {
    const auto add = [](hid_t, const char* path, const H5L_info_t*, void* to) -> herr_t {
      auto& paths = *static_cast<std::vector<std::string>*>(to);
      if (paths.size() == kMaxLinks) Fail("it has more links than the 1048576 that can be listed");
      paths.emplace_back(path);
      if (paths.size() % kPageSize == 0) BeginStep();
      return 0;
    };
    std::vector<std::string> paths;
    Check(H5Lvisit(*file_, H5_INDEX_NAME, H5_ITER_NATIVE, add, &paths));
    return paths;
  }

  // Sorted.
  const std::vector<std::string>& Names() {
    if (names_) return *names_;
    names_ = Paths();
    for (std::string& path : *names_) {
      const std::string name = VariableName(path);
      if (name == path) continue;
      BeginStep();
      if (Find(name).path == path) path = name;
    }
    std::ranges::sort(*names_);
    names_->erase(std::ranges::unique(*names_).begin(), names_->end());
    std::erase_if(*names_, [this](const std::string& name) {
      BeginStep();
      return Find(name).target == Target::kNoDataset;
    });
    return *names_;
  }

  Answer List(const Question& question) {
    const std::vector<std::string>& names = Names();
    Answer answer{.dataset_count = std::ssize(names)};
    auto at = question.kind == Question::Kind::kListFirst
                  ? names.begin()
                  : std::ranges::upper_bound(names, question.name);
    for (size_t bytes = 0;
         at != names.end() && answer.datasets.size() < kPageSize && bytes < kPageBytes; ++at) {
      BeginStep();
      Dataset& dataset = answer.datasets.emplace_back(At(*at, Find(*at)));
      dataset.bytes.clear();
      bytes += nlohmann::json::to_msgpack(dataset).size();
    }
    return answer;
  }

  Answer Locate(const Question& question) {
    const hid_t dataset = OpenDataset(question.name);
    const Dataset summary = Summarise(dataset);
    unsigned options = 0;
    Check(H5Pget_chunk_opts(*Handle(H5Dget_create_plist(dataset)), &options));
    const size_t rank = summary.chunk_shape.size();
    Answer answer;
    for (int64_t i = 0; rank > 0 && i < question.chunk_count; ++i) {
      std::array<hsize_t, H5S_MAX_RANK + 1> origin{};
      int64_t rest = question.first_chunk + i;
      for (size_t axis = rank; axis-- > 0; rest /= question.grid[axis]) {
        origin.at(axis) = rest % question.grid.at(axis) * summary.chunk_shape[axis];
      }
      const std::optional<Chunk> found =
          LocateChunk(dataset, origin.data(), question, answer.needed);
      if (!found) break;
      Chunk& chunk = answer.chunks.emplace_back(*found);
      if ((options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) == 0) continue;
      for (size_t axis = 0; axis < rank; ++axis) {
        const int64_t end = static_cast<int64_t>(origin[axis]) + summary.chunk_shape[axis];
        if (end > summary.shape.at(axis)) chunk.skipped_filters = UINT32_MAX;
      }
    }
    return answer;
  }

  Handle file_;
  Handle links_;
  bool met_external_link_ = false;
  std::optional<std::vector<std::string>> names_;
  std::optional<UnlimitedDimensions> dimensions_;
  bool met_obstacle_ = false;  // while those were measured
  std::string dataset_name_;
  std::optional<Handle> dataset_;
};

void Confine() {
  const rlimit nothing{0, 0};
  rlimit memory{};
  getrlimit(RLIMIT_AS, &memory);
  memory.rlim_cur = memory.rlim_max = std::min<rlim_t>(memory.rlim_max, kMaxHelperBytes);
  // A crash is expected here, and must leave no core file.
  if (setrlimit(RLIMIT_NOFILE, &nothing) != 0 || setrlimit(RLIMIT_AS, &memory) != 0 ||
      prctl(PR_SET_DUMPABLE, 0) != 0) {
    std::abort();
  }
  Check(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  Check(H5PLset_loading_state(0));
}

[[noreturn]] void Serve() {
  Confine();
  std::optional<OpenedFile> file;
  for (uint64_t number = 0;;) {
    const Question question = ReceiveQuestion();
    BeginStep();
    if (!file || number != question.file) file.emplace(question.file_size);
    number = question.file;
    SendAnswer(file->Respond(question));
  }
}

}  // namespace
}  // namespace restride::hdf5

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): as good as any other crash
  if (argc == 2 && std::string(argv[1]) == "--serve") restride::hdf5::Serve();
  std::fputs("restride-hdf5 is started by restride and restride-server, to read HDF5 files.\n",
             stderr);
  return 2;
}
