#include "formats/safetensors/shard_index.h"

#include <map>
#include <utility>

#include "base/errors.h"
#include "formats/file_set.h"
#include "formats/safetensors/header.h"
#include "formats/safetensors/safetensors.h"
#include "formats/table.h"
#include "nlohmann/json.hpp"

namespace restride::internal {
namespace {

constexpr int64_t kMaxIndexBytes = 64 << 20;

// From the name of each tensor to that of its shard.
using WeightMap = std::map<std::string, std::string>;

// Picks out the weight_map as the text goes by, and builds no tree of the rest.
class WeightMapReader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  absl::StatusOr<WeightMap> Read(const std::string& text) && {
    const bool parsed = nlohmann::json::sax_parse(text, static_cast<json_sax*>(this));
    if (!found_) return Unrecognised(text);
    if (parsed) return std::move(map_);
    return Error(Reason::kFileUnreadable, "the index of shards is malformed: %s", problem_);
  }

 private:
  // The depth at which each thing is found.
  static constexpr int kAmongFields = 1;
  static constexpr int kAmongTensors = 2;

  bool Fail(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }

  bool Other() { return !in_map_ || Fail("weight_map must map names of tensors to files"); }

  bool Descend() {
    return ++depth_ <= kMaxSafetensorsNesting ||
           Fail(absl::StrFormat("it nests deeper than the limit of %d", kMaxSafetensorsNesting));
  }

  bool Ascend() {
    --depth_;
    return true;
  }

  bool null() override { return Other(); }
  bool boolean(bool /*value*/) override { return Other(); }
  bool number_integer(int64_t /*value*/) override { return Other(); }
  bool number_unsigned(uint64_t /*value*/) override { return Other(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return Other(); }
  bool binary(binary_t& /*value*/) override { return Other(); }
  bool start_array(size_t /*size*/) override { return Other() && Descend(); }
  bool end_array() override { return Ascend(); }
  bool start_object(size_t /*size*/) override {
    return (depth_ <= kAmongFields || Other()) && Descend();
  }
  bool end_object() override { return Ascend(); }

  bool key(std::string& value) override {
    if (depth_ == kAmongFields) in_map_ = value == "weight_map";
    found_ = found_ || in_map_;
    name_ = std::move(value);
    return true;
  }

  bool string(std::string& value) override {
    if (!in_map_ || depth_ != kAmongTensors) return Other();
    return map_.emplace(name_, value).second || Fail("tensor " + Quoted(name_) + " appears twice");
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return Fail(absl::StrFormat("it is not valid JSON at byte %d", position));
  }

  WeightMap map_;
  std::string problem_;
  std::string name_;
  int depth_ = 0;
  bool in_map_ = false;
  bool found_ = false;
};

// A tensor has the version of its shard.
class ShardIndex final : public Header {
 public:
  explicit ShardIndex(WeightMap shards) : shards_(std::move(shards)) {
    constexpr size_t kNodeAndAllocatorBytes = 64;
    for (const auto& item : shards_) {
      memory_bytes_ +=
          sizeof item + kNodeAndAllocatorBytes + item.first.capacity() + item.second.capacity();
    }
  }

  int64_t memory_bytes() const override { return memory_bytes_; }

  absl::StatusOr<OpenTensor> Open(const Store& store, const TensorChoice& choice) const override {
    ASSIGN_OR_RETURN(const auto* const item, Choose(shards_, choice));
    return InShard<OpenTensor>(store, item->second, [&](const Header& header, const Store& shard) {
      return header.Open(shard, {.name = item->first, .dtype = choice.dtype});
    });
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    for (auto at = after ? shards_.upper_bound(*after) : shards_.begin(); at != shards_.end();
         ++at) {
      const auto describe = [&](const Header& header, const Store& shard) {
        return DescribeSafetensor(header, shard, at->first);
      };
      ASSIGN_OR_RETURN(const TensorSummary tensor,
                       InShard<TensorSummary>(store, at->second, describe));
      if (!visit(tensor)) break;
    }
    return absl::OkStatus();
  }

 private:
  // Shards lie beside the index as its path names it, not beside what a link leads to.
  template <typename T>
  static absl::StatusOr<T> InShard(
      const Store& store, const std::string& name,
      absl::FunctionRef<absl::StatusOr<T>(const Header&, const Store&)> use) {
    const auto attempt = [&]() -> absl::StatusOr<T> {
      const std::string& index = store.file->path();
      const std::string path = JoinPath(index.substr(0, index.rfind('/') + 1), name);
      ASSIGN_OR_RETURN(const ParsedFile shard, store.files.Parse(path));
      if (shard.format != &kSafetensorsFormat) {
        return Error(Reason::kFileUnreadable, "it is %s, not %s", shard.format->name,
                     kSafetensorsFormat.name);
      }
      return use(*shard.header, {store.files, shard.file});
    };
    absl::StatusOr<T> result = attempt();
    if (!result.ok()) return Annotate(result.status(), "shard " + Quoted(name));
    return result;
  }

  WeightMap shards_;
  int64_t memory_bytes_ = 0;
};

bool IsJsonObject(std::string_view start) {
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  for (const char expected : {'{', '"'}) {
    const size_t at = start.find_first_not_of(" \t\r\n");
    if (at == std::string_view::npos || start[at] != expected) return false;
    start.remove_prefix(at + 1);
  }
  return true;
}

absl::StatusOr<std::unique_ptr<Header>> ReadShardIndex(const HeaderInput& input) {
  if (input.file.size() > kMaxIndexBytes) {
    return Annotate(Unrecognised(input.start),
                    absl::StrFormat("it is above the limit of %d bytes for an index of shards",
                                    kMaxIndexBytes));
  }
  ASSIGN_OR_RETURN(const std::string text, input.Read(input.file.size()));
  ASSIGN_OR_RETURN(WeightMap shards, WeightMapReader().Read(text));
  return std::make_unique<ShardIndex>(std::move(shards));
}

absl::StatusOr<bool> NamesWeightMap(const StorageFile& /*file*/, std::string_view start) {
  return start.find("\"weight_map\"") != std::string_view::npos;
}

}  // namespace

const FileFormat kShardIndexFormat = {.name = "an index of shards",
                                      .is_text = true,
                                      .recognise = IsJsonObject,
                                      .is_beyond_chance = NamesWeightMap,
                                      .read = ReadShardIndex,
                                      .name_in_folder = "model.safetensors.index.json"};

}  // namespace restride::internal
