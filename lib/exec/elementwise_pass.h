// Steps on single elements, of which some combine them with other tensors. What needs no other
// tensor is a step of a strided pass, and moves here only to join such a pass beside it.
#ifndef RESTRIDE_EXEC_ELEMENTWISE_PASS_H_
#define RESTRIDE_EXEC_ELEMENTWISE_PASS_H_

#include <memory>

#include "exec/elementwise_node.h"
#include "exec/pass.h"

namespace restride::internal {

std::shared_ptr<const Pass> MakeElementwisePass(Formula formula);

// Pass::FoldedWith, if one of the two is such a pass and the other only changes values.
std::shared_ptr<const Pass> FoldElementwise(const Pass& first, const Pass& second);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_ELEMENTWISE_PASS_H_
