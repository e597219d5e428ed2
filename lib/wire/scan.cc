#include "wire/scan.h"

#include <string>
#include <tuple>

#include "base/errors.h"

namespace restride::wire {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using internal::Error;
using internal::Reason;

// A number or a message is a byte or two on the wire. Decoded, it is in the request (whose lists
// grow by doubling) and in the operation.
constexpr int64_t kBytesPerNumber = 24;
constexpr int64_t kBytesPerFlag = 3;
constexpr int64_t kBytesPerMessage = 256;

// Only the groups of a recipe nest, and this leaves room for more than they may.
constexpr int kMaxDepth = 40;

class Scanner {
 public:
  explicit Scanner(CodedInputStream& input) : input_(input) {}

  absl::Status ScanFields(const Descriptor& type) {
    if (++messages_ > kMaxNestedMessages) {
      return Error(Reason::kLimitExceeded, "the request nests more than the limit of %d messages",
                   kMaxNestedMessages);
    }
    while (input_.BytesUntilLimit() > 0) {
      const uint32_t tag = input_.ReadTag();
      if (tag == 0) return Malformed(type);
      const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
      const uint32_t wire_type = tag & 7;
      const bool packed = field != nullptr && field->is_packable() && wire_type == kDelimited;
      if (field == nullptr || (wire_type != WireTypeOf(*field) && !packed)) {
        return Error(Reason::kUnknownField,
                     "%s has no field %d of wire type %d here; the client may be newer than this "
                     "server",
                     type.full_name(), tag >> 3, wire_type);
      }
      RETURN_IF_ERROR(wire_type == kDelimited ? ScanDelimited(*field) : ScanNumber(*field));
    }
    return absl::OkStatus();
  }

  int64_t decoded_bytes() const { return number_bytes_ + (messages_ * kBytesPerMessage); }

 private:
  static WireType WireTypeOf(const FieldDescriptor& field) {
    if (field.type() == FieldDescriptor::TYPE_DOUBLE ||
        field.type() == FieldDescriptor::TYPE_SFIXED64) {
      return kFixed64;
    }
    const bool delimited = field.cpp_type() == FieldDescriptor::CPPTYPE_STRING ||
                           field.cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
    return delimited ? kDelimited : kVarint;
  }

  static absl::Status Malformed(const Descriptor& type) {
    return internal::Invalid("the bytes are not a valid %s message", type.full_name());
  }

  absl::Status ScanNumber(const FieldDescriptor& field) {
    number_bytes_ += field.type() == FieldDescriptor::TYPE_BOOL ? kBytesPerFlag : kBytesPerNumber;
    uint64_t value = 0;
    if (!(WireTypeOf(field) == kFixed64 ? input_.Skip(8) : input_.ReadVarint64(&value))) {
      return Malformed(*field.containing_type());
    }
    const auto* const values = field.enum_type();
    if (values != nullptr &&
        (value > INT32_MAX || values->FindValueByNumber(static_cast<int>(value)) == nullptr)) {
      return Error(Reason::kUnknownField,
                   "%s is %d, which is no value of %s here; the client may be newer than this "
                   "server",
                   field.full_name(), static_cast<int64_t>(value), values->name());
    }
    return absl::OkStatus();
  }

  absl::Status ScanDelimited(const FieldDescriptor& field) {
    int size = 0;
    if (!input_.ReadVarintSizeAsInt(&size) || size > input_.BytesUntilLimit()) {
      return Malformed(*field.containing_type());
    }
    const CodedInputStream::Limit outer = input_.PushLimit(size);
    if (field.message_type() != nullptr) {
      if (++depth_ > kMaxDepth) {
        return Error(Reason::kLimitExceeded, "%s lies deeper than the limit of %d messages",
                     field.full_name(), kMaxDepth);
      }
      RETURN_IF_ERROR(ScanFields(*field.message_type()));
      --depth_;
    } else if (WireTypeOf(field) == kFixed64) {
      number_bytes_ += size / 8 * kBytesPerNumber;
      if (size % 8 != 0 || !input_.Skip(size)) return Malformed(*field.containing_type());
    } else if (field.is_packable()) {
      while (input_.BytesUntilLimit() > 0) RETURN_IF_ERROR(ScanNumber(field));
    } else if (!input_.Skip(size)) {
      return Malformed(*field.containing_type());
    }
    input_.PopLimit(outer);
    return absl::OkStatus();
  }

  CodedInputStream& input_;
  int depth_ = 0;
  int64_t messages_ = 0;
  int64_t number_bytes_ = 0;
};

}  // namespace

absl::StatusOr<int64_t> ScanRequest(CodedInputStream& input, int size, const Descriptor& type) {
  std::ignore = input.PushLimit(size);
  Scanner scanner(input);
  RETURN_IF_ERROR(scanner.ScanFields(type));
  return scanner.decoded_bytes();
}

}  // namespace restride::wire
