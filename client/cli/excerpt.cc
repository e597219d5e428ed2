#include "client/cli/excerpt.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "base/errors.h"
#include "client/cli/elements.h"
#include "client/cli/number_text.h"

namespace restride::cli {
namespace {

// NumPy's default print options.
constexpr int64_t kThreshold = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 75;

// NumPy has no such limit, and would print all of thirty axes of extent 2.
constexpr int64_t kMaxShown = 50'000;

// Puts brackets and line breaks around words, which it takes in row-major order.
class Brackets {
 public:
  Brackets(const std::vector<Excerpt::Axis>& axes, const std::vector<std::string>& words)
      : axes_(axes), next_word_(words.begin()) {}

  std::string Text() && {
    AddAxis(0);
    return std::move(text_);
  }

 private:
  void AddAxis(size_t depth) {
    const Excerpt::Axis& axis = axes_[depth];
    const bool has_gap = axis.head + axis.tail < axis.extent;
    const size_t inner_axes = axes_.size() - depth - 1;
    text_ += '[';
    for (int64_t i = 0; i < axis.head + axis.tail + (has_gap ? 1 : 0); ++i) {
      const bool is_gap = has_gap && i == axis.head;
      if (inner_axes == 0) {
        AddWord(is_gap ? "..." : *next_word_++, i == 0);
        continue;
      }
      if (i > 0) text_.append(inner_axes, '\n').append(depth + 1, ' ');
      if (is_gap) {
        text_ += "...";
      } else {
        AddAxis(depth + 1);
      }
    }
    text_ += ']';
  }

  void AddWord(const std::string& word, bool is_first) {
    if (!is_first) {
      text_ += ' ';
      const size_t column = text_.size() - (text_.rfind('\n') + 1);
      // Every line leaves room for all the closing brackets.
      if (column + word.size() + axes_.size() > kLineWidth) {
        absl::StripTrailingAsciiWhitespace(&text_);
        text_.append("\n").append(axes_.size(), ' ');
      }
    }
    text_ += word;
  }

  const std::vector<Excerpt::Axis>& axes_;
  std::vector<std::string>::const_iterator next_word_;
  std::string text_;
};

}  // namespace

Excerpt::Excerpt(const TensorSpec& spec) : dtype_(spec.dtype) {
  const int64_t count = *ByteCount(spec) / ItemSize(dtype_);
  if (count == 0) return;
  shown_count_ = 1;
  for (const int64_t extent : spec.shape) {
    const bool shortened = count > kThreshold && extent > 2 * kEdgeItems;
    axes_.push_back(shortened ? Axis{extent, kEdgeItems, kEdgeItems} : Axis{extent, extent, 0});
    shown_count_ *= axes_.back().head + axes_.back().tail;
  }
  for (auto axis = axes_.begin(); shown_count_ > kMaxShown; ++axis) {
    shown_count_ /= axis->head + axis->tail;
    *axis = {axis->extent, 1, 0};
  }
}

int64_t Excerpt::PlaceOf(int64_t number) const {
  int64_t place = 0;
  int64_t stride = 1;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    const int64_t shown = axis->head + axis->tail;
    const int64_t item = number % shown;
    place += stride * (item < axis->head ? item : axis->extent - shown + item);
    number /= shown;
    stride *= axis->extent;
  }
  return place;
}

void Excerpt::Add(absl::Span<const std::byte> data) {
  const int64_t size = ItemSize(dtype_);
  for (int64_t number = std::ssize(kept_) / size; number < shown_count_; ++number) {
    const int64_t offset = (PlaceOf(number) * size) - bytes_seen_;
    if (offset >= std::ssize(data)) break;
    kept_.insert(kept_.end(), data.begin() + offset, data.begin() + offset + size);
  }
  bytes_seen_ += std::ssize(data);
}

std::vector<Operation> Excerpt::Picks() const {
  std::vector<Operation> picks;
  for (int64_t i = 0; i < std::ssize(axes_); ++i) {
    const auto [extent, head, tail] = axes_[i];
    if (head + tail == extent) continue;
    ops::IndexArray items{.axis = i};
    for (int64_t item = 0; item < head + tail; ++item) {
      items.indices.push_back(item < head ? item : item - head - tail);
    }
    picks.emplace_back(ops::Gather{{std::move(items)}});
  }
  return picks;
}

absl::StatusOr<std::string> Excerpt::Text() const {
  if (shown_count_ == 0) return "[]";
  if (std::ssize(kept_) != shown_count_ * ItemSize(dtype_)) {
    return absl::DataLossError("the server's values do not fit the request");
  }
  ASSIGN_OR_RETURN(const Elements elements, Widen(dtype_, kept_));
  if (axes_.empty()) {
    return std::visit([this](const auto& values) { return ScalarText(dtype_, values[0]); },
                      elements);
  }
  const std::vector<std::string> words = AlignedTexts(dtype_, elements);
  return Brackets(axes_, words).Text();
}

}  // namespace restride::cli
