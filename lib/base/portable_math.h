// Functions whose bits are the same on every machine, which those of the C library are not. They
// use only the four operations and the square root, and are good to a few units in the last place.
#ifndef RESTRIDE_BASE_PORTABLE_MATH_H_
#define RESTRIDE_BASE_PORTABLE_MATH_H_

namespace restride::internal::portable {

// For any number but NaN.
double Exp(double x);

// For a finite number above 0.
double Log(double x);

// For a finite angle. They are exact at right angles.
double SinDegrees(double degrees);
double CosDegrees(double degrees);

}  // namespace restride::internal::portable

#endif  // RESTRIDE_BASE_PORTABLE_MATH_H_
