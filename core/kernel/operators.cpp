#include <initializer_list>

#include "core/kernel/builder_state.h"

namespace vkc::ir {
namespace {

Builder& builder_of(std::initializer_list<Value> values) {
  for (const Value& value : values) {
    if (value.builder()) return *value.builder();
  }
  throw std::logic_error("kernel builder: an operation has only literals");
}

Value arithmetic(Op op, Value a, Value b) {
  unify(a, b);
  require(a.type() != Type::Bool, "arithmetic takes numbers");
  return emit_like(op, a, b);
}

Value bitwise(Op op, Value a, Value b) {
  unify(a, b);
  require(!is_float(a.type()), "bit operations take no floats");
  return emit_like(op, a, b);
}

Value shift(Op op, Value a, Value count) {
  if (a.builder() && count.builder()) count = convert(count, a.type());
  unify(a, count);
  require(is_int(a.type()), "shifts take integers");
  return emit_like(op, a, count);
}

Value compare(Op op, Value a, Value b) {
  Builder& builder = unify(a, b);
  if (a.type() == Type::Bool) {
    if (op == Op::Equal) return !(a ^ b);
    if (op == Op::NotEqual) return a ^ b;
    return op == Op::Less ? !a && b : !a || b;
  }
  const Value operands[] = {a, b};
  return builder.emit(op, Type::Bool, operands);
}

}  // namespace

Builder& unify(Value& a, Value& b) {
  Builder& builder = builder_of({a, b});
  const Type type = (a.builder() ? a : b).type();
  a = builder.constant(type, a);
  b = builder.constant(type, b);
  return builder;
}

Value emit_like(Op op, Value x) { return builder_of({x}).emit(op, x.type(), {&x, 1}); }

Value emit_like(Op op, Value a, Value b) {
  Builder& builder = unify(a, b);
  const Value operands[] = {a, b};
  return builder.emit(op, a.type(), operands);
}

Value convert(Value x, Type type) { return builder_of({x}).emit(Op::Convert, type, {&x, 1}); }

Value bitcast(Value x, Type type) {
  require(x.type() != Type::Bool && type != Type::Bool && byte_size(x.type()) == byte_size(type),
          "a bitcast is between numbers of one size");
  return builder_of({x}).emit(Op::Bitcast, type, {&x, 1});
}

Value cast(Value x, Type type) {
  Builder& builder = builder_of({x});
  if (x.type() == type) return x;
  if (type == Type::Bool) return x != 0;
  if (x.type() == Type::Bool) return select(x, builder.constant(type, 1), 0);
  if (!is_float(x.type()) || is_float(type)) return convert(x, type);
  const Value whole = emit_like(Op::Trunc, x);
  const int64_t lowest = type == Type::U32 ? 0 : type == Type::I32 ? INT32_MIN : INT64_MIN;
  const double past_highest = type == Type::U32 ? 0x1p32 : -static_cast<double>(lowest);
  const Value above = whole >= lowest;
  return convert(select(above && whole < past_highest, whole, lowest), type);
}

Value operator+(Value a, Value b) { return arithmetic(Op::Add, a, b); }
Value operator-(Value a, Value b) { return arithmetic(Op::Sub, a, b); }
Value operator*(Value a, Value b) { return arithmetic(Op::Mul, a, b); }
Value operator/(Value a, Value b) { return arithmetic(Op::Div, a, b); }

Value operator%(Value a, Value b) {
  unify(a, b);
  require(is_int(a.type()), "% takes integers");
  // Vulkan leaves the remainder of negative numbers undefined.
  return is_signed(a.type()) ? a - a / b * b : emit_like(Op::Rem, a, b);
}

Value operator-(Value x) {
  require(x.type() != Type::Bool, "arithmetic takes numbers");
  return emit_like(Op::Neg, x);
}

Value operator~(Value x) {
  require(!is_float(x.type()), "bit operations take no floats");
  return emit_like(Op::Not, x);
}

Value operator!(Value x) { return ~builder_of({x}).constant(Type::Bool, x); }
Value operator&(Value a, Value b) { return bitwise(Op::And, a, b); }
Value operator|(Value a, Value b) { return bitwise(Op::Or, a, b); }
Value operator^(Value a, Value b) { return bitwise(Op::Xor, a, b); }
Value operator&&(Value a, Value b) { return builder_of({a, b}).constant(Type::Bool, a) & b; }
Value operator||(Value a, Value b) { return builder_of({a, b}).constant(Type::Bool, a) | b; }
Value operator<<(Value a, Value b) { return shift(Op::ShiftLeft, a, b); }
Value operator>>(Value a, Value b) { return shift(Op::ShiftRight, a, b); }
Value operator==(Value a, Value b) { return compare(Op::Equal, a, b); }
Value operator!=(Value a, Value b) { return compare(Op::NotEqual, a, b); }
Value operator<(Value a, Value b) { return compare(Op::Less, a, b); }
Value operator<=(Value a, Value b) { return compare(Op::LessEqual, a, b); }
Value operator>(Value a, Value b) { return compare(Op::Less, b, a); }
Value operator>=(Value a, Value b) { return compare(Op::LessEqual, b, a); }
Value min(Value a, Value b) { return arithmetic(Op::Min, a, b); }
Value max(Value a, Value b) { return arithmetic(Op::Max, a, b); }

Value fma(Value a, Value b, Value c) {
  Builder& builder = builder_of({a, b, c});
  const Type type = (a.builder() ? a : b.builder() ? b : c).type();
  const Value operands[] = {builder.constant(type, a), builder.constant(type, b),
                            builder.constant(type, c)};
  if (!is_float(type)) return operands[0] * operands[1] + operands[2];
  return builder.emit(Op::Fma, type, operands);
}

Value select(Value condition, Value a, Value b) {
  Builder& builder = builder_of({condition, a, b});
  const bool b_decides = !a.builder() && (b.builder() || is_float(b.type()));
  const Type type = (b_decides ? b : a).type();
  const Value operands[] = {builder.constant(Type::Bool, condition), builder.constant(type, a),
                            builder.constant(type, b)};
  return builder.emit(Op::Select, type, operands);
}

}  // namespace vkc::ir
