#ifndef RESTRIDE_CLIENT_CLI_STATISTICS_H_
#define RESTRIDE_CLIENT_CLI_STATISTICS_H_

#include <complex>
#include <cstdint>
#include <optional>
#include <vector>

#include "client/cli/elements.h"

namespace restride::cli {

// The mean and spread of some real numbers.
struct Moments {
  void Merge(const Moments& other);

  int64_t count = 0;
  long double mean = 0;
  long double squares = 0;  // the sum of the squared distances from the mean
};

// Of a tensor that arrives in blocks. NaNs and infinities are counted, and otherwise left out.
class Statistics {
 public:
  void Add(const Elements& block);

  int64_t finite_count() const { return real_.count; }
  int64_t nan_count() const { return nan_count_; }
  int64_t inf_count() const { return inf_count_; }

  // Absent without a finite value, and for complex numbers, which have no order.
  const std::optional<Element>& min() const { return min_; }
  const std::optional<Element>& max() const { return max_; }

  // These need a finite value. The deviation is that of the population, as in numpy.std.
  std::complex<double> mean() const;
  double deviation() const;

 private:
  template <typename T>
  void AddAll(const std::vector<T>& values);
  void AddAll(const std::vector<std::complex<double>>& values);

  int64_t nan_count_ = 0;
  int64_t inf_count_ = 0;
  std::optional<Element> min_, max_;
  Moments real_, imaginary_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_STATISTICS_H_
