#include "sources/hdf5_padding.h"

#include <memory>
#include <utility>

#include "base/errors.h"
#include "exec/strided_node.h"
#include "plan/builder.h"

namespace restride::internal {
namespace {

// Stages as a source. The schedule asks a source for its chunks, which a stage does not pass on.
class PaddedNode final : public Node {
 public:
  PaddedNode(NodePtr stages, const ChunkSource* chunks)
      : Node(stages->traits()), stages_(std::move(stages)), chunks_(chunks) {}

  const ChunkSource* chunks() const override { return chunks_; }

  absl::Status Read(int64_t offset, absl::Span<std::byte> out, const Run& run) const override {
    return stages_->Read(offset, out, run);
  }
  absl::Status ReadRuns(const Runs& runs, std::byte* out, const Run& run) const override {
    return stages_->ReadRuns(runs, out, run);
  }
  absl::Status Foresee(ByteRange range, ChunkVisitor visit) const override {
    return stages_->Foresee(range, visit);
  }
  absl::Status ForeseeRuns(const Runs& runs, ChunkVisitor visit) const override {
    return stages_->ForeseeRuns(runs, visit);
  }
  int64_t Cut(ByteRange wanted) const override { return stages_->Cut(wanted); }

 private:
  const NodePtr stages_;
  const ChunkSource* const chunks_;  // owned below `stages_`
};

}  // namespace

absl::StatusOr<NodePtr> PadChunked(NodePtr written, const TensorSpec& spec, const Shape& shape,
                                   const Element& padding) {
  Builder builder(spec, Unmetered);
  for (int axis = 0; axis < builder.rank(); ++axis) {
    const int64_t missing = shape[axis] - spec.shape[axis];
    if (missing > 0) RETURN_IF_ERROR(builder.PadAxis(axis, 0, missing, padding));
  }
  ASSIGN_OR_RETURN(Program built, std::move(builder).Finish());
  const auto program = std::make_shared<const Program>(std::move(built));
  const ChunkSource* const chunks = written->chunks();
  NodePtr node = std::move(written);
  for (const Stage& stage : program->stages) {
    node = MakeStridedNode({program, &stage}, std::move(node));
  }
  return std::make_shared<PaddedNode>(std::move(node), chunks);
}

}  // namespace restride::internal
