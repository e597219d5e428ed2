#include "client/cpp/recipe_json.h"

#include <algorithm>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "google/protobuf/util/json_util.h"
#include "nlohmann/json.hpp"

namespace restride::internal {
namespace {

constexpr size_t kMaxComplaintBytes = 400;

// Protobuf's parser names no line, takes some text that is not JSON, and merges a key that comes
// twice. Other languages refuse such a file, so this does too.
class StrictJson final : public nlohmann::json_sax<nlohmann::json> {
 public:
  static absl::Status Check(std::string_view text) {
    StrictJson reader;
    std::ignore = nlohmann::json::sax_parse(text, static_cast<json_sax*>(&reader));
    return reader.status_;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(size_t /*size*/) override { return true; }
  bool end_array() override { return true; }

  bool start_object(size_t /*size*/) override {
    keys_.emplace_back();
    return true;
  }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second)
      status_ = Invalid("an object has %s twice", Quoted(name));
    return status_.ok();
  }

  bool end_object() override {
    keys_.pop_back();
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // Without the library's number for it, and without the raw bytes that it read last.
    std::string_view complaint = error.what();
    complaint.remove_prefix(complaint.find(' ') + 1);
    complaint = complaint.substr(0, complaint.find("; last read"));
    status_ = Invalid("not JSON: %s", Shortened(complaint, kMaxComplaintBytes));
    return false;
  }

 private:
  std::vector<std::set<std::string>> keys_;  // of the objects that are open
  absl::Status status_;
};

}  // namespace

absl::StatusOr<v1::Recipe> RecipeFromJson(std::string_view json) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (json.starts_with(kByteOrderMark)) json.remove_prefix(kByteOrderMark.size());
  if (json.find('\0') != std::string_view::npos) {
    return Invalid("this is UTF-16 or binary data, and a recipe is JSON in UTF-8");
  }
  const std::string_view start =
      json.substr(std::min(json.find_first_not_of(" \t\r\n"), json.size()));
  if (!start.starts_with('{')) {
    return Invalid(R"(a recipe is a JSON object, {"steps": [...]}, and this %s)",
                   start.empty() ? "is empty" : "starts with " + Quoted(Shortened(start, 24)));
  }
  RETURN_IF_ERROR(StrictJson::Check(json));
  v1::Recipe recipe;
  const auto parsed = google::protobuf::util::JsonStringToMessage(std::string(json), &recipe);
  if (parsed.ok()) return recipe;
  std::string complaint = Shortened(std::string(parsed.message()), kMaxComplaintBytes);
  std::ranges::replace_if(complaint, absl::ascii_iscntrl, ' ');  // it quotes the text as it is
  return Invalid("not a recipe: %s", std::string(absl::StripPrefix(complaint, ": ")));
}

}  // namespace restride::internal
