#ifndef RESTRIDE_TENSOR_STORED_TENSOR_H_
#define RESTRIDE_TENSOR_STORED_TENSOR_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "restride/ops.h"
#include "restride/shape.h"

namespace restride::internal {

// What a stored array's attributes say that its numbers stand for; see ops::Unpack.
struct Packing {
  Dtype stored;  // the array's own, or that of the other sign
  std::vector<double> missing{};
  std::optional<double> scale{};
  std::optional<double> offset{};
  bool is_single = false;  // those two were given as float32
  std::string fault{};     // if the attributes cannot be followed, why not
};

// A tensor, and how its bytes lie in a file or a join. The plan undoes every kind of order.
struct StoredTensor {
  TensorSpec spec;
  bool fortran_order = false;
  bool big_endian = false;
  int64_t offset = 0;  // of the first byte
  // For a picture that is stored turned: whether its first two axes are swapped, and then which of
  // the tensor's axes run backwards.
  bool swapped = false;
  std::vector<int64_t> reversed_axes{};
  // If there are extents, the tensor is cut into them along this axis, and the parts lie end to
  // end.
  int cut_axis = 0;
  Shape cut_extents{};

  // For float64 values that are stored as other numbers: value = stored * slope + intercept.
  struct Scaling {
    Dtype stored;
    double slope;
    double intercept;
  };
  std::optional<Scaling> scaling{};

  // For a tensor that is a box of the stored picture, resized; see ops/draft.h. The picture is
  // turned first, and all of this describes it after that.
  struct Draft {
    Shape shape;
    std::array<double, 2> begin;  // of the box's rows and columns
    std::array<double, 2> end;
    ops::ResizeMethod method;  // not nearest
    bool antialias;
  };
  std::optional<Draft> draft{};

  bool palette_indices = false;  // whether any of the values are such; see ops/palette.h

  std::shared_ptr<const Packing> packing{};  // null if there are no such attributes

  TensorSpec stored_spec() const {
    return {scaling ? scaling->stored : spec.dtype, draft ? draft->shape : spec.shape};
  }
};

}  // namespace restride::internal

#endif  // RESTRIDE_TENSOR_STORED_TENSOR_H_
