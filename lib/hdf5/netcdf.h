// The conventions by which NetCDF-4 keeps its variables and dimensions in datasets.
#ifndef RESTRIDE_HDF5_NETCDF_H_
#define RESTRIDE_HDF5_NETCDF_H_

#include <hdf5.h>

#include <cstdint>
#include <map>
#include <string>
#include <variant>

#include "hdf5/protocol.h"

namespace restride::hdf5 {

// Whether the dataset only stands for a dimension that has no variable.
bool IsBareDimension(hid_t location, const std::string& path, hid_t links = H5P_DEFAULT);

// A variable that has a dimension's name, but is not its coordinate, is stored under another name.
std::string NonCoordinatePath(const std::string& name);
// The reverse. Any other path stays as it is.
std::string VariableName(const std::string& path);

bool IsGrowingVariable(hid_t dataset);

// The length of an unlimited dimension is stored nowhere: it is that of its longest variable.
class UnlimitedDimensions {
 public:
  // The reference to its dataset, or its number.
  using Dimension = std::variant<hobj_ref_t, int64_t>;

  // For every dataset of the file.
  void Add(hid_t dataset);

  // Gives a growing variable the lengths of its dimensions, and the value that makes up for them.
  void Extend(hid_t dataset, Dataset& variable) const;

 private:
  int64_t Longest(const Dimension& dimension) const;

  std::map<Dimension, Dimension> aliases_;
  std::map<Dimension, int64_t> longest_;  // among the variables that call it so
};

}  // namespace restride::hdf5

#endif  // RESTRIDE_HDF5_NETCDF_H_
