// The job of both programs: crop two images, swap red and blue, and put the channels first.
#ifndef RESTRIDE_TESTS_DEPLOY_CONSUMER_JOB_H_
#define RESTRIDE_TESTS_DEPLOY_CONSUMER_JOB_H_

#include <cstddef>
#include <iostream>
#include <vector>

#include "absl/status/status.h"
#include "restride/ops.h"
#include "restride/shape.h"

struct Job {
  Job() : data(*restride::ByteCount(spec)) {
    for (size_t i = 0; i < data.size(); ++i) data[i] = static_cast<std::byte>(i);
  }

  restride::TensorSpec spec = {restride::Dtype::kUint8, {2, 4, 4, 3}};
  std::vector<std::byte> data;
  std::vector<restride::Operation> operations = {restride::ops::SliceByExpression{":, 1:3, 1:3"},
                                                 restride::ops::Reverse{.axes = {3}},
                                                 restride::ops::Transpose{{0, 3, 1, 2}}};
};

inline void Print(const restride::TensorSpec& spec, const std::vector<std::byte>& data) {
  std::cout << restride::ToString(spec) << "\n";
  for (const std::byte value : data) std::cout << static_cast<int>(value) << " ";
  std::cout << "\n";
}

inline int Fail(const absl::Status& status) {
  std::cerr << status << "\n";
  return 1;
}

#endif  // RESTRIDE_TESTS_DEPLOY_CONSUMER_JOB_H_
