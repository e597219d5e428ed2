#include "hdf5/driver.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "hdf5/handle.h"

namespace restride::hdf5 {
namespace {

// The headers of a file or dataset are many and small, and lie together.
constexpr size_t kReadAheadBytes = 4096;

struct Search {
  const Question& question;
  Chunk chunk{};  // a read of data is noted here, and not made
  Frame needed{};
};

struct DriverState {
  H5FD_t file{};
  bool may_open = false;
  haddr_t size = 0;
  haddr_t end_of_addresses = 0;
  Block latest{};
  Search* search = nullptr;
};

DriverState state;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

bool CopyFrom(const Block& block, int64_t offset, size_t size, void* out) {
  if (offset < block.offset || offset - block.offset + size > block.bytes.size()) return false;
  block.bytes.copy(static_cast<char*>(out), size, offset - block.offset);
  return true;
}

// False if that would make a search wait.
bool Fetch(int64_t offset, size_t size, void* out) {
  if (CopyFrom(state.latest, offset, size, out)) return true;
  if (state.search != nullptr && !state.search->question.may_wait) {
    for (const Block& block : state.search->question.blocks) {
      if (CopyFrom(block, offset, size, out)) return true;
    }
    state.search->needed = {offset, static_cast<int64_t>(size)};
    return false;
  }
  if (size >= kReadAheadBytes) {
    FetchBytes(offset, size, out);
    return true;
  }
  state.latest = {offset,
                  std::string(std::min<size_t>(kReadAheadBytes, state.size - offset), '\0')};
  FetchBytes(offset, state.latest.bytes.size(), state.latest.bytes.data());
  return CopyFrom(state.latest, offset, size, out);
}

herr_t Read(H5FD_t* /*file*/, H5FD_mem_t type, hid_t /*transfer*/, haddr_t offset, size_t size,
            void* out) {
  if (state.search != nullptr && type == H5FD_MEM_DRAW) {
    state.search->chunk.offset = static_cast<int64_t>(offset);
    state.search->chunk.size = static_cast<int64_t>(size);
    return 0;
  }
  // The library reads ahead, and expects zeros after the end.
  const size_t there = offset < state.size ? std::min<haddr_t>(size, state.size - offset) : 0;
  if (there > 0 && !Fetch(static_cast<int64_t>(offset), there, out)) return -1;
  std::memset(static_cast<char*>(out) + there, 0, size - there);
  return 0;
}

hid_t MakeAccessList() {
  H5FD_class_t driver{};
#ifdef H5FD_CLASS_VERSION  // from 1.14 on
  driver.version = H5FD_CLASS_VERSION;
  driver.value = H5_VFD_RESERVED;  // the first number that is left for private drivers
#endif
  driver.name = "restride";
  driver.maxaddr = INT64_MAX;
  driver.fc_degree = H5F_CLOSE_STRONG;
  driver.open = [](const char*, unsigned, hid_t, haddr_t) -> H5FD_t* {
    if (!state.may_open) return nullptr;
    state.file = {};
    state.end_of_addresses = 0;
    return &state.file;
  };
  driver.close = [](H5FD_t*) { return 0; };
  driver.get_eoa = [](const H5FD_t*, H5FD_mem_t) { return state.end_of_addresses; };
  driver.set_eoa = [](H5FD_t*, H5FD_mem_t, haddr_t end) {
    state.end_of_addresses = end;
    return 0;
  };
  driver.get_eof = [](const H5FD_t*, H5FD_mem_t) { return state.size; };
  driver.read = Read;
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; };
  const hid_t access = Check(H5Pcreate(H5P_FILE_ACCESS));
  Check(H5Pset_driver(access, Check(H5FDregister(&driver)), nullptr));
  Check(H5Pset_cache(access, 0, 0, 0, 0));
  return access;
}

}  // namespace

hid_t OpenFile(int64_t size) {
  static const hid_t kAccess = MakeAccessList();
  state.size = size;
  state.latest = {};
  state.may_open = true;
  const hid_t file = H5Fopen("file", H5F_ACC_RDONLY, kAccess);
  state.may_open = false;
  return file;
}

std::optional<Chunk> LocateChunk(hid_t dataset, const hsize_t* origin, const Question& question,
                                 Frame& needed) {
  Search search{question};
  Chunk& chunk = search.chunk;
  char unused = 0;
  state.search = &search;
  const herr_t result =
      H5Dread_chunk(dataset, H5P_DEFAULT, origin, &chunk.skipped_filters, &unused);
  state.search = nullptr;
  needed = search.needed;
  if (needed.size > 0) return std::nullopt;
  if (result >= 0 && chunk.offset >= 0) return chunk;
  // Only these words tell a chunk that was never written from an index that cannot be read.
  const std::string error = LibraryError();
  if (error != "chunk address isn't defined" && error != "storage is not initialized") Fail(error);
  return Chunk();
}

}  // namespace restride::hdf5

#if defined(H5_HAVE_ROS3_VFD) && H5_VERSION_GE(1, 14, 0)
// Stands in for the library's driver for S3, which is never chosen here and would need libcurl.
hid_t H5FD_ros3_init() { return H5I_INVALID_HID; }
#endif
