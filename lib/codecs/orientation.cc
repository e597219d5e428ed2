#include "codecs/orientation.h"

#include <bit>
#include <optional>

#include "absl/strings/ascii.h"

namespace restride::internal {
namespace {

// EXIF is a TIFF file, of whose first directory one entry matters here.
class ExifReader {
 public:
  explicit ExifReader(std::string_view exif) : bytes_(exif) {
    constexpr std::string_view kPrefix("Exif\0\0", 6);
    while (bytes_.starts_with(kPrefix)) bytes_.remove_prefix(kPrefix.size());
  }

  std::optional<double> Orientation() const {
    constexpr int64_t kOrientationTag = 0x112;
    constexpr int64_t kEntryBytes = 12;
    // Of one value, by its type. 0 is for a type that does not exist.
    constexpr int64_t kValueBytes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8};

    if (!Has(0, 8) || (!bytes_.starts_with("II") && !bytes_.starts_with("MM"))) return {};
    const int64_t directory = Integer(4, 4);
    if (!Has(directory, 2)) return {};
    int64_t entry = directory + 2;
    for (int64_t left = Integer(directory, 2); left > 0 && Has(entry, kEntryBytes);
         --left, entry += kEntryBytes) {
      const int64_t type = Integer(entry + 2, 2);
      if (Integer(entry, 2) != kOrientationTag || type >= std::ssize(kValueBytes)) continue;
      const int64_t size = Integer(entry + 4, 4) * kValueBytes[type];
      const int64_t offset = size > 4 ? Integer(entry + 8, 4) : entry + 8;
      if (size > 0 && Has(offset, size)) return Value(type, offset, kValueBytes[type]);
    }
    return {};
  }

 private:
  enum Type : uint8_t {
    kByte = 1,
    kText = 2,
    kRational = 5,
    kUndefined = 7,
    kSignedRational = 10,
    kFloat = 11,
    kDouble = 12,
  };

  bool Has(int64_t offset, int64_t count) const { return offset + count <= std::ssize(bytes_); }

  int64_t Integer(int64_t offset, int64_t count) const {
    const bool little = bytes_[0] == 'I';
    uint64_t value = 0;
    for (int64_t i = 0; i < count; ++i) {
      value = (value << 8) | static_cast<uint8_t>(bytes_[offset + (little ? count - 1 - i : i)]);
    }
    return static_cast<int64_t>(value);
  }

  // Signs are ignored, since a negative number is out of range either way.
  double Value(int64_t type, int64_t offset, int64_t size) const {
    switch (type) {
      case kByte:
      case kText:
      case kUndefined:
        return 0;  // Pillow takes these for no number
      case kRational:
      case kSignedRational: {
        const auto denominator = static_cast<double>(Integer(offset + 4, 4));
        return denominator > 0 ? static_cast<double>(Integer(offset, 4)) / denominator : 0;
      }
      case kFloat:
        return std::bit_cast<float>(static_cast<uint32_t>(Integer(offset, size)));
      case kDouble:
        return std::bit_cast<double>(Integer(offset, size));
      default:
        return static_cast<double>(Integer(offset, size));
    }
  }

  std::string_view bytes_;
};

int OrientationInXmp(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  for (size_t at = 0; (at = xmp.find(kName)) != std::string_view::npos;) {
    xmp.remove_prefix(at + kName.size());
    for (const std::string_view opening : {"=\"", ">"}) {
      if (xmp.starts_with(opening) && xmp.size() > opening.size() &&
          absl::ascii_isdigit(xmp[opening.size()])) {
        return xmp[opening.size()] - '0';
      }
    }
  }
  return 1;
}

}  // namespace

int FindOrientation(std::string_view exif, std::string_view xmp) {
  const std::optional<double> in_exif = ExifReader(exif).Orientation();
  const double value = in_exif ? *in_exif : OrientationInXmp(xmp);
  for (int orientation = 2; orientation <= 8; ++orientation) {
    if (value == orientation) return orientation;
  }
  return 1;
}

}  // namespace restride::internal
