#ifndef RESTRIDE_EXEC_STATISTIC_PASS_H_
#define RESTRIDE_EXEC_STATISTIC_PASS_H_

#include <memory>
#include <string>
#include <vector>

#include "exec/pass.h"
#include "kernels/statistic.h"

namespace restride::internal {

// A statistic of a tensor of `shape`, which is not empty, along the axes that are `reduced`.
std::shared_ptr<const Pass> MakeStatisticPass(const StatisticKernel& kernel, const Shape& shape,
                                              const std::vector<bool>& reduced, Shape output_shape,
                                              std::string description);

}  // namespace restride::internal

#endif  // RESTRIDE_EXEC_STATISTIC_PASS_H_
