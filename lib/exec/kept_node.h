#ifndef RESTRIDE_EXEC_KEPT_NODE_H_
#define RESTRIDE_EXEC_KEPT_NODE_H_

#include "exec/node.h"

namespace restride::internal {

// Reads all of `input` when any of it is first needed, and holds it in memory from then on. It
// shows no needs, so an input that has any must be scheduled by itself.
NodePtr MakeKeptNode(NodePtr input);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_KEPT_NODE_H_
