#include <algorithm>
#include <array>
#include <cmath>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

bool is_bool(const Arg& arg) {
  return arg.is_tensor() ? arg.tensor().dtype == DType::Bool : arg.kind == Arg::Kind::Bool;
}

// In half precision, eager does not round a lone multiplier or divisor to the common type.
Value factor(Builder& b, const Arg& arg, DType dtype) {
  const bool is_lone = arg.is_scalar() || arg.tensor().rank() == 0;
  return promoted(b, arg, is_lone && is_floating(dtype) ? compute_type(dtype) : dtype);
}

// first + alpha * second, or first - alpha * second.
Arg scaled_sum(Builder& b, BinaryOp op, const Arg& first, const Arg& second, const Arg& alpha) {
  const DType dtype = result_type(b, {first, second});
  require(op == BinaryOp::Add || (!is_bool(first) && !is_bool(second)),
          "bools cannot be subtracted");
  require(alpha.kind != Arg::Kind::Bool || dtype == DType::Bool, "alpha is a bool");
  require(alpha.kind != Arg::Kind::Float || is_floating(dtype), "alpha is a float");
  Value term = promoted(b, second, dtype);
  if (alpha.kind != Arg::Kind::Int || !same(alpha.integer, 1)) {
    cover_only(byte_size(dtype) > 1, "it has no kernel for alpha with this dtype");
    term = term * b.checked_scalar(alpha, dtype).widen();
  }
  return elementwise(b, binary(op, promoted(b, first, dtype), term), dtype, {first, second});
}

Arg multiply(Builder& b, Args a) {
  const DType dtype = result_type(b, {a[0], a[1]});
  return elementwise(b, promoted(b, a[0], dtype) * factor(b, a[1], dtype), dtype, {a[0], a[1]});
}

Arg true_divide(Builder& b, Args a) {
  const DType dtype = floating(b, result_type(b, {a[0], a[1]}));
  return elementwise(b, promoted(b, a[0], dtype) / factor(b, a[1], dtype), dtype, {a[0], a[1]});
}

// Whether C's remainder `rest` and Python's differ by one divisor.
Value rounds_other_way(Value rest, Value divisor) {
  return not_equal(rest, 0) & ((rest < 0) ^ (divisor < 0));
}

Value c_remainder(Value x, Value y) { return binary(BinaryOp::Rem, x, y); }

Value python_remainder(Value x, Value y) {
  const Value rest = c_remainder(x, y);
  return where(rounds_other_way(rest, y), rest + y, rest);
}

Value truncated_quotient(Value x, Value y) {
  return is_floating(x.dtype()) ? (x / y).unary(UnaryOp::Trunc) : x / y;
}

Value floored_quotient(Value x, Value y) {
  const Value rest = c_remainder(x, y);
  const Value borrow = rounds_other_way(rest, y).cast(x.dtype());
  if (!is_floating(x.dtype())) return x / y - borrow;
  // Dividing an exact multiple avoids rounding x / y up to a whole number that it does not reach.
  const Value whole = ((x - rest) / y - borrow).unary(UnaryOp::RoundEven);
  return detach(where(equal(y, 0), x / y, where(equal(whole, 0), x / y * 0, whole)));
}

Arg divide_with(Builder& b, Args a, Value (*formula)(Value, Value)) {
  const DType dtype = result_type(b, {a[0], a[1]});
  require(dtype != DType::Bool, "it is not defined for bool tensors");
  const bool is_quotient = formula == floored_quotient || formula == truncated_quotient;
  if (!is_quotient) keep_for(b, a[1], a);
  const Value divisor = is_quotient ? factor(b, a[1], dtype) : promoted(b, a[1], dtype);
  if (is_integer(dtype) && a[1].is_scalar()) {
    const Sym wrapped = dtype == DType::I64
                            ? a[1].integer
                            : floor_mod(a[1].integer, int64_t{1} << (8 * byte_size(dtype)));
    require(wrapped != 0, "an integer is divided by zero");
  } else if (is_integer(dtype)) {
    b.check(not_equal(divisor, 0));
  }
  return elementwise(b, formula(promoted(b, a[0], dtype), divisor), dtype, {a[0], a[1]});
}

Arg divide(Builder& b, Args a) {
  if (!a[2].given()) return true_divide(b, a);
  require(a[2].text == "floor" || a[2].text == "trunc", "rounding_mode must be 'floor' or 'trunc'");
  if (a[2].text == "floor") return divide_with(b, a, floored_quotient);
  // Eager rounds the quotient to half precision before it truncates.
  cover_only(byte_size(result_type(b, {a[0], a[1]})) != 2, "it has no kernel for this dtype");
  return divide_with(b, a, truncated_quotient);
}

Value whole_power(Value base, uint64_t exponent) {
  if (exponent <= 1) return exponent == 1 ? base : base.constant(true).broadcast_to(base.shape());
  const Value even = whole_power(base * base, exponent / 2);
  return exponent % 2 == 0 ? even : even * base;
}

// Eager has a formula of its own for each of these.
constexpr std::array special_exponents{0.0, 1.0, 2.0, 3.0, -1.0, -2.0, 0.5, -0.5};

Value special_power(Value base, double exponent) {
  if (std::abs(exponent) == 0.5) return exponent > 0 ? sqrt(base) : rsqrt(base);
  const Value product = whole_power(base, static_cast<uint64_t>(std::abs(exponent)));
  if (exponent == 0 || exponent == 1) return product;
  const Value value = exponent < 0 ? 1 / product : product;
  return with_slope(value, base,
                    exponent * (exponent < 0 ? value / base : special_power(base, exponent - 1)));
}

Arg power_of_scalar(Builder& b, const Arg& base, const Arg& exponent) {
  const DType dtype = result_type(b, {base, exponent});
  cover_only(dtype != DType::Bool, "it has no kernel for bool tensors");
  const Value x = promoted(b, base, dtype);
  const auto finish = [&](Value value) -> Arg {
    return elementwise(b, value, dtype, {base}, base.tensor().dtype);
  };
  if (is_integer(dtype)) {
    require(exponent.integer >= 0, "integers cannot be raised to a negative power");
    b.checked_scalar(exponent, dtype);
    return finish(whole_power(x, exponent.integer.specialize()));
  }
  const Value y = b.checked_scalar(exponent, dtype).widen();
  const bool is_real = exponent.kind == Arg::Kind::Float;
  const double traced = is_real ? exponent.real.hint : static_cast<double>(exponent.integer.hint());
  if (std::ranges::count(special_exponents, traced) != 0)
    return finish(special_power(x, b.specialize(exponent)));
  const Value general = power(x, y);
  // Eager takes a root for these two, which differs from pow at -0 and -infinity.
  if (!is_real || exponent.real.is_constant()) return finish(general);
  const Value value = where(equal(y, 0.5), sqrt(x), where(equal(y, -0.5), rsqrt(x), general));
  return finish(with_gradient(value, general));
}

// Squares once for each bit. A negative exponent leaves something only of 1 and -1.
Value integer_power(Value base, Value exponent, int bits) {
  Value product = base.constant(true);
  Value square = base;
  for (int bit = 0; bit < bits; ++bit, square = square * square) {
    const Value is_set = equal(binary(BinaryOp::ShiftRight, exponent, bit) & 1, 1);
    product = where(is_set, product * square, product);
  }
  return where((exponent < 0) & not_equal(abs(base), 1), 0, product);
}

Arg power_of_tensor(Builder& b, Args a) {
  const DType dtype = result_type(b, {a[0], a[1]});
  cover_only(dtype != DType::Bool, "it has no kernel for bool tensors");
  const Value x = promoted(b, a[0], dtype);
  const Value y = promoted(b, a[1], dtype);
  const Value value = is_floating(dtype) ? power(x, y) : integer_power(x, y, 8 * byte_size(dtype));
  const Arg result =
      a[0].is_scalar() ? b.result(value, dtype) : elementwise(b, value, dtype, {a[0], a[1]});
  keep_for(b, a[1], {result});
  return result;
}

Lowering bitwise(BinaryOp op) {
  return [op](Builder& b, Args a) -> Arg {
    const DType dtype = result_type(b, {a[0], a[1]});
    require(!is_floating(dtype), "it needs integer or bool tensors");
    const Value value = binary(op, b.operand(a[0], dtype).widen(), b.operand(a[1], dtype).widen());
    return elementwise(b, value, dtype, {a[0], a[1]});
  };
}

// A distance outside the type's width shifts everything out.
Lowering shift(BinaryOp op) {
  return [op](Builder& b, Args a) -> Arg {
    const DType dtype = result_type(b, {a[0], a[1]});
    require(is_integer(dtype), "it needs integer tensors");
    const Value x = promoted(b, a[0], dtype);
    const Value distance = promoted(b, a[1], dtype);
    const Value in_range = (distance >= 0) & (distance < 8 * byte_size(dtype));
    const Value emptied = op == BinaryOp::ShiftLeft ? x.constant(false) : -(x < 0).cast(x.dtype());
    const Value shifted = binary(op, x, where(in_range, distance, 0));
    return elementwise(b, where(in_range, shifted, emptied), dtype, {a[0], a[1]});
  };
}

Lowering add_combination(BinaryOp op) {
  return [op](Builder& b, Args a) -> Arg {
    const DType dtype = result_type(b, {a[0], a[1], a[2]});
    cover_only(is_floating(a[1].tensor().dtype) || (op == BinaryOp::Mul && dtype == DType::I64),
               "it has no kernel for these integers");
    const Value scaled = promoted(b, a[1], dtype) * b.checked_scalar(a[3], compute_type(dtype));
    const Value value = promoted(b, a[0], dtype) + binary(op, scaled, promoted(b, a[2], dtype));
    return elementwise(b, value, dtype, {a[0], a[1], a[2]});
  };
}

Arg lerp(Builder& b, Args a) {
  const DType dtype = a[0].tensor().dtype;
  cover_only(a[1].tensor().dtype == dtype && (a[2].is_scalar() || a[2].tensor().dtype == dtype),
             "its dtypes differ");
  const Value start = b.read_floating(a[0]);
  const Value end = b.read_floating(a[1]);
  const Value weight =
      a[2].is_scalar() ? b.checked_scalar(a[2], start.dtype()) : b.read_floating(a[2]);
  // Starting from the nearer end makes both ends exact.
  const Value from_start = start + weight * (end - start);
  const Value value = with_gradient(
      where(abs(weight) < 0.5, from_start, end - (end - start) * (1 - weight)), from_start);
  keep_for(b, a[2], a);
  if (a[2].is_scalar()) return elementwise(b, value, dtype, {a[0], a[1]});
  return elementwise(b, value, dtype, {a[0], a[1], a[2]});
}

}  // namespace

void add_arithmetic(OpTable& table) {
  using enum BinaryOp;
  constexpr unsigned quotient = InPlace | Out | KeepsFactors | KeepsSecond;
  table.add("add(Operand input, Operand other, *, Scalar alpha=1)", InPlace | Out,
            [](Builder& b, Args a) { return scaled_sum(b, Add, a[0], a[1], a[2]); });
  table.add("sub|subtract(Operand input, Operand other, *, Scalar alpha=1)", InPlace | Out,
            [](Builder& b, Args a) { return scaled_sum(b, Sub, a[0], a[1], a[2]); });
  table.add("rsub(Tensor input, Operand other, *, Scalar alpha=1)",
            [](Builder& b, Args a) { return scaled_sum(b, Sub, a[1], a[0], a[2]); });
  table.add("mul|multiply(Operand input, Operand other)", InPlace | Out | KeepsFactors, multiply);
  table.add("true_divide(Operand input, Operand other)", quotient, true_divide);
  table.add("div|divide(Operand input, Operand other, *, str? rounding_mode=None)", quotient,
            divide);
  table.add("floor_divide(Operand input, Operand other)", InPlace | Out | HostGradient,
            [](Builder& b, Args a) { return divide_with(b, a, floored_quotient); });
  const auto remainder = [](Builder& b, Args a) { return divide_with(b, a, python_remainder); };
  table.add("remainder(Tensor input, Operand other)", InPlace | Out, remainder);
  table.add("remainder(Scalar self, Tensor other)", NoGrad, remainder);
  table.add("fmod(Tensor input, Operand other)", InPlace | Out,
            [](Builder& b, Args a) { return divide_with(b, a, c_remainder); });

  table.add("pow(Tensor input, Scalar exponent)", InPlace | Out | KeepsFirst,
            [](Builder& b, Args a) { return power_of_scalar(b, a[0], a[1]); });
  table.add("pow(Operand input, Tensor exponent)", InPlace | Out | KeepsFirst | KeepsSecond,
            power_of_tensor);
  table.add("square(Tensor input)", InPlace | Out | KeepsFirst,
            [](Builder& b, Args a) { return power_of_scalar(b, a[0], Sym(2)); });

  table.add("bitwise_and(Tensor input, Operand other)", InPlace | Out, bitwise(And));
  table.add("bitwise_or(Tensor input, Operand other)", InPlace | Out, bitwise(Or));
  table.add("bitwise_xor(Tensor input, Operand other)", InPlace | Out, bitwise(Xor));
  table.add("bitwise_left_shift(Tensor input, Operand other)", InPlace | Out, shift(ShiftLeft));
  table.add("bitwise_left_shift(Scalar self, Tensor other)", shift(ShiftLeft));
  table.add("bitwise_right_shift(Tensor input, Operand other)", InPlace | Out, shift(ShiftRight));
  table.add("bitwise_right_shift(Scalar self, Tensor other)", shift(ShiftRight));

  table.add("addcmul(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
            InPlace | Out | KeepsLaterFactors, add_combination(Mul));
  table.add("addcdiv(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
            InPlace | Out | KeepsLaterFactors | KeepsThird, add_combination(Div));
  table.add("lerp(Tensor input, Tensor end, Operand weight)", InPlace | Out | KeepsThird, lerp);
}

}  // namespace vkc::ops
