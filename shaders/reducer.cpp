#include "shaders/reducer.h"

#include <limits>

#include "shaders/fused_kernel.h"

namespace vkc {

using ir::Type;
using ir::Value;

Reducer::Reducer(ir::Builder& builder, ReduceOp op, DType dtype)
    : builder_(builder),
      op_(op),
      dtype_(dtype),
      type_(dtype == DType::Bool ? Type::I32 : ir::value_type(dtype)),
      value_(builder.variable(identity())) {
  if (finds_position()) position_ = builder.variable(builder.u32(UINT32_MAX));
  if (op == ReduceOp::Sum && is_floating(dtype)) lost_ = builder.variable(identity());
}

Value Reducer::identity() const {
  if (op_ == ReduceOp::Sum) return builder_.constant(type_, 0);
  if (op_ == ReduceOp::Product) return builder_.constant(type_, 1);
  const bool highest = binary_form(op_) == BinaryOp::Min;
  if (ir::is_float(type_)) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return builder_.constant(type_, highest ? infinity : -infinity);
  }
  if (type_ == Type::I64) return builder_.i64(highest ? INT64_MAX : INT64_MIN);
  return builder_.i32(highest ? INT32_MAX : INT32_MIN);
}

Partial Reducer::element(Value value, Value position) const {
  return {ir::cast(value, type_), finds_position() ? position : Value()};
}

Partial Reducer::combine(const Partial& a, const Partial& b) const {
  if (!finds_position()) return {ir::binary(binary_form(op_), a.value, b.value), {}};
  Value better = op_ == ReduceOp::ArgMin ? b.value < a.value : a.value < b.value;
  Value tied = a.value == b.value;
  if (ir::is_float(type_)) {
    const Value a_is_nan = ir::unary(UnaryOp::IsNan, a.value);
    const Value b_is_nan = ir::unary(UnaryOp::IsNan, b.value);
    const Value only_b_is_nan = !a_is_nan && b_is_nan;
    better = better || only_b_is_nan;
    tied = tied || (a_is_nan && b_is_nan);
  }
  const Value take_b = better || (tied && b.position < a.position);
  return {ir::select(take_b, b.value, a.value), ir::select(take_b, b.position, a.position)};
}

Partial Reducer::across_subgroup(Partial partial) const {
  if (!finds_position()) return {builder_.subgroup_reduce(binary_form(op_), partial.value), {}};
  for (uint32_t mask = 1; mask < builder_.features().subgroup_size; mask *= 2) {
    partial = combine(partial, {builder_.shuffle_xor(partial.value, mask),
                                builder_.shuffle_xor(partial.position, mask)});
  }
  return partial;
}

void Reducer::accumulate(const Partial& partial) {
  const Partial before{value_.get(), position_ ? position_->get() : Value()};
  const Partial after = combine(before, partial);
  value_.set(after.value);
  if (position_) position_->set(after.position);
  if (lost_) *lost_ += (before.value - after.value) + partial.value;
}

Partial Reducer::accumulated() const {
  const Value value = value_.get();
  if (!lost_) return {value, position_ ? position_->get() : Value()};
  // An infinite sum makes the correction NaN.
  const Value corrected = value + lost_->get();
  return {ir::select(ir::unary(UnaryOp::IsNan, corrected), value, corrected), {}};
}

Value Reducer::result(const Partial& partial) const {
  if (finds_position()) return ir::cast(partial.position, Type::I64);
  return dtype_ == DType::Bool ? partial.value != 0 : partial.value;
}

}  // namespace vkc
