// NumPy's functions of one element or two. They are steps of the current stage, unless they read
// another tensor or can fail.
#include "kernels/arithmetic.h"

#include <array>
#include <utility>
#include <variant>

#include "exec/elementwise_pass.h"
#include "ops/apply.h"
#include "plan/element.h"
#include "restride/promotion.h"

namespace restride::internal {
namespace {

using ops::BinaryFunction;
using ops::UnaryFunction;

constexpr std::array<std::string_view, 5> kUnaryNames = {"negative", "abs", "sqrt", "exp", "log"};
constexpr std::array<std::string_view, 7> kBinaryNames = {"add",   "subtract", "multiply", "divide",
                                                          "power", "minimum",  "maximum"};

template <typename Function>
absl::StatusOr<std::string> FunctionName(Function function,
                                         absl::Span<const std::string_view> names) {
  const auto number = static_cast<size_t>(function);
  if (number >= 1 && number <= names.size()) return std::string(names[number - 1]);
  return Invalid("function is %d; it must name one, such as %s", number, names[0]);
}

absl::Status CheckReal(std::string_view what, Dtype dtype) {
  if (KindOf(dtype) != Kind::kComplex) return absl::OkStatus();
  return Invalid("the %s is %s; arithmetic takes no complex numbers", what, DtypeName(dtype));
}

// The narrow floats are computed in float32, which rounds once more and to the same result.
Dtype WorkingDtype(Dtype result) {
  return KindOf(result) == Kind::kFloat && ItemSize(result) < 4 ? Dtype::kFloat32 : result;
}

// The dtype that a Python number takes beside a tensor.
Dtype DtypeOfNumber(const ops::Scalar& number, Dtype tensor) {
  if (KindOf(tensor) == Kind::kFloat || std::holds_alternative<ops::RawElement>(number))
    return tensor;
  if (std::holds_alternative<double>(number)) return Dtype::kFloat64;
  return tensor == Dtype::kBool ? Dtype::kInt64 : tensor;
}

absl::StatusOr<Dtype> ResultOf(BinaryFunction function, Dtype left, Dtype right) {
  ASSIGN_OR_RETURN(const Dtype common, PromoteDtypes({left, right}, PromotionRules::kNumpy));
  if (function == BinaryFunction::kDivide && KindOf(common) != Kind::kFloat) return Dtype::kFloat64;
  return function == BinaryFunction::kPower && common == Dtype::kBool ? Dtype::kInt8 : common;
}

// The number, rounded to the result's dtype, in the working one.
absl::StatusOr<std::vector<std::byte>> ConstantOf(const ops::Scalar& number, Dtype tensor,
                                                  Dtype result) {
  const Dtype first = std::holds_alternative<ops::RawElement>(number) ? tensor : result;
  ASSIGN_OR_ANNOTATE(Element element, ToElement(number, first), "number");
  for (const Conversion& conversion : CastKernels(first, WorkingDtype(result), false)) {
    const Element before = element;
    conversion.kernel(element.data(), before.data(), 1);
  }
  return std::vector(element.begin(), element.begin() + ItemSize(WorkingDtype(result)));
}

bool NumberIs(const ops::Scalar& number, double value) {
  return std::visit(
      [value]<typename Number>(const Number& given) {
        if constexpr (std::is_arithmetic_v<Number>) return static_cast<double>(given) == value;
        return false;
      },
      number);
}

Shape RaisedTo(size_t rank, Shape shape) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

absl::Status AppendTerm(Formula::Term term, bool operand_first, Builder& builder) {
  Shape shape = builder.shape();
  if (term.operand) {
    std::array<Shape, 2> shapes = {shape, term.operand->spec.shape};
    if (operand_first) std::swap(shapes[0], shapes[1]);
    ASSIGN_OR_RETURN(shape, BroadcastShapes(shapes));
    term.operand->spec.shape = RaisedTo(shape.size(), term.operand->spec.shape);
  }
  const Dtype dtype = builder.dtype();
  return builder.Append(MakeElementwisePass({shape,
                                             {dtype, RaisedTo(shape.size(), builder.shape())},
                                             {dtype, shape},
                                             {std::move(term)}}));
}

// The tensor has the working dtype.
absl::Status AddNumberStep(const ops::Binary& op, Formula::Term term, Builder& builder) {
  using enum Formula::Term::Exponent;
  const auto& number = std::get<ops::Scalar>(op.operand);
  if (term.exponent == kValue) return AppendTerm(std::move(term), true, builder);
  if (term.exponent == kOperand && term.step.first.back() >= std::byte{0x80}) {
    return Invalid("%s is raised to a negative power; cast it to a float first",
                   DtypeName(builder.dtype()));
  }
  // As in NumPy, these two are exact, and the root of minus infinity is NaN.
  if (op.function == BinaryFunction::kPower && !op.operand_first &&
      KindOf(builder.dtype()) == Kind::kFloat) {
    if (NumberIs(number, 0.5)) return Apply(ops::Unary{UnaryFunction::kSqrt}, builder);
    if (NumberIs(number, 2))
      return builder.AddStep({"square", builder.dtype(), SquareKernel(builder.dtype())});
  }
  return builder.AddStep(std::move(term.step));
}

}  // namespace

absl::Status Apply(const ops::Unary& op, Builder& builder) {
  ASSIGN_OR_RETURN(std::string name, FunctionName(op.function, kUnaryNames));
  Dtype result = builder.dtype();
  RETURN_IF_ERROR(CheckReal("input", result));
  const Kind kind = KindOf(result);
  if (op.function == UnaryFunction::kAbs && (kind == Kind::kBool || kind == Kind::kUnsigned))
    return absl::OkStatus();
  if (op.function >= UnaryFunction::kSqrt && kind != Kind::kFloat) {
    ASSIGN_OR_RETURN(result, PromoteDtypes({result, Dtype::kFloat16}, PromotionRules::kNumpy));
  }
  const Dtype working = WorkingDtype(result);
  const ConvertKernel kernel = UnaryKernel(op.function, working);
  if (kernel == nullptr) return Invalid("bool has no negative; cast it to a number first");
  RETURN_IF_ERROR(Apply(ops::Cast{working}, builder));
  RETURN_IF_ERROR(builder.AddStep({std::move(name), working, kernel}));
  return Apply(ops::Cast{result}, builder);
}

absl::Status Apply(const ops::Binary& op, Builder& builder) {
  Formula::Term term;
  ASSIGN_OR_RETURN(term.step.description, FunctionName(op.function, kBinaryNames));
  const Dtype dtype = builder.dtype();
  RETURN_IF_ERROR(CheckReal("input", dtype));
  const auto* const number = std::get_if<ops::Scalar>(&op.operand);
  if (const auto* const part = std::get_if<ops::PartOperand>(&op.operand)) {
    const Operand* const operand = builder.OperandOf(part->index);
    if (operand == nullptr)
      return Invalid("part %d is not among the earlier parts of a batch", part->index);
    RETURN_IF_ERROR(CheckReal("operand", operand->spec.dtype));
    term.operand = *operand;
    absl::StrAppendFormat(&term.step.description, ", with part %d", part->index);
  }
  const Dtype other = number != nullptr ? DtypeOfNumber(*number, dtype) : term.operand->spec.dtype;
  ASSIGN_OR_RETURN(const Dtype result, ResultOf(op.function, dtype, other));
  const Dtype working = term.step.result = WorkingDtype(result);
  term.step.combine = BinaryKernel(op.function, working, op.operand_first);
  if (term.step.combine == nullptr)
    return Invalid("bool cannot be subtracted from bool; cast one to a number first");
  if (op.function == BinaryFunction::kPower && KindOf(working) == Kind::kSigned) {
    term.exponent =
        op.operand_first ? Formula::Term::Exponent::kValue : Formula::Term::Exponent::kOperand;
  }
  RETURN_IF_ERROR(Apply(ops::Cast{working}, builder));
  if (number != nullptr) {
    ASSIGN_OR_RETURN(term.step.first, ConstantOf(*number, dtype, result));
    term.step.second = term.step.first;
    RETURN_IF_ERROR(AddNumberStep(op, std::move(term), builder));
  } else {
    RETURN_IF_ERROR(AppendTerm(std::move(term), op.operand_first, builder));
  }
  return Apply(ops::Cast{result}, builder);
}

}  // namespace restride::internal
