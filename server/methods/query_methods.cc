// The RPCs that answer from shapes alone.
#include <vector>

#include "base/errors.h"
#include "layouts/layout.h"
#include "restride/promotion.h"
#include "restride/v1/service.pb.h"
#include "server/methods/methods.h"
#include "tensor/extents.h"
#include "wire/convert.h"

namespace restride::server {
namespace {

using internal::Invalid;

void SetFormats(FormatPair formats, v1::InferFormatResponse& response) {
  response.set_base_format(wire::ToWire(formats.base));
  response.set_storage_format(wire::ToWire(formats.storage));
}

void SetStorageShape(const Shape& shape, v1::InferFormatResponse& response) {
  *response.mutable_storage_shape()->mutable_extents() = wire::ToWire(shape);
}

absl::Status Infer(const v1::InferFormatRequest& request, v1::InferFormatResponse& response) {
  const std::optional<Dtype> dtype = wire::FromWire(request.dtype());
  const Format format = wire::FromWire(request.format()).value_or(Format::kNd);
  const TensorSpec spec{dtype.value_or(Dtype::kUint8), wire::FromWire(request.shape())};
  const Shape base_shape = wire::FromWire(request.base_shape());
  RETURN_IF_ERROR(internal::CheckExtents(spec.shape));
  RETURN_IF_ERROR(internal::Annotate(internal::CheckExtents(base_shape), "base_shape"));

  switch (request.query()) {
    case v1::FORMAT_QUERY_BASE_FORMAT:
      response.set_base_format(wire::ToWire(BaseFormat(spec.shape)));
      break;
    case v1::FORMAT_QUERY_FORMAT_UNIT: {
      ASSIGN_OR_RETURN(const FormatPair formats, FormatUnit(spec.shape, format));
      SetFormats(formats, response);
      break;
    }
    case v1::FORMAT_QUERY_STORAGE_FORMAT: {
      ASSIGN_OR_RETURN(const Format storage, StorageFormat(spec.shape, format));
      response.set_storage_format(wire::ToWire(storage));
      break;
    }
    case v1::FORMAT_QUERY_STORAGE_SHAPE:
    case v1::FORMAT_QUERY_STORAGE_SHAPE_FOR_CONVERSION: {
      const auto rule = request.query() == v1::FORMAT_QUERY_STORAGE_SHAPE
                            ? StorageShape
                            : StorageShapeForConversion;
      ASSIGN_OR_RETURN(const Shape shape, rule(spec, format));
      SetStorageShape(shape, response);
      break;
    }
    case v1::FORMAT_QUERY_FORMAT_WHEN_CONTIGUOUS:
      response.set_storage_format(wire::ToWire(FormatWhenContiguous(
          format, base_shape, spec.shape, !request.has_has_data() || request.has_data())));
      break;
    case v1::FORMAT_QUERY_DEFINITE_AFTER_RESHAPE: {
      ASSIGN_OR_RETURN(const bool definite, DefiniteAfterReshape(format, spec.shape));
      response.set_definite_after_reshape(definite);
      break;
    }
    default: {
      ASSIGN_OR_RETURN(const InferredFormat inferred, InferFormat(spec, format));
      SetFormats(inferred.formats, response);
      SetStorageShape(inferred.storage_shape, response);
    }
  }
  const Format stored = wire::FromWire(response.storage_format()).value_or(format);
  if (!dtype && response.has_storage_shape() && internal::IsFractalNz(stored)) {
    return Invalid("dtype is unspecified; the storage shape of %s needs one", FormatName(stored));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ServePromoteShapes(Call& call) {
  v1::PromoteShapesRequest request;
  RETURN_IF_ERROR(call.ReadRequest(request));
  std::vector<Shape> shapes;
  for (const v1::Shape& shape : request.shapes()) shapes.push_back(wire::FromWire(shape.extents()));
  std::vector<Dtype> dtypes;
  for (int i = 0; i < request.dtypes_size(); ++i) {
    const std::optional<Dtype> dtype = wire::FromWire(request.dtypes(i));
    if (!dtype) return Invalid("promote: dtypes[%d] is unspecified; it must name a dtype", i);
    dtypes.push_back(*dtype);
  }

  v1::PromoteShapesResponse response;
  ASSIGN_OR_ANNOTATE(const Shape shape, BroadcastShapes(shapes), "promote");
  *response.mutable_shape() = wire::ToWire(shape);
  if (!dtypes.empty()) {
    const PromotionRules rules = request.rules() == v1::PROMOTION_RULES_NUMPY
                                     ? PromotionRules::kNumpy
                                     : PromotionRules::kTorch;
    ASSIGN_OR_ANNOTATE(const Dtype dtype, PromoteDtypes(dtypes, rules), "promote");
    response.set_dtype(wire::ToWire(dtype));
  }
  return call.Reply(response);
}

absl::Status ServeInferFormat(Call& call) {
  v1::InferFormatRequest request;
  RETURN_IF_ERROR(call.ReadRequest(request));
  v1::InferFormatResponse response;
  RETURN_IF_ERROR(internal::Annotate(Infer(request, response), "infer_format"));
  return call.Reply(response);
}

}  // namespace restride::server
