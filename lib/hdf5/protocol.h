// What restride and its helper program, restride-hdf5, say to each other over a socket.
//
// restride sends a Frame and a Question. The helper sends any number of frames that ask for bytes
// of the file, each answered with just those bytes, and then a frame and an Answer. Questions and
// answers are MessagePack. Both programs come from one build, so nothing here is a promise.
#ifndef RESTRIDE_HDF5_PROTOCOL_H_
#define RESTRIDE_HDF5_PROTOCOL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"

namespace restride::hdf5 {

struct Frame {
  static constexpr int64_t kMessage = -1;

  int64_t offset = kMessage;  // in the file, of the bytes that are asked for
  int64_t size = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Frame, offset, size)

inline constexpr int64_t kMaxAnswerBytes = 2 << 20;
// The helper ends itself if one step of its work takes more.
inline constexpr int kMaxStepSeconds = 2;
inline constexpr int64_t kMaxHelperBytes = 512 << 20;

// Some of the file.
struct Block {
  int64_t offset = 0;
  std::string bytes{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Block, offset, bytes)

struct Question {
  enum class Kind : uint8_t { kListFirst, kListAfter, kDescribe, kLocate };

  Kind kind = Kind::kListFirst;
  std::string name{};
  // To locate: how many chunks there are along each axis, and a run of them in C order.
  std::vector<int64_t> grid{};
  int64_t first_chunk = 0;
  int64_t chunk_count = 0;
  uint64_t file = 0;  // the same number means the same bytes
  int64_t file_size = 0;
  // Unless it may wait, a search of an index that needs more than these blocks ends and says so.
  // The helper is then free for others while the storage is read.
  std::vector<Block> blocks{};
  bool may_wait = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Question, kind, name, grid, first_chunk, chunk_count, file,
                                   file_size, blocks, may_wait)

struct Filter {
  int id = 0;
  std::string name{};
  std::vector<unsigned> values{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Filter, id, name, values)

// Two causes of Dataset::foreign.
inline constexpr const char* kNewerStructures = "structures newer than libhdf5 1.10";
inline constexpr const char* kDamagedDescription = "a damaged description";

struct Dataset {
  enum class Layout : uint8_t { kRepeated, kContiguous, kChunked };

  std::string name{};
  std::string path{};  // by which its chunks are located; NetCDF's name can differ
  std::vector<int64_t> shape{};
  // A NetCDF variable can end before its unlimited dimensions do, and then goes on with `padding`.
  std::vector<int64_t> written_shape{};
  std::string padding{};
  std::string foreign{};  // what it is, if it is no array of numbers in this file
  char kind = 0;          // NumPy's letter
  int64_t item_size = 0;
  bool big_endian = false;
  Layout layout = Layout::kRepeated;
  int64_t offset = 0;   // of contiguous data
  std::string bytes{};  // what is repeated, or what fills an unwritten chunk
  std::vector<int64_t> chunk_shape{};
  std::vector<Filter> filters{};  // in the order of writing
  nlohmann::json attributes = nlohmann::json::object();
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Dataset, name, path, shape, written_shape, padding, foreign,
                                   kind, item_size, big_endian, layout, offset, bytes, chunk_shape,
                                   filters, attributes)

struct Chunk {
  int64_t offset = -1;  // of one that was never written
  int64_t size = 0;
  uint32_t skipped_filters = 0;  // a bit for each
};
// Without names, since they come by the hundred thousand.
inline void to_json(nlohmann::json& json, const Chunk& chunk) {
  json = {chunk.offset, chunk.size, chunk.skipped_filters};
}
inline void from_json(const nlohmann::json& json, Chunk& chunk) {
  chunk = {json.at(0), json.at(1), json.at(2)};
}

struct Answer {
  std::string error{};              // after which the helper ends
  std::vector<Dataset> datasets{};  // a page of a list, or the one described if it is there
  int64_t dataset_count = 0;        // with a list: of the whole file
  std::vector<Chunk> chunks{};
  Frame needed{};  // if the chunks end early: what the search for the next one lacks
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, error, datasets, dataset_count, chunks, needed)

}  // namespace restride::hdf5

#endif  // RESTRIDE_HDF5_PROTOCOL_H_
