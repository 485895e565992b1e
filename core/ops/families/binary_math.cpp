// Real functions of two tensors.

#include <cmath>
#include <numbers>

#include "core/ops/eager.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

enum class Integers : uint8_t { Promoted, Refused };

void add_function(OpTable& table, std::string_view declaration, unsigned traits, Integers integers,
                  Value (*formula)(Value, Value)) {
  table.add(declaration, traits | Out, [=](Builder& b, Args a) -> Arg {
    const DType common = result_type(b, {a[0], a[1]});
    require(a[0].is_tensor() || a[1].is_tensor(), "it needs a tensor");
    require(integers == Integers::Promoted || is_floating(common),
            "it needs floating-point tensors");
    const DType dtype = floating(b, common);
    return elementwise(b, formula(promoted(b, a[0], dtype), promoted(b, a[1], dtype)), dtype,
                       {a[0], a[1]});
  });
}

// Dividing by the longer side keeps the square in range.
Value hypotenuse(Value x, Value y) {
  const Value longer = maximum(abs(x), abs(y));
  const Value ratio = where(equal(longer, 0), 0, minimum(abs(x), abs(y)) / longer);
  const Value is_infinite = equal(abs(x), infinity) | equal(abs(y), infinity);
  const Value length = where(is_infinite, infinity, longer * sqrt(1 + ratio * ratio));
  return with_gradient(length, x * detach(x / length) + y * detach(y / length));
}

Value log_of_sum(Value x, Value y, double log_base) {
  const Value gap = (x - y) * log_base;
  const Value value = maximum(x, y) + log1p(exp(-abs(gap))) / log_base;
  return with_gradient(where(equal(x, y) & equal(abs(x), infinity), x, value),
                       x * detach(sigmoid(gap)) + y * detach(sigmoid(-gap)));
}

Arg scale_by_power_of_two(Builder& b, Args a) {
  const DType exponent = a[1].tensor().dtype;
  cover_only(is_floating(exponent), "it has no kernel for integer exponents");
  const Arg factor = b.result(power(2, b.read_floating(a[1])), exponent);
  const DType dtype = result_type(b, {a[0], factor});
  const Arg result =
      elementwise(b, promoted(b, a[0], dtype) * promoted(b, factor, dtype), dtype, {a[0], factor});
  keep_for(b, a[0], {a[1]});
  keep_for(b, a[1], {result});
  return result;
}

Arg float_power(Builder& b, Args a) {
  const auto widened = [&](const Arg& x) -> Arg {
    return x.is_tensor() ? Eager(b, x).op("to", DType::F64) : x;
  };
  return call(b, "pow", {widened(a[0]), widened(a[1])});
}

}  // namespace

void add_binary_math(OpTable& table) {
  using enum Integers;
  constexpr unsigned keeps_both = KeepsFirst | KeepsSecond;
  add_function(table, "atan2|arctan2(Tensor input, Tensor other)", InPlace | keeps_both, Promoted,
               [](Value y, Value x) { return binary(BinaryOp::Atan2, y, x); });
  add_function(table, "hypot(Tensor input, Tensor other)", InPlace | KeepsResult, Refused,
               hypotenuse);
  add_function(table, "logaddexp(Tensor input, Tensor other)", keeps_both, Refused,
               [](Value x, Value y) { return log_of_sum(x, y, 1); });
  add_function(table, "logaddexp2(Tensor input, Tensor other)", keeps_both, Refused,
               [](Value x, Value y) { return log_of_sum(x, y, std::numbers::ln2); });
  add_function(table, "xlogy|special_xlogy(Operand input, Operand other)", InPlace | keeps_both,
               Promoted, [](Value x, Value y) { return times_log(x, y, log(y)); });
  add_function(table, "special_xlog1py(Operand input, Operand other)", keeps_both, Promoted,
               [](Value x, Value y) { return times_log(x, y, log1p(y)); });
  table.add("ldexp(Tensor input, Tensor other)", InPlace | Out, scale_by_power_of_two);
  table.add("float_power(Tensor input, Operand exponent)", Out, float_power);
  table.add("float_power(Scalar self, Tensor exponent)", Out, float_power);
}

}  // namespace vkc::ops
