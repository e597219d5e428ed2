#ifndef RESTRIDE_EXEC_BLOCK_NODE_H_
#define RESTRIDE_EXEC_BLOCK_NODE_H_

#include <memory>
#include <vector>

#include "exec/node.h"
#include "exec/source.h"

namespace restride::internal {

// A tensor that is a grid of the source's blocks, numbered in C order. The last of them may reach
// past its edges. `axis_order` has the tensor's axis for each axis of a block, or is empty if they
// are the same.
NodePtr MakeBlockNode(TensorSpec spec, std::unique_ptr<const Source> source,
                      const std::vector<int>& axis_order = {});

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_BLOCK_NODE_H_
