#ifndef RESTRIDE_EXEC_STRIDED_PASS_H_
#define RESTRIDE_EXEC_STRIDED_PASS_H_

#include <string>
#include <utility>

#include "exec/pass.h"
#include "plan/stage.h"

namespace restride::internal {

class StridedPass final : public Pass {
 public:
  explicit StridedPass(Stage stage) : stage_(std::move(stage)) {}

  const Stage& stage() const { return stage_; }

  const TensorSpec& output() const override { return stage_.output; }
  int64_t memory_bytes() const override { return Footprint(stage_); }
  bool is_identity() const override { return IsIdentity(stage_); }
  std::shared_ptr<const Pass> FoldedWith(const Pass& next) const override;
  Estimate Meet(const Demand& demand, Input input) const override;
  absl::StatusOr<NodePtr> MakeNode(NodePtr input, const Wiring& wiring) const override;
  std::string Describe() const override;

 private:
  const Stage stage_;
};

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_STRIDED_PASS_H_
