#include "exec/elementwise_node.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/errors.h"
#include "kernels/copier.h"

namespace restride::internal {
namespace {

// So many elements go through all the steps at once, in the nearest cache.
constexpr int64_t kBlockElements = 512;
constexpr int64_t kBlockBytes = kBlockElements * kMaxItemSize;
// What the tiles of all inputs may take together, however long the reads that those would like.
constexpr int64_t kMostTileBytes = 4 << 20;
// Asking an input for its reach doubles with each of these.
constexpr int kMostBranchingsAsked = 4;

// The elements of an input that a cuboid of the result takes, packed.
Cuboid BoxOf(const TensorSpec& input, Cuboid cuboid) {
  for (size_t axis = 0; axis < cuboid.sides.size(); ++axis) {
    if (input.shape[axis] == 1) cuboid.sides[axis] = {};
  }
  return cuboid.Packed();
}

// From the first byte of a box to its last.
ByteRange HullOf(const TensorSpec& spec, const Cuboid& box) {
  int64_t first = 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < box.sides.size(); ++axis) {
    first = (first * spec.shape[axis]) + box.sides[axis].first;
    last = (last * spec.shape[axis]) + box.sides[axis].last();
  }
  return {first * ItemSize(spec.dtype), (last + 1) * ItemSize(spec.dtype)};
}

absl::Status ForEachCuboidOf(const TensorSpec& spec, ByteRange range, CuboidVisitor visit) {
  return ForEachCuboid(spec, {1, range.size(), {}, {{range.begin, 0}}}, visit);
}

// Fills `to` with copies of `pattern`, which is no longer.
void Repeat(absl::Span<const std::byte> pattern, absl::Span<std::byte> to) {
  std::memcpy(to.data(), pattern.data(), pattern.size());
  for (size_t done = pattern.size(); done < to.size(); done *= 2) {
    std::memcpy(to.data() + done, to.data(), std::min(done, to.size() - done));
  }
}

// Whether a tile has the elements of its box over and over, since only outer axes are broadcast.
bool RepeatsWhole(const Cuboid& box, const Cuboid& tile) {
  int64_t inner = 1;
  for (size_t axis = tile.sides.size(); axis-- > 0;) {
    if (box.sides[axis].count != tile.sides[axis].count) break;
    inner *= tile.sides[axis].count;
  }
  return inner == box.count();
}

absl::Status CheckExponents(const std::byte* exponents, int64_t width, int64_t count) {
  std::byte signs{};
  for (int64_t i = 1; i <= count; ++i) signs |= exponents[(i * width) - 1];
  if ((signs & std::byte{0x80}) == std::byte{}) return absl::OkStatus();
  return Invalid("binary: an integer is raised to a negative power; cast it to a float first");
}

class ElementwiseNode final : public Node {
 public:
  struct Input {
    NodePtr node;
    TensorSpec spec;
    ByteRange reach{};  // of all of it
  };

  // For a term.
  struct Feed {
    int input = -1;
    absl::InlinedVector<Conversion, 2> casts{};
  };

  // The first input is the pass's own, and there is a feed for each term.
  ElementwiseNode(std::shared_ptr<const Formula> formula, std::vector<Input> inputs,
                  std::vector<Feed> feeds)
      : Node(TraitsOf(*formula, inputs)),
        formula_(std::move(formula)),
        inputs_(std::move(inputs)),
        feeds_(std::move(feeds)),
        result_{formula_->output.dtype, formula_->shape},
        width_(ItemSize(result_.dtype)),
        tile_(TileElements(*formula_, inputs_)) {}

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    // What is kept is computed now, while all threads are free for it.
    for (const Input& input : inputs_) {
      if (input.node->traits().resident) RETURN_IF_ERROR(input.node->Pin(run).status());
    }
    const RunKernel stream =
        ShouldBypassCache(std::ssize(out)) ? GetVectorKernels().stream : nullptr;
    return ReadByElements(width_, offset, out, [&](int64_t begin, int64_t end, std::byte* to) {
      return run.ForEach(CeilDiv(end - begin, tile_), [&](int64_t task) {
        const int64_t first = begin + (task * tile_);
        return ForEachCuboidOf(result_, {first * width_, std::min(first + tile_, end) * width_},
                               [&](const Cuboid& cuboid) {
                                 return ReadCuboid(cuboid, to + (task * tile_ * width_), stream,
                                                   run);
                               });
      });
    });
  }

  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    if (runs.loops.empty()) return Node::ReadRuns(runs, out, run);
    return ReadPacked(result_, runs, out, [&](const Cuboid& cuboid, std::byte* to) {
      return ReadCuboid(cuboid, to, nullptr, run);
    });
  }

  int64_t PlaceOf(int64_t offset) const override {
    for (const Input& input : inputs_) {
      if (ElementCount(input.spec.shape) < ElementCount(result_.shape)) continue;
      return input.node->PlaceOf(offset / width_ * ItemSize(input.spec.dtype));
    }
    return offset;
  }

  absl::Status Needs(const Runs& runs, const NeedVisitor& visitor) const override {
    return CoverWithCuboids(result_, runs, [&](const Cuboid& cuboid) {
      RETURN_IF_ERROR(visitor.fork());
      for (const Input& input : inputs_) {
        if (input.node->traits().backing < visitor.least) continue;
        RETURN_IF_ERROR(AsRuns(input.spec, BoxOf(input.spec, cuboid),
                               [&](const Runs& box) { return input.node->Needs(box, visitor); }));
      }
      return absl::OkStatus();
    });
  }

  int64_t Cut(ByteRange wanted) const override {
    const Input* const leader = Leader(*formula_, inputs_);
    const int64_t begin = wanted.begin / width_;
    const int64_t end = wanted.end / width_;
    if (leader == nullptr || end <= begin + 1) return wanted.end;
    const int64_t width = ItemSize(leader->spec.dtype);
    return CeilDiv(leader->node->Cut({begin * width, end * width}), width) * width_;
  }

  ByteRange Reach(ByteRange range) const override {
    ByteRange hull;
    for (const Input& input : inputs_) {
      if (range.empty() || !input.node->traits().streamed) continue;
      hull = Hull(hull, traits().joins > kMostBranchingsAsked + 1
                            ? input.reach
                            : input.node->Reach(InputRangeOf(input.spec, result_, range)));
    }
    return hull;
  }

 private:
  // The values of a tile, which start again after `period` elements. A block goes on past that.
  struct Values {
    const std::byte* data = nullptr;
    int64_t width = 0;
    int64_t period = 1;
    Buffer buffer{};

    const std::byte* From(int64_t element) const { return data + (element % period * width); }
  };

  // Of the inputs that are not broadcast, the one that wants the longest reads.
  static const Input* Leader(const Formula& formula, absl::Span<const Input> inputs) {
    const Input* leader = nullptr;
    for (const Input& input : inputs) {
      if (input.spec.shape != formula.shape) continue;
      if (leader == nullptr || GrainOf(input) > GrainOf(*leader)) leader = &input;
    }
    return leader;
  }

  static int64_t GrainOf(const Input& input) {
    return CeilDiv(input.node->traits().grain, ItemSize(input.spec.dtype));
  }

  // What a tile holds for each element: a broadcast input is first read, and then spread.
  static int64_t HeldPerElement(const Formula& formula, absl::Span<const Input> inputs) {
    int64_t bytes = 0;
    for (const Input& input : inputs) {
      bytes += ItemSize(input.spec.dtype) * (input.spec.shape == formula.shape ? 1 : 2);
    }
    return bytes;
  }

  static int64_t TileElements(const Formula& formula, absl::Span<const Input> inputs) {
    const Input* const leader = Leader(formula, inputs);
    const int64_t usual =
        kTaskBytes / std::max(ItemSize(formula.input.dtype), ItemSize(formula.output.dtype));
    return std::min({std::max(usual, leader != nullptr ? GrainOf(*leader) : 0),
                     kMostTileBytes / HeldPerElement(formula, inputs),
                     ElementCount(formula.shape)});
  }

  static Traits TraitsOf(const Formula& formula, absl::Span<const Input> inputs) {
    std::vector<NodePtr> nodes;
    for (const Input& input : inputs) nodes.push_back(input.node);
    Traits traits = Beside(nodes);
    traits.size = ElementCount(formula.shape) * ItemSize(formula.output.dtype);
    traits.ways = 0;
    for (const NodePtr& node : nodes) traits.ways += node->traits().ways;
    const Input* const leader = Leader(formula, inputs);
    traits.grain = (leader != nullptr ? GrainOf(*leader) : 1) * ItemSize(formula.output.dtype);
    const auto streamed =
        std::ranges::count_if(nodes, [](const NodePtr& node) { return node->traits().streamed; });
    traits.joins += static_cast<int>(std::bit_width(std::max<uint64_t>(streamed, 1) - 1)) - 1;
    const int64_t tile = TileElements(formula, inputs);
    traits.scratch_bytes +=
        Buffer::Footprint(tile * HeldPerElement(formula, inputs)) +
        std::min(kPackingBytes, traits.size) +
        (2 * std::ssize(formula.terms) * std::min(tile, kBlockElements) * kMaxItemSize);
    return traits;
  }

  // `cuboid` is packed, from where it says. If there is a `stream`, that writes the output.
  absl::Status ReadCuboid(Cuboid cuboid, std::byte* out, RunKernel stream, const Run& run) const {
    if (cuboid.count() > tile_) {
      Cuboid rest = cuboid.SplitInHalf();
      RETURN_IF_ERROR(ReadCuboid(std::move(cuboid), out, stream, run));
      return ReadCuboid(std::move(rest), out, stream, run);
    }
    RETURN_IF_ERROR(run.CheckStop());
    absl::InlinedVector<Values, 4> values;
    for (const Input& input : inputs_) {
      ASSIGN_OR_RETURN(values.emplace_back(), ValuesOf(input, cuboid.Packed(), run));
    }
    return Compute(values, cuboid.count(), out + (cuboid.dst * width_), stream);
  }

  static absl::StatusOr<Values> ValuesOf(const Input& input, Cuboid tile, const Run& run) {
    const int64_t width = ItemSize(input.spec.dtype);
    const Cuboid box = BoxOf(input.spec, tile);
    Values found{.width = width, .period = tile.count()};
    Strides strides = StridesOf(input.spec.shape);
    bool is_packed = true;
    if (input.node->traits().resident) {
      ASSIGN_OR_RETURN(const Resident resident, input.node->Pin(run));
      const ByteRange hull = HullOf(input.spec, box);
      found.data = resident.data + (hull.begin - resident.offset);
      is_packed = hull.size() == box.count() * width;
    } else {
      ASSIGN_OR_RETURN(found.buffer, Buffer::Allocate(box.count() * width, run.buffers));
      RETURN_IF_ERROR(AsRuns(input.spec, box, [&](const Runs& runs) {
        return input.node->ReadRuns(runs, found.buffer.data(), run);
      }));
      found.data = found.buffer.data();
      for (size_t axis = 0; axis < strides.size(); ++axis) {
        strides[axis] = box.sides[axis].dst_step;
        tile.sides[axis].step = 1;
      }
    }
    if (is_packed && box.count() == tile.count()) return found;
    if (is_packed && RepeatsWhole(box, tile))
      return Repeated(found.data, width, box.count(), tile.count());

    ASSIGN_OR_RETURN(Buffer spread, Buffer::Allocate(tile.count() * width, run.buffers));
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (input.spec.shape[axis] == 1) strides[axis] = 0;
    }
    CopyCuboid(tile, width, found.data, strides, spread.data());
    return Values{spread.data(), width, tile.count(), std::move(spread)};
  }

  static absl::StatusOr<Values> Repeated(const std::byte* pattern, int64_t width, int64_t period,
                                         int64_t count) {
    ASSIGN_OR_RETURN(Buffer copies,
                     Buffer::Allocate(std::min(period - 1 + kBlockElements, count) * width));
    Repeat({pattern, static_cast<size_t>(period * width)}, copies.span());
    return Values{copies.data(), width, period, std::move(copies)};
  }

  absl::Status Compute(absl::Span<const Values> values, int64_t count, std::byte* out,
                       RunKernel stream) const {
    const std::vector<Formula::Term>& terms = formula_->terms;
    const int64_t longest = std::min(count, kBlockElements);
    absl::InlinedVector<Buffer, 4> constants(terms.size());
    for (size_t i = 0; i < terms.size(); ++i) {
      const Step& step = terms[i].step;
      if (step.first.empty()) continue;
      const int64_t width = ItemSize(step.result);
      ASSIGN_OR_RETURN(constants[i], Buffer::Allocate(2 * longest * width));
      Repeat(step.first, constants[i].span().first(longest * width));
      Repeat(step.second, constants[i].span().last(longest * width));
    }
    alignas(64) std::array<std::array<std::byte, kBlockBytes>, 2> results;
    alignas(64) std::array<std::array<std::byte, kBlockBytes>, 2> casts;
    for (int64_t done = 0; done < count; done += longest) {
      const int64_t block = std::min(longest, count - done);
      const std::byte* from = values[0].From(done);
      for (size_t i = 0; i < terms.size(); ++i) {
        const auto& [step, operand, exponent] = terms[i];
        std::byte* const to = i + 1 == terms.size() && stream == nullptr ? out + (done * width_)
                                                                         : results[i % 2].data();
        if (step.convert != nullptr) {
          step.convert(to, std::exchange(from, to), block);
          continue;
        }
        const int64_t width = ItemSize(step.result);
        const std::byte* first = operand ? values[feeds_[i].input].From(done) : constants[i].data();
        for (size_t k = 0; k < feeds_[i].casts.size(); ++k) {
          feeds_[i].casts[k].kernel(casts[k].data(), std::exchange(first, casts[k].data()), block);
        }
        using enum Formula::Term::Exponent;
        if (exponent != kNeither) {
          RETURN_IF_ERROR(CheckExponents(exponent == kValue ? from : first, width, block));
        }
        step.combine(to, std::exchange(from, to), first,
                     operand ? first : first + (longest * width), block);
      }
      if (stream != nullptr) stream(out + (done * width_), from, block * width_, {});
    }
    if (stream != nullptr) FlushStreams();
    return absl::OkStatus();
  }

  const std::shared_ptr<const Formula> formula_;
  const std::vector<Input> inputs_;
  const std::vector<Feed> feeds_;
  const TensorSpec result_;  // in the shape that the inputs broadcast to
  const int64_t width_;
  const int64_t tile_;  // elements
};

}  // namespace

ByteRange InputRangeOf(const TensorSpec& input, const TensorSpec& result, ByteRange range) {
  ByteRange hull;
  if (range.empty()) return hull;
  ForEachCuboidOf(result, range, [&](const Cuboid& cuboid) {
    hull = Hull(hull, HullOf(input, BoxOf(input, cuboid)));
    return absl::OkStatus();
  }).IgnoreError();
  return hull;
}

NodePtr MakeElementwiseNode(std::shared_ptr<const Formula> formula, NodePtr input,
                            const Wiring& wiring) {
  std::vector<ElementwiseNode::Input> inputs = {{std::move(input), formula->input}};
  std::vector<ElementwiseNode::Feed> feeds(formula->terms.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    const std::optional<Operand>& operand = formula->terms[i].operand;
    if (!operand) continue;
    const NodePtr node = wiring.operand(operand->part);
    // x * x reads x once.
    const auto same = std::ranges::find_if(inputs, [&](const ElementwiseNode::Input& known) {
      return known.node == node && known.spec == operand->spec;
    });
    feeds[i] = {static_cast<int>(same - inputs.begin()),
                CastKernels(operand->spec.dtype, formula->terms[i].step.result, false)};
    if (same == inputs.end()) inputs.push_back({node, operand->spec});
  }
  for (ElementwiseNode::Input& each : inputs) each.reach = each.node->Reach({0, each.node->size()});
  return std::make_shared<ElementwiseNode>(std::move(formula), std::move(inputs), std::move(feeds));
}

}  // namespace restride::internal
