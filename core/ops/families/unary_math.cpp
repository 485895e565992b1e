#include <numbers>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

using Formula = Value (*)(Value);

template <UnaryOp op>
Value primitive(Value x) {
  return x.unary(op);
}

// Integers are promoted to the default dtype.
void add_real_function(OpTable& table, const std::string& names, Formula formula) {
  table.add(names + "(Tensor input)", InPlace, [formula](Builder& b, Args a) -> Arg {
    const DType dtype = floating(b, a[0].tensor().dtype);
    return elementwise(b, formula(promoted(b, a[0], dtype)), dtype, {a[0]});
  });
}

void add_signed_function(OpTable& table, const std::string& names, Formula formula) {
  table.add(names + "(Tensor input)", InPlace, [formula](Builder& b, Args a) -> Arg {
    const DType dtype = a[0].tensor().dtype;
    require(dtype != DType::Bool, "it is not defined for bool tensors");
    return elementwise(b, formula(b.read(a[0]).widen()), dtype, {a[0]});
  });
}

template <UnaryOp op>
Value rounded(Value x) {
  return is_floating(x.dtype()) ? x.unary(op) : x;
}

void add_predicate(OpTable& table, const std::string& name, Formula formula) {
  table.add(name + "(Tensor input)", [formula](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    const Value value = is_floating(x.dtype) ? b.read(x).widen() : b.read(x).cast(DType::F32);
    return elementwise(b, formula(value), DType::Bool, {a[0]}, x.dtype);
  });
}

// Halving the exponent keeps e^x / 2 finite for as long as the result is.
Value half_exp(Value x) {
  const Value root = exp(x * 0.5);
  return root * 0.5 * root;
}

Value hyperbolic_sine(Value x) {
  const Value large = half_exp(abs(x));
  return where(abs(x) < 20, (expm1(x) - expm1(-x)) * 0.5, where(x < 0, -large, large));
}

Value other_leg(Value x) { return sqrt((1 - x) * (1 + x)); }

Arg nan_to_num(Builder& b, Args a) {
  const Tensor& x = a[0];
  if (!is_floating(x.dtype)) return b.result(b.read(x), x.dtype, copy_strides(x));
  const auto replacement = [&](const Arg& given, double fallback) {
    return b.scalar(given.given() ? given : Arg(Real{fallback}), x.dtype).widen();
  };
  const double largest = largest_finite(x.dtype);
  const Value value = b.read(x).widen();
  const Value bounded = where(equal(value, infinity), replacement(a[2], largest),
                              where(equal(value, -infinity), replacement(a[3], -largest), value));
  return b.result(where(is_nan(value), replacement(a[1], 0), bounded), x.dtype, copy_strides(x));
}

}  // namespace

void add_unary_math(OpTable& table) {
  using enum UnaryOp;
  add_real_function(table, "exp", primitive<Exp>);
  add_real_function(table, "expm1|special_expm1", primitive<Expm1>);
  add_real_function(table, "log", primitive<Log>);
  add_real_function(table, "log1p|special_log1p", primitive<Log1p>);
  add_real_function(table, "sqrt", primitive<Sqrt>);
  add_real_function(table, "rsqrt", primitive<Rsqrt>);
  add_real_function(table, "sin", primitive<Sin>);
  add_real_function(table, "cos", primitive<Cos>);
  add_real_function(table, "tanh", primitive<Tanh>);
  add_real_function(table, "erf|special_erf", primitive<Erf>);
  add_real_function(table, "sigmoid|special_expit", sigmoid);
  add_real_function(table, "reciprocal", [](Value x) { return 1 / x; });
  add_real_function(table, "tan", [](Value x) { return x.unary(Sin) / x.unary(Cos); });
  add_real_function(table, "exp2|special_exp2",
                    [](Value x) { return binary(BinaryOp::Pow, 2, x); });
  add_real_function(table, "sinh", hyperbolic_sine);
  add_real_function(table, "cosh", [](Value x) { return half_exp(x) + half_exp(-x); });
  add_real_function(table, "asin|arcsin",
                    [](Value x) { return binary(BinaryOp::Atan2, x, other_leg(x)); });
  add_real_function(table, "acos|arccos",
                    [](Value x) { return binary(BinaryOp::Atan2, other_leg(x), x); });
  add_real_function(table, "atan|arctan", [](Value x) { return binary(BinaryOp::Atan2, x, 1); });
  add_real_function(table, "atanh|arctanh", [](Value x) { return (log1p(x) - log1p(-x)) * 0.5; });

  add_signed_function(table, "neg|negative", primitive<Neg>);
  add_signed_function(table, "abs|absolute", primitive<Abs>);
  add_signed_function(table, "floor", rounded<Floor>);
  add_signed_function(table, "ceil", rounded<Ceil>);
  add_signed_function(table, "trunc|fix", rounded<Trunc>);
  add_signed_function(table, "round", rounded<RoundEven>);
  add_signed_function(table, "sign|sgn",
                      [](Value x) { return (x > 0).cast(x.dtype()) - (x < 0).cast(x.dtype()); });
  add_signed_function(table, "frac", [](Value x) {
    require(is_floating(x.dtype()), "it needs a floating-point tensor");
    return x - x.unary(Trunc);
  });
  table.add("positive(Tensor input)", [](Builder&, Args a) {
    require(a[0].tensor().dtype != DType::Bool, "it is not defined for bool tensors");
    return a[0];
  });

  add_predicate(table, "isnan", is_nan);
  add_predicate(table, "isinf", [](Value x) { return equal(abs(x), infinity); });
  add_predicate(table, "isposinf", [](Value x) { return equal(x, infinity); });
  add_predicate(table, "isneginf", [](Value x) { return equal(x, -infinity); });
  add_predicate(table, "isfinite", [](Value x) { return abs(x) < infinity; });

  table.add("bitwise_not|__invert__(Tensor input)", InPlace, [](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    require(!is_floating(x.dtype), "it needs an integer or bool tensor");
    return elementwise(b, ~b.read(x).widen(), x.dtype, {a[0]});
  });
  table.add("logical_not(Tensor input)", InPlace | NoGrad, [](Builder& b, Args a) -> Arg {
    return elementwise(b, ~b.operand(a[0], DType::Bool), DType::Bool, {a[0]}, a[0].tensor().dtype);
  });
  table.add("nan_to_num(Tensor input, float? nan=None, float? posinf=None, float? neginf=None)",
            InPlace, nan_to_num);
}

}  // namespace vkc::ops
