#include "formats/store_guess.h"

#include <memory>

#include "absl/time/clock.h"
#include "formats/table.h"
#include "formats/zarr/zarr.h"

namespace restride::internal {
namespace {

struct KnownStore final : Cacheable {
  explicit KnownStore(const FileFormat& of) : format(of) {}

  int64_t memory_bytes() const override { return HeaderCache::kMinItemBytes; }

  const FileFormat& format;
};

// No file or folder has it. It is not pinned, so the cache forgets it after a while. One path is
// not the same in two teams' folders, which the identity of the top tells apart.
FileState StateOfGuess(const Storage& storage, const std::string& path) {
  const uint64_t top = storage.Stat("").value_or(FileState()).identity.first;
  return {.kind = FileState::Kind::kSpecial, .identity = {~top, Digest(path)}, .version = path};
}

}  // namespace

const FileFormat* GuessStore(const Storage& storage, HeaderCache* cache, const std::string& path) {
  if (StandsForFolder(path)) return nullptr;
  if (const auto known = cache != nullptr ? cache->Find(StateOfGuess(storage, path)) : nullptr) {
    return &static_cast<const KnownStore&>(*known).format;
  }
  const bool is_zarr = path.ends_with(".zarr") || path.find(".zarr/") != std::string::npos;
  return is_zarr ? &kZarr3Format : nullptr;
}

void RememberStore(const Storage& storage, HeaderCache* cache, const std::string& path,
                   const FileFormat& format) {
  if (cache == nullptr) return;
  cache->Offer(StateOfGuess(storage, path), absl::Now(), std::make_shared<KnownStore>(format));
}

std::vector<std::string> FilesOfStore(const std::string& path, const FileFormat& format,
                                      const std::optional<std::string>& tensor) {
  std::vector<std::string> paths;
  const auto add = [&](const std::string& folder, const FileFormat& file) {
    paths.push_back(JoinPath(folder, file.name_in_folder));
  };
  add(path, format);
  if (&format == &kZarr2ArrayFormat) add(path, kZarr2AttributesFormat);
  if (!tensor || !IsPlainPath(*tensor)) return paths;
  const std::string array = JoinPath(path, *tensor);
  if (&format == &kZarr3Format || &format == &kZarr2GroupFormat) add(array, kZarr3Format);
  if (&format == &kZarr2GroupFormat) {
    add(array, kZarr2ArrayFormat);
    add(array, kZarr2AttributesFormat);
  }
  return paths;
}

}  // namespace restride::internal
