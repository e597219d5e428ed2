#include "client/cli/statistics.h"

#include <algorithm>
#include <cmath>

namespace restride::cli {
namespace {

// In two passes, and relative to the first value, so that a large mean does not drown the spread.
template <typename Real, typename T>
Moments MomentsIn(const std::vector<T>& values) {
  const auto origin = static_cast<Real>(values[0]);
  Real sum = 0;
  for (const T value : values) sum += static_cast<Real>(value) - origin;
  const Real shift = sum / static_cast<Real>(values.size());
  Real squares = 0;
  for (const T value : values) {
    const Real distance = static_cast<Real>(value) - origin - shift;
    squares += distance * distance;
  }
  return {std::ssize(values), static_cast<long double>(origin) + shift, squares};
}

template <typename T>
Moments MomentsOf(const std::vector<T>& values) {
  if (values.empty()) return {};
  const Moments quick = MomentsIn<double>(values);
  return std::isfinite(quick.squares) ? quick : MomentsIn<long double>(values);
}

}  // namespace

void Moments::Merge(const Moments& other) {
  if (other.count == 0) return;
  const long double distance = other.mean - mean;
  const long double share = static_cast<long double>(other.count) / (count + other.count);
  mean += distance * share;
  squares += other.squares + (distance * distance * share * count);
  count += other.count;
}

template <typename T>
void Statistics::AddAll(const std::vector<T>& values) {
  std::vector<T> finite = values;
  std::erase_if(finite, [](T value) { return !std::isfinite(value); });
  if (finite.size() < values.size()) {
    nan_count_ += std::ranges::count_if(values, [](T value) { return std::isnan(value); });
    inf_count_ += std::ranges::count_if(values, [](T value) { return std::isinf(value); });
  }
  if (finite.empty()) return;
  T least = min_ ? std::get<T>(*min_) : finite[0];
  T most = max_ ? std::get<T>(*max_) : finite[0];
  for (const T value : finite) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  min_ = least;
  max_ = most;
  real_.Merge(MomentsOf(finite));
}

void Statistics::AddAll(const std::vector<std::complex<double>>& values) {
  std::vector<double> real;
  std::vector<double> imaginary;
  for (const std::complex<double> value : values) {
    if (std::isnan(value.real()) || std::isnan(value.imag())) {
      ++nan_count_;
    } else if (std::isinf(value.real()) || std::isinf(value.imag())) {
      ++inf_count_;
    } else {
      real.push_back(value.real());
      imaginary.push_back(value.imag());
    }
  }
  real_.Merge(MomentsOf(real));
  imaginary_.Merge(MomentsOf(imaginary));
}

void Statistics::Add(const Elements& block) {
  std::visit([this](const auto& values) { AddAll(values); }, block);
}

std::complex<double> Statistics::mean() const {
  return {static_cast<double>(real_.mean), static_cast<double>(imaginary_.mean)};
}

double Statistics::deviation() const {
  return static_cast<double>(std::sqrt((real_.squares + imaginary_.squares) / real_.count));
}

}  // namespace restride::cli
