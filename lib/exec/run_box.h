#ifndef RESTRIDE_EXEC_RUN_BOX_H_
#define RESTRIDE_EXEC_RUN_BOX_H_

#include <cstddef>
#include <string>

#include "exec/node.h"
#include "plan/stage.h"

namespace restride::internal {

// Produces the elements of `box`, which is all or part of one of the stage's pieces. `output` and
// `input` point at the elements whose dst and src are 0; a fill does not use `input`. Fails only if
// the run is stopped.
absl::Status RunBox(const Stage& stage, const Piece& box, std::byte* output, const std::byte* input,
                    bool bypass_cache, const Run& run);

// Which loop would read the input of a box that is no fill, for people.
std::string DescribeKernel(const Stage& stage, const Piece& box);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_RUN_BOX_H_
