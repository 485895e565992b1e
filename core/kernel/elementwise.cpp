// The graph's unary and binary ops in kernel IR.
#include <limits>

#include "core/graph/graph.h"
#include "core/kernel/builder_state.h"
#include "core/kernel/math.h"

namespace vkc::ir {
namespace {

Value square_root(Value x) {
  const Value root = emit_like(Op::Sqrt, x);
  return select(x < 0, std::numeric_limits<double>::quiet_NaN(), root);
}

Value unary_on_float(UnaryOp op, Value x) {
  switch (op) {
    case UnaryOp::Neg: return -x;
    case UnaryOp::Abs: return emit_like(Op::Abs, x);
    case UnaryOp::Exp: return math::exp(x);
    case UnaryOp::Expm1: return math::expm1(x);
    case UnaryOp::Log: return math::log(x);
    case UnaryOp::Log1p: return math::log1p(x);
    case UnaryOp::Sqrt: return square_root(x);
    case UnaryOp::Rsqrt: return 1 / square_root(x);
    case UnaryOp::Sin: return math::sin(x);
    case UnaryOp::Cos: return math::cos(x);
    case UnaryOp::Tanh: return math::tanh(x);
    case UnaryOp::Erf: return math::erf(x);
    case UnaryOp::Floor: return emit_like(Op::Floor, x);
    case UnaryOp::Ceil: return emit_like(Op::Ceil, x);
    case UnaryOp::Trunc: return emit_like(Op::Trunc, x);
    case UnaryOp::RoundEven: return emit_like(Op::RoundEven, x);
    case UnaryOp::IsNan: return math::is_nan(x);
    default: throw std::logic_error("kernel builder: this op takes no floats");
  }
}

Value unary_on_integer(UnaryOp op, Value x) {
  switch (op) {
    case UnaryOp::Neg: return -x;
    case UnaryOp::Abs: return is_signed(x.type()) ? max(x, -x) : x;
    case UnaryOp::Not: return ~x;
    case UnaryOp::Floor:
    case UnaryOp::Ceil:
    case UnaryOp::Trunc:
    case UnaryOp::RoundEven: return x;
    case UnaryOp::IsNan: return x.builder()->boolean(false);
    default: throw std::logic_error("kernel builder: this op takes only floats");
  }
}

// `a` if it is NaN or `a_is_better`, and otherwise `b`, which may be NaN itself.
Value prefer_nan(Value a, Value b, Value a_is_better) {
  if (!a.builder()->features().float_controls) a_is_better = a_is_better && !math::is_nan(b);
  return select(a_is_better || math::is_nan(a), a, b);
}

Value divide_integers(Value a, Value b) {
  const Value by_zero = b == 0;
  if (!is_signed(a.type())) return a / select(by_zero, 1, b);
  const Value negates = b == -1;
  const Value quotient = a / select(by_zero || negates, 1, b);
  return select(negates, -a, quotient);
}

Value shift(BinaryOp op, Value a, Value count) {
  const int last = 8 * byte_size(a.type()) - 1;
  const Value in_range = (count & ~last) == 0;
  if (op == BinaryOp::ShiftRight && is_signed(a.type())) return a >> select(in_range, count, last);
  count = count & last;
  return select(in_range, op == BinaryOp::ShiftLeft ? a << count : a >> count, 0);
}

}  // namespace

bool supports(const KernelFeatures& features, DType dtype) {
  // The functions on f64 work on its bits.
  if (dtype == DType::F64) return features.float64 && features.int64;
  return dtype != DType::I64 || features.int64;
}

Value unary(UnaryOp op, Value x) {
  require(x.builder(), "an operation has only literals");
  return is_float(x.type()) ? unary_on_float(op, x) : unary_on_integer(op, x);
}

Value binary(BinaryOp op, Value a, Value b) {
  unify(a, b);
  const bool real = is_float(a.type());
  const bool logical = a.type() == Type::Bool;
  switch (op) {
    case BinaryOp::Add: return logical ? a | b : a + b;
    case BinaryOp::Sub: return logical ? a ^ b : real ? math::subtract(a, b) : a - b;
    case BinaryOp::Mul: return logical ? a & b : real ? math::multiply(a, b) : a * b;
    case BinaryOp::Div: return real ? math::divide(a, b) : divide_integers(a, b);
    case BinaryOp::Rem: return real ? math::fmod(a, b) : a - divide_integers(a, b) * b;
    case BinaryOp::Pow: return math::pow(a, b);
    case BinaryOp::Atan2: return math::atan2(a, b);
    case BinaryOp::Min: return logical ? a & b : real ? prefer_nan(a, b, a < b) : min(a, b);
    case BinaryOp::Max: return logical ? a | b : real ? prefer_nan(a, b, a > b) : max(a, b);
    case BinaryOp::And: return a & b;
    case BinaryOp::Or: return a | b;
    case BinaryOp::Xor: return a ^ b;
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRight: return shift(op, a, b);
    case BinaryOp::Equal: return a == b;
    case BinaryOp::NotEqual: return a != b;
    case BinaryOp::Less: return a < b;
    case BinaryOp::LessEqual: return a <= b;
  }
  throw std::logic_error("kernel builder: no such op");
}

}  // namespace vkc::ir
