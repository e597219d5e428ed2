#include "ops/apply.h"

namespace restride::internal {

absl::Status Apply(const ops::ReverseSequence& op, Builder& builder) {
  ASSIGN_OR_ANNOTATE(const int batch, CanonicalAxis(op.batch_axis, builder.rank()), "batch_axis");
  ASSIGN_OR_ANNOTATE(const int seq, CanonicalAxis(op.seq_axis, builder.rank()), "seq_axis");
  if (batch == seq) {
    return Invalid("batch_axis %d and seq_axis %d are the same axis; they must differ",
                   op.batch_axis, op.seq_axis);
  }
  const Shape& shape = builder.shape();
  if (std::ssize(op.lengths) != shape[batch]) {
    return Invalid("lengths has %d items; batch_axis %d of shape %s needs %d", op.lengths.size(),
                   op.batch_axis, ToString(shape), shape[batch]);
  }
  for (size_t row = 0; row < op.lengths.size(); ++row) {
    if (op.lengths[row] < 0 || op.lengths[row] > shape[seq]) {
      return Invalid("lengths[%d] is %d; seq_axis %d of shape %s allows 0 to %d", row,
                     op.lengths[row], op.seq_axis, ToString(shape), shape[seq]);
    }
  }
  builder.ReverseSequences(batch, seq, op.lengths);
  return absl::OkStatus();
}

}  // namespace restride::internal
