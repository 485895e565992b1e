#include "core/kernel/fold.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/kernel/scalar.h"

namespace vkc::ir {
namespace {

template <class Function, class Result, class... Parameters>
uint64_t call_on_bits(Function function, Result (*)(Parameters...), const uint64_t* bits) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return to_bits(function(from_bits<Parameters>(bits[I])...));
  }(std::index_sequence_for<Parameters...>());
}

Value evaluate(Builder& builder, Op op, Type type, std::span<const Value> operands) {
  uint64_t bits[3] = {};
  for (size_t i = 0; i < operands.size(); ++i) {
    bits[i] = builder.instruction(operands[i].id()).immediate;
  }
  uint64_t result = with_function(op, type, operands.back().type(), [&]<class F>(F function) {
    return call_on_bits(function, kSignature<F>, bits);
  });
  // The NaN that arithmetic makes differs between processors, and kernels must not.
  if (is_float(type) && op != Op::Bitcast && op != Op::Neg && op != Op::Abs) {
    with_type(type, [&]<class T>(T) {
      if (std::isnan(from_bits<T>(result))) result = to_bits(std::numeric_limits<T>::quiet_NaN());
    });
  }
  return builder.emit(Op::Constant, type, {}, result);
}

bool is_commutative(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::And || op == Op::Or || op == Op::Xor;
}

// `x op constant`, on integers and bools.
Value fold_with_constant(Builder& builder, Op op, Value x, Value constant) {
  const int64_t number = constant.known().value_or(0);
  const Type type = x.type();
  const bool all_ones = number == (type == Type::Bool  ? 1
                                   : type == Type::U32 ? int64_t{UINT32_MAX}
                                                       : -1);
  const bool unsigned_power = type == Type::U32 && std::has_single_bit(uint64_t(number));
  switch (op) {
    case Op::Sub: return x + -constant;
    case Op::Add:
    case Op::Xor:
    case Op::ShiftLeft:
    case Op::ShiftRight:
      if (number == 0) return x;
      break;
    case Op::Mul:
      if (number == 0 || number == 1) return number == 0 ? constant : x;
      break;
    case Op::Div:
      if (number == 1) return x;
      return unsigned_power ? x >> std::countr_zero(uint64_t(number)) : Value();
    case Op::Rem: return unsigned_power ? x & (number - 1) : Value();
    case Op::And:
      if (number == 0 || all_ones) return all_ones ? x : constant;
      break;
    case Op::Or:
      if (number == 0 || all_ones) return all_ones ? constant : x;
      break;
    default: break;
  }
  const Instruction inner = builder.instruction(x.id());
  if (is_commutative(op) && inner.op == op && Value(&builder, inner.operands[1]).known()) {
    const Value constants[] = {Value(&builder, inner.operands[1]), constant};
    const Value operands[] = {Value(&builder, inner.operands[0]),
                              builder.emit(op, type, constants)};
    return builder.emit(op, type, operands);
  }
  return {};
}

// Orders a widened i32 and a constant in 32 bits. That is cheaper, and Mesa 22 gets the wide form
// wrong.
Value fold_wide_comparison(Builder& builder, Op op, std::span<const Value> operands) {
  const int side = operands[0].known() ? 0 : 1;
  const auto number = operands[side].known();
  const Instruction other = builder.instruction(operands[1 - side].id());
  if (!number || other.op != Op::Convert || other.type != Type::I64) return {};
  const Value source(&builder, other.operands[0]);
  if (source.type() != Type::I32) return {};
  if (!std::in_range<int32_t>(*number)) return builder.boolean((*number < 0) == (side == 0));
  Value narrow[] = {source, source};
  narrow[side] = builder.constant(Type::I32, *number);
  return builder.emit(op, Type::Bool, narrow);
}

}  // namespace

Value fold(Builder& builder, Op op, Type type, std::span<const Value> operands) {
  if (operands.empty() || op == Op::Extract) return {};
  const Value first = operands.front();
  if (op == Op::Select) {
    if (const auto pick = first.known()) return operands[*pick ? 1 : 2];
    return operands[1].id() == operands[2].id() ? operands[1] : Value();
  }
  if (std::ranges::all_of(
          operands, [&](Value x) { return builder.instruction(x.id()).op == Op::Constant; })) {
    return evaluate(builder, op, type, operands);
  }
  if (op == Op::Convert || op == Op::Bitcast) {
    if (first.type() == type) return first;
    const Instruction inner = builder.instruction(first.id());
    if (inner.op != op) return {};
    const Value source(&builder, inner.operands[0]);
    const bool lossless = op == Op::Bitcast || (is_float(type) == is_float(inner.type) &&
                                                byte_size(inner.type) >= byte_size(type));
    return source.type() == type && lossless ? source : Value();
  }
  if (operands.size() != 2) return {};
  if (op == Op::Less || op == Op::LessEqual) return fold_wide_comparison(builder, op, operands);
  if (operands[1].known()) return fold_with_constant(builder, op, first, operands[1]);
  if (first.known() && is_commutative(op)) {
    const Value swapped[] = {operands[1], first};
    return builder.emit(op, type, swapped);
  }
  return {};
}

}  // namespace vkc::ir
