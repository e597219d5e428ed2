// Between the contract's messages and the library's types.
#ifndef RESTRIDE_WIRE_CONVERT_H_
#define RESTRIDE_WIRE_CONVERT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "restride/batch.h"
#include "restride/ops.h"
#include "restride/v1/batch.pb.h"
#include "restride/v1/operations.pb.h"
#include "restride/v1/tensor.pb.h"

namespace restride::wire {

using Int64List = google::protobuf::RepeatedField<int64_t>;
using OperationList = google::protobuf::RepeatedPtrField<v1::Operation>;

inline std::vector<int64_t> FromWire(const Int64List& list) { return {list.begin(), list.end()}; }
inline Int64List ToWire(absl::Span<const int64_t> list) { return {list.begin(), list.end()}; }

// Absent for the unspecified value, and for one from a later release.
std::optional<Dtype> FromWire(v1::Dtype dtype);
std::optional<Format> FromWire(v1::Format format);
inline v1::Dtype ToWire(Dtype dtype) { return static_cast<v1::Dtype>(dtype); }
inline v1::Format ToWire(Format format) { return static_cast<v1::Format>(format); }

absl::StatusOr<Dtype> RequiredDtype(v1::Dtype dtype);

// Fails unless the spec passes ByteCount.
absl::StatusOr<TensorSpec> SpecFromWire(v1::Dtype dtype, const Int64List& shape);

// For any message with the fields `dtype` and `shape`.
template <typename Message>
void SetSpec(const TensorSpec& spec, Message& message) {
  message.set_dtype(ToWire(spec.dtype));
  *message.mutable_shape() = ToWire(spec.shape);
}

// These refuse only what the library's types cannot express, such as a missing field.
absl::StatusOr<Operation> FromWire(const v1::SliceOp& op);
absl::StatusOr<Operation> FromWire(const v1::ReverseOp& op);
absl::StatusOr<Operation> FromWire(const v1::ReverseSequenceOp& op);
absl::StatusOr<std::vector<Operation>> FromWire(const OperationList& operations);
OperationList ToWire(absl::Span<const Operation> operations);
absl::StatusOr<std::vector<Part>> PartsFromWire(const v1::Batch& batch);
v1::Part ToWire(const Part& part);

ops::Scalar FromWire(const v1::Scalar& scalar);
ops::Rescale FromWire(const v1::RescaleOp& op);
ops::SliceByBounds FromWire(const v1::SliceBounds& bounds);
v1::SliceBounds ToWire(const ops::SliceByBounds& bounds);

}  // namespace restride::wire

#endif  // RESTRIDE_WIRE_CONVERT_H_
