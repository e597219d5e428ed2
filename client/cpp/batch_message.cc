#include "client/cpp/batch_message.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "client/cpp/recipe_json.h"
#include "codecs/picture.h"
#include "wire/convert.h"
#include "wire/frames.h"

namespace restride::internal {
namespace {

// For all sources together. Below this, waiting to be admitted would cost more than it saves.
constexpr int64_t kMaxInlineBytes = 1 << 20;

// These two are for a source that is not a RemoteFile.
const TensorSpec& LocalSpec(const Source& source) {
  const auto* view = std::get_if<TensorView>(&source);
  return view != nullptr ? view->spec : std::get<TensorReader>(source).spec;
}

const std::optional<PictureOptions>& LocalPicture(const Source& source) {
  const auto* view = std::get_if<TensorView>(&source);
  return view != nullptr ? view->picture : std::get<TensorReader>(source).picture;
}

// What a source is to a map.
enum class Role : uint8_t { kPlain, kMask, kPictureOfUprightMask };

// Defaults are left unsaid: a server without pictures would refuse them for a file, and `orient`
// tells a server how a mask was drawn.
v1::PictureOptions OptionsMessage(const PictureOptions& options, Role role) {
  v1::PictureOptions message;
  if (options.mode != PictureOptions::Mode::kRgb) {
    message.set_mode(static_cast<v1::PictureMode>(options.mode));
  } else if (role == Role::kMask) {
    message.set_mode(v1::PICTURE_MODE_UNCHANGED);
  }
  if (!options.orient || role == Role::kPictureOfUprightMask) message.set_orient(options.orient);
  message.set_draft(options.draft);
  return message;
}

void SetFile(const RemoteFile& file, Role role, v1::FileSource& message) {
  message.set_path(file.path);
  if (file.tensor) message.set_tensor(*file.tensor);
  if (file.dtype) message.set_dtype(wire::ToWire(*file.dtype));
  if (file.raw_shape) {
    *message.mutable_raw()->mutable_shape() = wire::ToWire(*file.raw_shape);
    message.mutable_raw()->set_offset(file.raw_offset);
    message.mutable_raw()->set_big_endian(file.raw_big_endian);
  }
  message.set_version(file.version);
  const v1::PictureOptions options = OptionsMessage(file.picture, role);
  if (options.ByteSizeLong() > 0) *message.mutable_picture() = options;
}

// What a picture will decode to, from its header.
absl::StatusOr<TensorSpec> DecodedSpec(const LocalBytes& bytes, const v1::PictureOptions& options) {
  // The two enums are in one order, after the contract's unspecified value.
  const auto mode = static_cast<PictureMode>(std::max(options.mode() - 1, 0));
  const auto read = [&bytes](int64_t at, absl::Span<std::byte> out) { return bytes.Read(at, out); };
  ASSIGN_OR_RETURN(const PictureHeader header,
                   ReadPictureHeader(read, bytes.size(), mode, INT64_MAX));
  Shape shape = {header.height, header.width, header.channels};
  const bool orient = options.orient() || !options.has_orient();
  if (orient && header.orientation >= 5) std::swap(shape[0], shape[1]);
  return TensorSpec{header.dtype, std::move(shape)};
}

class MessageBuilder {
 public:
  enum class Purpose : uint8_t { kSend, kExplain };

  MessageBuilder(const BatchView& batch, Purpose purpose) : batch_(batch), purpose_(purpose) {}

  absl::StatusOr<BatchMessage> Build() && {
    if (batch_.map != nullptr) RETURN_IF_ERROR(SetMap(*batch_.map, *message_.batch.mutable_map()));
    for (const Source& source : batch_.sources) {
      RETURN_IF_ERROR(AddSource(source, Role::kPlain));
    }
    for (const Part& part : batch_.parts) *message_.batch.add_parts() = wire::ToWire(part);
    *message_.batch.mutable_results() = wire::ToWire(batch_.results);
    return std::move(message_);
  }

 private:
  absl::Status SetMap(const Map& map, v1::Mapping& out) {
    for (const std::string& json : map.recipes) {
      const std::string field = absl::StrFormat("recipes[%d]", out.recipes_size());
      ASSIGN_OR_ANNOTATE(*out.add_recipes(), RecipeFromJson(json), field);
    }
    for (const Sample& sample : map.samples) {
      v1::Sample& added = *out.add_samples();
      added.set_seed(sample.seed);
      added.mutable_picture()->set_source(message_.batch.sources_size());
      const bool upright = sample.mask && map.upright_masks;
      RETURN_IF_ERROR(
          AddSource(sample.picture, upright ? Role::kPictureOfUprightMask : Role::kPlain));
      if (!sample.mask) continue;
      added.mutable_mask()->set_source(message_.batch.sources_size());
      RETURN_IF_ERROR(AddSource(*sample.mask, Role::kMask));
    }
    if (map.mask_fill) out.mutable_mask_fill()->set_float_value(*map.mask_fill);
    out.set_zero_bad_samples(map.zero_bad_samples);
    out.set_trace(map.trace);
    return absl::OkStatus();
  }

  absl::Status AddSource(const Source& source, Role role) {
    v1::Source& added = *message_.batch.add_sources();
    const auto* file = std::get_if<RemoteFile>(&source);
    if (file == nullptr) return SetLocal(source, role, added);
    SetFile(*file, role, *added.mutable_file());
    return absl::OkStatus();
  }

  absl::Status SetLocal(const Source& source, Role role, v1::Source& out) {
    const std::optional<PictureOptions>& picture = LocalPicture(source);
    if (purpose_ == Purpose::kExplain && !picture) {
      wire::SetSpec(LocalSpec(source), *out.mutable_upload());
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const LocalBytes bytes, AboutLastSource(LocalBytes::Of(source)));
    if (picture) *out.mutable_picture()->mutable_options() = OptionsMessage(*picture, role);
    if (bytes.size() <= inline_room_) {
      if (picture) return ReadInline(bytes, *out.mutable_picture()->mutable_data());
      wire::SetSpec(LocalSpec(source), *out.mutable_tensor());
      return ReadInline(bytes, *out.mutable_tensor()->mutable_data());
    }
    if (!picture) {
      wire::SetSpec(LocalSpec(source), *out.mutable_upload());
    } else if (purpose_ == Purpose::kSend) {
      out.mutable_picture()->set_upload_bytes(bytes.size());
    } else {
      ASSIGN_OR_RETURN(const TensorSpec pixels,
                       AboutLastSource(DecodedSpec(bytes, out.picture().options())));
      wire::SetSpec(pixels, *out.mutable_upload());
    }
    message_.uploads.push_back(bytes);
    return absl::OkStatus();
  }

  absl::Status ReadInline(const LocalBytes& bytes, std::string& data) {
    inline_room_ -= bytes.size();
    data.resize(bytes.size());
    return bytes.Read(0, {reinterpret_cast<std::byte*>(data.data()), data.size()});
  }

  template <typename T>
  absl::StatusOr<T> AboutLastSource(absl::StatusOr<T> result) const {
    if (result.ok() || batch_.sources.size() == 1) return result;
    if (const v1::Mapping& map = message_.batch.map(); map.samples_size() > 0) {
      return Annotate(result.status(),
                      absl::StrFormat("samples[%d].%s", map.samples_size() - 1,
                                      map.samples().rbegin()->has_mask() ? "mask" : "picture"));
    }
    return Annotate(result.status(),
                    absl::StrFormat("sources[%d]", message_.batch.sources_size() - 1));
  }

  const BatchView batch_;
  const Purpose purpose_;
  BatchMessage message_;
  int64_t inline_room_ = kMaxInlineBytes;
};

}  // namespace

int64_t BatchView::source_count() const {
  if (map == nullptr) return std::ssize(sources);
  return std::ssize(map->samples) + std::ranges::count_if(map->samples, [](const Sample& one) {
           return one.mask.has_value();
         });
}

int64_t BatchView::result_count() const {
  if (map == nullptr) return std::max<int64_t>(std::ssize(results), 1);
  const bool has_masks = !map->samples.empty() && map->samples.front().mask;
  return std::ssize(map->recipes) * (has_masks ? 2 : 1);
}

absl::StatusOr<LocalBytes> LocalBytes::Of(const Source& source) {
  const TensorSpec& spec = LocalSpec(source);
  ASSIGN_OR_RETURN(const int64_t size, ByteCount(spec));
  if (const auto* view = std::get_if<TensorView>(&source);
      view != nullptr && std::ssize(view->data) != size) {
    return Error(Reason::kSizeMismatch, "data has %d bytes; %s needs %d", view->data.size(),
                 ToString(spec), size);
  }
  return LocalBytes(source, size);
}

absl::Status LocalBytes::Read(int64_t offset, absl::Span<std::byte> out) const {
  if (const auto* reader = std::get_if<TensorReader>(source_)) return reader->read(offset, out);
  wire::CopyData(out.data(), std::get<TensorView>(*source_).data.subspan(offset, out.size()),
                 std::ssize(out));
  return absl::OkStatus();
}

absl::StatusOr<BatchMessage> MessageToSend(const BatchView& batch,
                                           absl::Span<const std::string> versions) {
  ASSIGN_OR_RETURN(BatchMessage message,
                   MessageBuilder(batch, MessageBuilder::Purpose::kSend).Build());
  for (int i = 0; i < std::ssize(versions); ++i) {
    v1::Source& source = *message.batch.mutable_sources(i);
    if (source.has_file()) source.mutable_file()->set_version(versions[i]);
  }
  return message;
}

absl::StatusOr<v1::Batch> MessageToExplain(const BatchView& batch) {
  ASSIGN_OR_RETURN(BatchMessage message,
                   MessageBuilder(batch, MessageBuilder::Purpose::kExplain).Build());
  return std::move(message.batch);
}

}  // namespace restride::internal
