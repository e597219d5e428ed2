#include "codecs/zip_directory.h"

#include <isa-l/crc.h>
#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/mutex.h"

namespace restride::internal {
namespace {

// libzip reads a directory an entry at a time.
constexpr int64_t kDirectoryReadBytes = 256 << 10;

std::string ForeignMethod(const zip_stat_t& stat) {
  if (stat.encryption_method != ZIP_EM_NONE) return "encryption";
  if (stat.comp_method == ZIP_CM_STORE || stat.comp_method == ZIP_CM_DEFLATE) return "";
  if (stat.comp_method == ZIP_CM_BZIP2) return "bzip2 compression";
  if (stat.comp_method == ZIP_CM_LZMA) return "LZMA compression";
  return absl::StrFormat("compression method %d", stat.comp_method);
}

class LibzipDirectory final : public ZipDirectory {
 public:
  explicit LibzipDirectory(int64_t size) : size_(size) { zip_error_init(&error_); }
  LibzipDirectory(const LibzipDirectory&) = delete;
  LibzipDirectory& operator=(const LibzipDirectory&) = delete;
  ~LibzipDirectory() override {
    if (archive_ != nullptr) zip_discard(archive_);
    zip_error_fini(&error_);
  }

  absl::Status Open(Source source) {
    std::vector<std::byte> block;
    int64_t block_at = 0;
    const auto buffered = [&](int64_t offset, absl::Span<std::byte> out) {
      if (offset < block_at || offset + std::ssize(out) > block_at + std::ssize(block)) {
        block_at = offset;
        block.resize(std::clamp(kDirectoryReadBytes, std::ssize(out), size_ - offset));
        RETURN_IF_ERROR(source(offset, absl::MakeSpan(block)));
      }
      std::copy_n(block.begin() + (offset - block_at), out.size(), out.begin());
      return absl::OkStatus();
    };
    const Source through_block = buffered;
    source_ = &through_block;
    zip_source_t* const bytes = zip_source_function_create(Respond, this, &error_);
    if (bytes != nullptr) archive_ = zip_open_from_source(bytes, ZIP_RDONLY, &error_);
    source_ = nullptr;
    if (archive_ == nullptr) zip_source_free(bytes);
    return archive_ == nullptr || !failure_.ok() ? Failure(&error_) : absl::OkStatus();
  }

  std::vector<std::string> Names() const override {
    const Lock lock(mutex_);
    std::vector<std::string> names(zip_get_num_entries(archive_, 0));
    for (size_t i = 0; i < names.size(); ++i) {
      if (const char* const name = zip_get_name(archive_, i, 0)) names[i] = name;
    }
    return names;
  }

  // Calls share a directory, so none may wait for storage under its lock, or let libzip see a read
  // fail. It is given zeros for what has not been read yet, and is then asked again.
  absl::StatusOr<Member> Find(Source source, size_t index) const override {
    constexpr int64_t kUsualHeaderBytes = 256;
    std::vector<std::pair<int64_t, std::vector<std::byte>>> known;
    while (true) {
      std::optional<ByteRange> lacking;
      const auto from_known = [&](int64_t offset, absl::Span<std::byte> out) {
        for (const auto& [at, bytes] : known) {
          if (offset < at || offset + out.size() > at + bytes.size()) continue;
          std::copy_n(bytes.begin() + (offset - at), out.size(), out.begin());
          return absl::OkStatus();
        }
        if (!lacking) lacking = {offset, offset + std::max(std::ssize(out), kUsualHeaderBytes)};
        std::ranges::fill(out, std::byte{0});
        return absl::OkStatus();
      };
      absl::StatusOr<Member> member = FindAtOnce(from_known, index);
      if (!lacking) return member;
      auto& [at, bytes] = known.emplace_back(lacking->begin, Overlap(*lacking, {0, size_}).size());
      RETURN_IF_ERROR(source(at, absl::MakeSpan(bytes)));
    }
  }

 private:
  absl::StatusOr<Member> FindAtOnce(Source source, size_t index) const {
    const Lock lock(mutex_);
    zip_stat_t stat;
    if (zip_stat_index(archive_, index, 0, &stat) != 0) return Failure(zip_get_error(archive_));
    Member member{.encoded = {}, .foreign = ForeignMethod(stat)};
    if (!member.foreign.empty()) return member;
    // libzip tells where a member's bytes are only by reading one.
    source_ = &source;
    zip_file_t* const file = zip_fopen_index(archive_, index, ZIP_FL_COMPRESSED);
    char first = 0;
    const bool found = file != nullptr && zip_fread(file, &first, 1) == 1;
    const int64_t offset = position_ - 1;
    if (file != nullptr) zip_fclose(file);
    source_ = nullptr;
    if (file == nullptr || !failure_.ok()) return Failure(zip_get_error(archive_));
    if (!found || std::cmp_greater(stat.comp_size, size_ - offset) || stat.size > INT64_MAX) {
      return Error(Reason::kFileUnreadable, "the member is empty, truncated or damaged");
    }
    return Member{.encoded = {offset, offset + static_cast<int64_t>(stat.comp_size)},
                  .deflated = stat.comp_method == ZIP_CM_DEFLATE,
                  .size = static_cast<int64_t>(stat.size),
                  .crc32 = stat.crc};
  }

  absl::Status Failure(zip_error_t* error) const {
    if (!failure_.ok()) return std::exchange(failure_, absl::OkStatus());
    return Error(Reason::kFileUnreadable, "the zip archive (.npz) is truncated or damaged: %s",
                 zip_error_strerror(error));
  }

  static zip_int64_t Respond(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& directory = *static_cast<LibzipDirectory*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT: {
        auto* const stat = static_cast<zip_stat_t*>(data);
        stat->size = directory.size_;
        stat->valid |= ZIP_STAT_SIZE;
        return sizeof *stat;
      }
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t position = zip_source_seek_compute_offset(
            directory.position_, directory.size_, data, size, &directory.error_);
        if (position >= 0) directory.position_ = position;
        return position >= 0 ? 0 : -1;
      }
      case ZIP_SOURCE_TELL:
        return directory.position_;
      case ZIP_SOURCE_READ:
        return directory.ReadNext({static_cast<std::byte*>(data), size});
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&directory.error_, data, size);
      default:
        return 0;
    }
  }

  zip_int64_t ReadNext(absl::Span<std::byte> out) {
    out = out.subspan(0, size_ - position_);
    if (!out.empty() && failure_.ok()) failure_ = (*source_)(position_, out);
    if (!failure_.ok()) {
      zip_error_set(&error_, ZIP_ER_READ, EIO);
      return -1;
    }
    position_ += std::ssize(out);
    return std::ssize(out);
  }

  const int64_t size_;
  mutable Mutex mutex_;  // which guards the rest; libzip's callbacks run under it
  zip_t* archive_ = nullptr;
  zip_error_t error_{};
  int64_t position_ = 0;
  mutable const Source* source_ = nullptr;
  mutable absl::Status failure_;  // of the source
};

}  // namespace

absl::StatusOr<std::unique_ptr<const ZipDirectory>> ZipDirectory::Read(Source source,
                                                                       int64_t size) {
  auto directory = std::make_unique<LibzipDirectory>(size);
  RETURN_IF_ERROR(directory->Open(source));
  return std::unique_ptr<const ZipDirectory>(std::move(directory));
}

uint32_t ZipCrc32(absl::Span<const std::byte> bytes) {
  return crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

uint32_t JoinZipCrc32(uint32_t first, uint32_t second, int64_t second_size) {
  return crc32_combine(first, second, second_size);
}

}  // namespace restride::internal
