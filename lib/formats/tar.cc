#include "formats/tar.h"

#include <algorithm>
#include <charconv>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace restride::internal {
namespace {

constexpr int64_t kMaxTarNameBytes = 4096;
constexpr int64_t kMaxTarExtensionBytes = 8 << 20;  // pax holds a file's extended attributes too
constexpr int64_t kMaxListedContentBytes = 32;
constexpr int64_t kLargestOctalSize = (int64_t{1} << 33) - 1;
// On slow storage, a walk reads this much at once.
constexpr int64_t kTarWindowBytes = 8 << 20;

std::optional<int64_t> WholeNumberIn(std::string_view digits, int base) {
  int64_t number = 0;
  const char* const end = std::to_address(digits.end());
  const auto [stop, error] = std::from_chars(std::to_address(digits.begin()), end, number, base);
  if (error != std::errc() || stop != end || number < 0) return std::nullopt;
  return number;
}

std::string_view UpToNul(std::string_view text) { return text.substr(0, text.find('\0')); }

// `tar -C folder .` puts that before every name.
std::string_view WithoutLeadingDots(std::string_view name) {
  while (name.starts_with("./")) name.remove_prefix(2);
  return name;
}

// The fields of a header. It refers to 512 bytes.
class TarBlock {
 public:
  explicit TarBlock(std::string_view bytes) : bytes_(bytes) {}

  bool is_zero() const { return bytes_.find_first_not_of('\0') == std::string_view::npos; }

  // The oldest tars have no signature, so the checksum has to tell.
  bool is_header() const {
    const std::optional<int64_t> stated = Number(kChecksum, kChecksumBytes);
    return stated && size() && (stated == Sum<uint8_t>() || stated == Sum<int8_t>());
  }

  char type() const { return bytes_[156]; }
  bool is_file() const { return type() == '0' || type() == '\0' || type() == '7'; }
  // A link, device, folder or pipe has none, whatever its size says.
  bool has_data() const { return type() < '1' || type() > '6'; }
  std::optional<int64_t> size() const { return Number(124, 12); }

  std::string_view target() const { return UpToNul(bytes_.substr(157, 100)); }  // of a link

  std::string name() const {
    const std::string_view name = UpToNul(bytes_.substr(0, 100));
    // GNU has another signature, and keeps times in the place of the prefix.
    const bool is_ustar = UpToNul(bytes_.substr(257, 6)) == "ustar";
    return JoinPath(is_ustar ? UpToNul(bytes_.substr(345, 155)) : "", name);
  }

 private:
  static constexpr size_t kChecksum = 148;
  static constexpr size_t kChecksumBytes = 8;

  // With spaces in the place of the checksum. Some writers took bytes to be signed.
  template <typename Byte>
  int64_t Sum() const {
    const auto sum = [](std::string_view part) {
      return std::accumulate(part.begin(), part.end(), 0,
                             [](int total, char c) { return total + static_cast<Byte>(c); });
    };
    return sum(bytes_) - sum(bytes_.substr(kChecksum, kChecksumBytes)) + int{' ' * kChecksumBytes};
  }

  // In octal, or after a byte 0x80 in binary, with the high byte first.
  std::optional<int64_t> Number(size_t offset, size_t width) const {
    std::string_view field = bytes_.substr(offset, width);
    if (field[0] == '\x80') {
      int64_t number = 0;
      for (const char c : field.substr(1)) {
        if (number > INT64_MAX / 256) return std::nullopt;
        number = (number * 256) + static_cast<uint8_t>(c);
      }
      return number;
    }
    field = UpToNul(field);
    while (field.starts_with(' ')) field.remove_prefix(1);
    while (field.ends_with(' ')) field.remove_suffix(1);
    return field.empty() ? 0 : WholeNumberIn(field, 8);
  }

  std::string_view bytes_;
};

// What the headers before a member's own say of it.
struct TarExtensions {
  std::optional<std::string> name;
  std::optional<std::string> target;
  std::optional<int64_t> size;
  bool is_sparse = false;

  // Records of the form "LENGTH KEY=VALUE\n", where the length is that of the whole record.
  bool TakePax(std::string_view records) {
    while (!records.empty() && records[0] != '\0') {
      const size_t space = records.find(' ');
      const size_t length = WholeNumberIn(records.substr(0, space), 10).value_or(0);
      if (length > records.size() || space >= length || records[length - 1] != '\n') return false;
      const std::string_view pair = records.substr(space + 1, length - space - 2);
      const size_t equals = pair.find('=');
      if (equals == std::string_view::npos) return false;
      const std::string_view key = pair.substr(0, equals);
      const std::string_view value = pair.substr(equals + 1);
      if (key == "path" || key == "GNU.sparse.name") name = value;
      if (key == "linkpath") target = value;
      if (key == "size") size = WholeNumberIn(value, 10);
      if (key == "size" && !size) return false;
      is_sparse = is_sparse || key.starts_with("GNU.sparse.");
      records.remove_prefix(length);
    }
    return true;
  }
};

class TarHeader final : public Header {
 public:
  // A hard link that leads to a file becomes one in Finish.
  enum class Kind : uint8_t { kFile, kHardLink, kSymbolicLink, kDevice, kOther };

  // In the order of the tar. `content` is all of a small file, and otherwise empty.
  void Add(std::string_view name, Kind kind, ByteRange data, std::string_view content) {
    items_.push_back({data, text_.size(), static_cast<uint16_t>(name.size()),
                      static_cast<uint8_t>(content.size()), kind});
    text_.append(name).append(content);
  }

  // For the item just added, which is a hard link.
  void SetTarget(std::string_view name) {
    if (std::ssize(name) > kMaxTarNameBytes) return;  // no member has it
    link_bytes_ += static_cast<int64_t>(sizeof(HardLink) + name.size());
    links_.push_back({items_.size() - 1, std::string(name)});
  }

  void Finish() {
    text_.shrink_to_fit();
    items_.shrink_to_fit();
    by_name_.resize(items_.size());
    std::iota(by_name_.begin(), by_name_.end(), 0);
    std::ranges::stable_sort(by_name_, {}, [this](size_t i) { return KeyOf(i); });
    for (const HardLink& link : std::exchange(links_, {})) Follow(link);
    link_bytes_ = 0;
  }

  // However few the members are, they may lie far apart, so the header is always worth caching.
  int64_t memory_bytes() const override {
    return HeaderCache::kMinItemBytes + link_bytes_ +
           static_cast<int64_t>(text_.size() + (items_.size() * (sizeof(Item) + sizeof(size_t))));
  }

  absl::StatusOr<OpenTensor> Open(const Store& /*store*/,
                                  const TensorChoice& /*choice*/) const override {
    return Invalid("name one of the tar's members as the tensor%s", Example());
  }

  absl::Status List(const Store& store, const std::optional<std::string>& after,
                    TensorVisitor visit) const override {
    const std::optional<int64_t> last = after ? WholeNumberIn(*after, 10) : 0;
    if (!last) return Invalid("page_token is not from a listing of this tar");
    const SourceFile& tar = *store.file;
    // Content is raw data, which a hidden file does not give.
    absl::Status visible = tar.storage().CheckNotHidden(tar.path(), tar.state());
    if (IsInterruption(visible)) return visible;
    TensorSummary summary{.version = VersionOfTar(tar.state())};
    const auto offset_of = [](const Item& item) { return item.data.begin; };
    // The next page starts after the last member that was taken, and counts from there.
    int64_t left_out = 0;
    const auto count = [&] {
      if (store.left_out != nullptr) *store.left_out += std::exchange(left_out, 0);
    };
    for (auto at = std::ranges::upper_bound(items_, *last, {}, offset_of); at != items_.end();
         ++at) {
      if (at->kind == Kind::kOther || at->is_repeat) continue;
      summary.name = NameOf(*at);
      if (at->kind != Kind::kFile || !IsUtf8(summary.name)) {
        ++left_out;
        continue;
      }
      const Item& file = FileOf(*at);
      summary.position = at->data.begin;
      summary.offset = file.data.begin;
      summary.bytes = file.data.size();
      if (visible.ok()) {
        summary.content.assign(text_, file.text + file.name_bytes, file.content_bytes);
      }
      if (!visit(summary)) return absl::OkStatus();
      count();
    }
    count();
    return absl::OkStatus();
  }

  absl::StatusOr<TensorChoice> Choose(TensorChoice choice) const {
    const std::string whole = *std::exchange(choice.name, std::nullopt);
    const std::string_view wanted = whole;
    const Item* item = Find(wanted);
    // What follows the name of a file names a tensor in it.
    for (size_t end = wanted.find('/'); item == nullptr && end <= kMaxTarNameBytes;
         end = wanted.find('/', end + 1)) {
      const Item* const outer = Find(wanted.substr(0, end));
      if (outer == nullptr || outer->kind != Kind::kFile) continue;
      item = outer;
      choice.name = wanted.substr(end + 1);
    }
    if (item == nullptr) {
      return Error(Reason::kTensorNotFound, "there is no member %s among the tar's %d%s",
                   Quoted(whole), items_.size(), Example());
    }
    if (item->kind != Kind::kFile) {
      return Error(Reason::kFileUnreadable, "member %s is %s", Quoted(whole), Obstacle(item->kind));
    }
    const ByteRange data = FileOf(*item).data;
    choice.member = TarMember{std::string(NameOf(*item)), data.begin, data.size()};
    return choice;
  }

 private:
  struct Item {
    ByteRange data;
    size_t text;  // where its name begins, which its content follows
    uint16_t name_bytes;
    uint8_t content_bytes;
    Kind kind;
    uint32_t back : 31 = 0;      // for a hard link, how many items before it its file is
    uint32_t is_repeat : 1 = 0;  // a link to its own name, as tar writes for a file given twice
  };

  struct HardLink {
    size_t item;
    std::string target;
  };

  static const char* Obstacle(Kind kind) {
    if (kind == Kind::kSymbolicLink) return "a symbolic link; make the tar with --dereference";
    return kind == Kind::kHardLink ? "a hard link to no earlier file" : "not a regular file";
  }

  const Item& FileOf(const Item& item) const { return *(&item - item.back); }

  // Earlier links must have been followed.
  void Follow(const HardLink& link) {
    const Item* const target = Find(link.target, link.item);
    if (target == nullptr || target->kind != Kind::kFile) return;
    Item& item = items_[link.item];
    const int64_t back = &item - &FileOf(*target);
    if (back > INT32_MAX) return;
    item.kind = Kind::kFile;
    item.back = back;
    item.is_repeat = KeyOf(link.item) == WithoutLeadingDots(link.target) ? 1 : 0;
  }

  std::string_view NameOf(const Item& item) const {
    return std::string_view(text_).substr(item.text, item.name_bytes);
  }
  std::string_view KeyOf(size_t index) const { return WithoutLeadingDots(NameOf(items_[index])); }

  // The last of that name before an index, which is what unpacking leaves. Null if there is none.
  const Item* Find(std::string_view name, size_t before = SIZE_MAX) const {
    const auto same = std::ranges::equal_range(by_name_, WithoutLeadingDots(name), {},
                                               [this](size_t i) { return KeyOf(i); });
    const auto end = std::ranges::lower_bound(same, before);
    return end == same.begin() ? nullptr : &items_[*std::prev(end)];
  }

  std::string Example() const {
    const auto file = std::ranges::find(items_, Kind::kFile, &Item::kind);
    return file == items_.end() ? "" : ", such as " + Quoted(NameOf(*file));
  }

  std::string text_;
  std::vector<Item> items_;
  std::vector<size_t> by_name_;
  std::vector<HardLink> links_;  // until Finish
  int64_t link_bytes_ = 0;
};

// Goes from header to header, once. Where storage is slow, it reads what lies between them too.
class TarWalk {
 public:
  explicit TarWalk(const HeaderInput& input) : input_(input), window_(input.start) {}

  absl::StatusOr<std::unique_ptr<Header>> Run() && {
    for (;;) {
      if (kTarBlockBytes > input_.file.size() - at_) return CutShort("before its closing zeros");
      ASSIGN_OR_RETURN(const std::string_view bytes, Read(at_, kTarBlockBytes));
      const TarBlock block(bytes);
      if (block.is_zero()) break;
      if (!block.is_header()) return Damaged("no header");
      RETURN_IF_ERROR(Take(block));
    }
    // Two blocks of zeros close a tar. One alone may be a header that was lost.
    if (2 * kTarBlockBytes <= input_.file.size() - at_) {
      ASSIGN_OR_RETURN(const std::string_view next, Read(at_ + kTarBlockBytes, kTarBlockBytes));
      if (!TarBlock(next).is_zero()) return Damaged("zeros in place of a header");
    }
    header_->Finish();
    return std::move(header_);
  }

 private:
  // Moves on to the next header. The block does not outlast a read.
  absl::Status Take(TarBlock block) {
    const char type = block.type();
    const bool extends = std::string_view("xXgLK").find(type) != std::string_view::npos;
    const std::string name = extends ? block.name() : extensions_.name.value_or(block.name());
    if (!extends && (extensions_.is_sparse || type == 'S' || type == 'M')) {
      return Error(
          Reason::kFileUnreadable,
          "member %s is not in one piece; make the tar without --sparse and --multi-volume",
          Quoted(name));
    }
    int64_t size = block.has_data() ? *block.size() : 0;
    if (block.has_data() && !extends) size = extensions_.size.value_or(size);
    const int64_t begin = at_ + kTarBlockBytes;
    if (size > input_.file.size() - begin) return CutShort("inside member " + Quoted(name));
    TarHeader::Kind kind = TarHeader::Kind::kOther;
    if (type == '1') kind = TarHeader::Kind::kHardLink;
    if (type == '2') kind = TarHeader::Kind::kSymbolicLink;
    if (type == '3' || type == '4' || type == '6') kind = TarHeader::Kind::kDevice;
    if (type == '1' && !extensions_.target) extensions_.target = block.target();
    if (block.is_file() && !name.ends_with('/')) kind = TarHeader::Kind::kFile;
    const ByteRange data{begin, begin + size};
    RETURN_IF_ERROR(extends ? Extend(type, data) : Add(name, kind, data));
    skipped_bytes_ = size;
    at_ = RoundUp(data.end, kTarBlockBytes);
    return absl::OkStatus();
  }

  absl::Status Extend(char type, ByteRange data) {
    if (type == 'g') return absl::OkStatus();  // of all members
    if (data.size() > kMaxTarExtensionBytes) return Damaged("an extended header of over 8 MiB");
    ASSIGN_OR_RETURN(const std::string_view text, Read(data.begin, data.size()));
    if (type == 'L' || type == 'K') {
      (type == 'L' ? extensions_.name : extensions_.target) = UpToNul(text);
    } else if (!extensions_.TakePax(text)) {
      return Damaged("a malformed pax header");
    }
    if (extensions_.name && std::ssize(*extensions_.name) > kMaxTarNameBytes) {
      return Damaged("a name of over 4096 bytes");
    }
    return absl::OkStatus();
  }

  absl::Status Add(std::string_view name, TarHeader::Kind kind, ByteRange data) {
    const bool is_small = kind == TarHeader::Kind::kFile && data.size() <= kMaxListedContentBytes;
    ASSIGN_OR_RETURN(const std::string_view content, Read(data.begin, is_small ? data.size() : 0));
    RETURN_IF_ERROR(Cover(std::ssize(window_)));
    header_->Add(name, kind, data, content);
    if (kind == TarHeader::Kind::kHardLink) header_->SetTarget(extensions_.target.value_or(""));
    extensions_ = {};
    return absl::OkStatus();
  }

  // Within the file, and never before the read before.
  absl::StatusOr<std::string_view> Read(int64_t offset, int64_t count) {
    if (offset + count > window_begin_ + std::ssize(window_)) {
      const Storage& storage = input_.file.storage();
      if (const StopToken* stop = storage.waiter().stop) RETURN_IF_ERROR(stop->Check());
      const Storage::Profile profile = storage.profile();
      // After a member that no window would span, the next is taken to be alike.
      const int64_t wanted =
          profile.waits && skipped_bytes_ < kTarWindowBytes ? kTarWindowBytes : profile.gap_bytes;
      const int64_t size = std::min(std::max(count, wanted), input_.file.size() - offset);
      RETURN_IF_ERROR(Cover(size));
      window_.resize(size);
      window_begin_ = offset;
      RETURN_IF_ERROR(input_.file.ReadAt(
          offset, {reinterpret_cast<std::byte*>(window_.data()), window_.size()}));
    }
    return std::string_view(window_).substr(offset - window_begin_, count);
  }

  // A list that grows, and a read that waits, each hold their bytes more than once.
  absl::Status Cover(int64_t window_bytes) {
    largest_window_ = std::max(largest_window_, window_bytes);
    const int64_t needed = (3 * header_->memory_bytes()) + (2 * largest_window_);
    if (needed <= covered_bytes_) return absl::OkStatus();
    covered_bytes_ = needed + header_->memory_bytes();
    return input_.cover(covered_bytes_);
  }

  absl::Status CutShort(const std::string& where) const {
    return Error(Reason::kFileUnreadable, "the tar is cut short: it ends after %d bytes, %s",
                 input_.file.size(), where);
  }

  absl::Status Damaged(const char* what) const {
    return Error(Reason::kFileUnreadable, "the tar is damaged: it has %s at offset %d", what, at_);
  }

  const HeaderInput& input_;
  std::unique_ptr<TarHeader> header_ = std::make_unique<TarHeader>();
  int64_t at_ = 0;  // of the current header
  TarExtensions extensions_;
  int64_t skipped_bytes_ = 0;  // just before it
  std::string window_;
  int64_t window_begin_ = 0;
  int64_t largest_window_ = 0;
  int64_t covered_bytes_ = 0;
};

}  // namespace

const FileFormat kTarFormat = {
    .name = "a tar file",
    .recognise =
        [](std::string_view start) {
          return start.size() >= kTarBlockBytes &&
                 TarBlock(start.substr(0, kTarBlockBytes)).is_header();
        },
    .read = [](const HeaderInput& input) { return TarWalk(input).Run(); }};

std::string VersionOfTar(const FileState& state) { return VersionOf(state, Digest("tar")); }

absl::StatusOr<TensorChoice> ChooseTarMember(const Header& header, TensorChoice choice) {
  return static_cast<const TarHeader&>(header).Choose(std::move(choice));
}

absl::StatusOr<ByteRange> RecordOf(const TarMember& member, const StorageFile& tar) {
  if (member.offset < kTarBlockBytes || member.offset % kTarBlockBytes != 0 || member.bytes < 0) {
    return Invalid(
        "offset is %d and byte_count is %d; the first must be a positive multiple of 512, and the "
        "second 0 or more",
        member.offset, member.bytes);
  }
  if (member.bytes > tar.size() - member.offset) {
    return Error(Reason::kTensorNotFound, "the file has %d bytes, so not %d from offset %d",
                 tar.size(), member.bytes, member.offset);
  }
  return ByteRange{member.offset - kTarBlockBytes, member.offset + member.bytes};
}

ByteRange ClaimedRecordOf(const TarMember& member) {
  if (member.offset < kTarBlockBytes || member.bytes < 0 ||
      member.bytes > kMaxTensorBytes - member.offset) {
    return {};
  }
  return {member.offset - kTarBlockBytes, member.offset + member.bytes};
}

absl::Status CheckTarRecord(const TarMember& member, const StorageFile& record) {
  ASSIGN_OR_RETURN(const std::string bytes, record.ReadString(0, kTarBlockBytes));
  const TarBlock block(bytes);
  // A writer that gives the size in a pax header leaves 0 here, or what fits.
  const bool fits =
      block.size() == member.bytes || block.size() == 0 || member.bytes > kLargestOctalSize;
  if (block.is_header() && block.is_file() && fits) return absl::OkStatus();
  return Error(Reason::kTensorNotFound,
               "the file has no tar member of %d bytes at offset %d; list it again", member.bytes,
               member.offset);
}

}  // namespace restride::internal
