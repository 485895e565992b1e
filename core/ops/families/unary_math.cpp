#include <cmath>
#include <numbers>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

using std::numbers::pi;
using Formula = Value (*)(Value);

template <UnaryOp op>
Value primitive(Value x) {
  return x.unary(op);
}

// Integers are promoted to the default dtype.
Lowering real_function(Formula formula) {
  return [formula](Builder& b, Args a) -> Arg {
    const DType dtype = floating(b, a[0].tensor().dtype);
    return elementwise(b, formula(promoted(b, a[0], dtype)), dtype, {a[0]});
  };
}

void add_real_function(OpTable& table, const std::string& names, Trait keeps, Formula formula) {
  table.add(names + "(Tensor input)", InPlace | Out | keeps, real_function(formula));
}

// Eager has no derivative for the in-place forms of these.
void add_area_function(OpTable& table, const std::string& name, Formula formula) {
  for (const std::string prefix : {"a", "arc"}) {
    table.add(prefix + name + "(Tensor input)", Out | KeepsFirst, real_function(formula));
    table.add_in_place(prefix + name + "_(Tensor input)", HostGradient, real_function(formula));
  }
}

void add_signed_function(OpTable& table, const std::string& names, Trait keeps, Formula formula) {
  table.add(names + "(Tensor input)", InPlace | Out | keeps, [formula](Builder& b, Args a) -> Arg {
    const DType dtype = a[0].tensor().dtype;
    require(dtype != DType::Bool, "it is not defined for bool tensors");
    return elementwise(b, formula(b.read(a[0]).widen()), dtype, {a[0]});
  });
}

template <UnaryOp op>
Value rounded(Value x) {
  return is_floating(x.dtype()) ? x.unary(op) : x;
}

void add_predicate(OpTable& table, const std::string& name, Trait traits, Formula formula) {
  table.add(name + "(Tensor input)", traits, [formula](Builder& b, Args a) -> Arg {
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

Value sinh(Value x) {
  const Value large = half_exp(abs(x));
  return where(abs(x) < 20, (expm1(x) - expm1(-x)) * 0.5, where(x < 0, -large, large));
}

Value cosh(Value x) { return half_exp(x) + half_exp(-x); }

Value other_leg(Value x) { return sqrt((1 - x) * (1 + x)); }

// Past this, 1 is nothing beside a square, and the square may overflow.
constexpr double huge = 1e9;

Value asinh(Value x) {
  const Value size = abs(x);
  const Value root = sqrt(x * x + 1);
  const Value y =
      where(size > huge, log(size) + std::numbers::ln2, log1p(size + x * x / (1 + root)));
  return with_slope(where(sign_bit(x), -y, y), x, 1 / root);
}

Value acosh(Value x) {
  const Value root = sqrt((x - 1) * (x + 1));
  const Value y = where(x > huge, log(x) + std::numbers::ln2, log1p(x - 1 + root));
  return with_slope(where(x < 1, std::nan(""), y), x, 1 / abs(root));
}

// Programs round logarithms, so one near a whole number has to be right to its last bit.
template <int base>
Value logarithm(Value x) {
  const double scale = 1 / std::log(base);
  const Value rough = log(x) * scale;
  const double limit = std::floor(std::log(largest_finite(x.dtype())) * scale) - 2;
  const Value whole = clip(rough, -limit, limit).unary(UnaryOp::RoundEven);
  return with_gradient(whole + log(x / power(base, whole)) * scale, rough);
}

// In the tail 1 - erf cancels, and Laplace's continued fraction has converged.
Value erfc(Value x) {
  cover_only(x.dtype() != DType::F64, "it has no kernel for float64");
  Value fraction = x;
  for (int term = 24; term > 0; --term) fraction = x + term * 0.5 / fraction;
  const Value density = exp(-x * x) * std::numbers::inv_sqrtpi;
  return with_slope(where(x > 1.5, density / fraction, 1 - x.unary(UnaryOp::Erf)), x, density * -2);
}

Value sinc(Value x) {
  const Value angle = x * pi;
  const Value y = angle.unary(UnaryOp::Sin) / angle;
  const Value slope = where(equal(x, 0), 0, (angle.unary(UnaryOp::Cos) - y) / x);
  return with_slope(where(equal(x, 0), 1, y), x, slope);
}

Value entropy(Value x) {
  return with_slope(where(x < 0, -infinity, where(equal(x, 0), 0, -x * log(x))), x, -1 - log(x));
}

Arg logit(Builder& b, Args a) {
  const DType dtype = floating(b, a[0].tensor().dtype);
  const Value x = promoted(b, a[0], dtype);
  const double eps = a[1].given() ? b.specialize(a[1]) : -1;
  cover_only(eps < 0 || byte_size(dtype) > 2, "it has no kernel for eps with this dtype");
  const Value low = x.constant(Real{std::max(eps, 0.0)});
  const Value is_outside = (x < low) | (x > 1 - low);
  const Value p = eps < 0 ? x : where(x < low, low, where(x > 1 - low, 1 - low, x));
  const Value slope = where(is_outside, eps < 0 ? std::nan("") : 0, 1 / abs(x * (1 - x)));
  return elementwise(b, with_slope(log(p / (1 - p)), x, slope), dtype, {a[0]});
}

Arg round_to_decimals(Builder& b, Args a) {
  const int64_t decimals = a[1].integer.specialize();
  cover_only(is_floating(a[0].tensor().dtype), "it has no kernel for integers");
  const Value x = b.read_floating(a[0]);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Value whole = (decimals < 0 ? x / scale : x * scale).unary(UnaryOp::RoundEven);
  return elementwise(b, decimals < 0 ? whole * scale : whole / scale, a[0].tensor().dtype, {a[0]});
}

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
  add_real_function(table, "exp", KeepsResult, primitive<Exp>);
  add_real_function(table, "exp2|special_exp2", KeepsResult, [](Value x) { return power(2, x); });
  add_real_function(table, "expm1|special_expm1", KeepsResult, primitive<Expm1>);
  add_real_function(table, "log", KeepsFirst, primitive<Log>);
  add_real_function(table, "log2", KeepsFirst, logarithm<2>);
  add_real_function(table, "log10", KeepsFirst, logarithm<10>);
  add_real_function(table, "log1p|special_log1p", KeepsFirst, primitive<Log1p>);
  add_real_function(table, "sqrt", KeepsResult, primitive<Sqrt>);
  add_real_function(table, "rsqrt", KeepsResult, primitive<Rsqrt>);
  add_real_function(table, "reciprocal", KeepsResult, [](Value x) { return 1 / x; });
  add_real_function(table, "sigmoid|special_expit", KeepsResult, sigmoid);
  add_real_function(table, "erf|special_erf", KeepsFirst, primitive<Erf>);
  add_real_function(table, "erfc|special_erfc", KeepsFirst, erfc);
  add_real_function(table, "special_ndtr", Plain,
                    [](Value x) { return (1 + (x * (std::numbers::sqrt2 / 2)).unary(Erf)) * 0.5; });
  add_real_function(table, "special_entr", KeepsFirst, entropy);
  table.add("logit|special_logit(Tensor input, float? eps=None)", InPlace | Out | KeepsFirst,
            logit);

  add_real_function(table, "sin", KeepsFirst, primitive<Sin>);
  add_real_function(table, "cos", KeepsFirst, primitive<Cos>);
  add_real_function(table, "tan", KeepsResult, [](Value x) { return x.unary(Sin) / x.unary(Cos); });
  add_real_function(table, "sinc|special_sinc", KeepsFirst, sinc);
  add_real_function(table, "asin|arcsin", KeepsFirst, [](Value x) {
    return with_slope(binary(BinaryOp::Atan2, x, other_leg(x)), x, 1 / other_leg(x));
  });
  add_real_function(table, "acos|arccos", KeepsFirst, [](Value x) {
    return with_slope(binary(BinaryOp::Atan2, other_leg(x), x), x, -1 / other_leg(x));
  });
  add_real_function(table, "atan|arctan", KeepsFirst,
                    [](Value x) { return binary(BinaryOp::Atan2, x, 1); });
  add_real_function(table, "sinh", KeepsFirst,
                    [](Value x) { return with_slope(sinh(x), x, cosh(x)); });
  add_real_function(table, "cosh", KeepsFirst,
                    [](Value x) { return with_slope(cosh(x), x, sinh(x)); });
  add_real_function(table, "tanh", KeepsResult, primitive<Tanh>);
  add_area_function(table, "sinh", asinh);
  add_area_function(table, "cosh", acosh);
  add_area_function(table, "tanh", [](Value x) { return (log1p(x) - log1p(-x)) * 0.5; });
  add_real_function(table, "deg2rad", Plain, [](Value x) { return x * (pi / 180); });
  add_real_function(table, "rad2deg", Plain, [](Value x) { return x * (180 / pi); });
  add_real_function(table, "angle", KeepsFirst, [](Value x) {
    return detach(where(is_nan(x), x, (x < 0).cast(x.dtype()) * pi));
  });

  add_signed_function(table, "neg|negative", Plain, primitive<Neg>);
  add_signed_function(table, "abs|absolute", KeepsFirst, primitive<Abs>);
  add_signed_function(table, "floor", Plain, rounded<Floor>);
  add_signed_function(table, "ceil", Plain, rounded<Ceil>);
  add_signed_function(table, "trunc|fix", Plain, rounded<Trunc>);
  add_signed_function(table, "round|special_round", Plain, rounded<RoundEven>);
  table.add("round|special_round(Tensor input, *, int decimals)", InPlace | Out, round_to_decimals);
  add_signed_function(table, "frac", Plain, [](Value x) {
    require(is_floating(x.dtype()), "it needs a floating-point tensor");
    return x - x.unary(Trunc);
  });
  const auto signum = [](Builder& b, Args a) -> Arg {
    const DType dtype = a[0].tensor().dtype;
    return elementwise(b, sign(promoted(b, a[0], dtype)), dtype, {a[0]});
  };
  table.add("sign(Tensor input)", InPlace | Out, signum);
  table.add("sgn(Tensor input)", InPlace | Out | KeepsFirst | KeepsResult, signum);
  table.add("positive(Tensor input)", [](Builder&, Args a) {
    require(a[0].tensor().dtype != DType::Bool, "it is not defined for bool tensors");
    return a[0];
  });

  add_predicate(table, "isnan", Plain, is_nan);
  add_predicate(table, "isinf", Plain, [](Value x) { return equal(abs(x), infinity); });
  add_predicate(table, "isposinf", Out, [](Value x) { return equal(x, infinity); });
  add_predicate(table, "isneginf", Out, [](Value x) { return equal(x, -infinity); });
  add_predicate(table, "isfinite", Plain, [](Value x) { return abs(x) < infinity; });
  add_predicate(table, "isreal", Plain, [](Value x) { return is_nan(x) | 1; });

  table.add("bitwise_not|__invert__(Tensor input)", InPlace | Out, [](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    require(!is_floating(x.dtype), "it needs an integer or bool tensor");
    return elementwise(b, ~b.read(x).widen(), x.dtype, {a[0]});
  });
  table.add("logical_not(Tensor input)", InPlace | Out | NoGrad, [](Builder& b, Args a) -> Arg {
    return elementwise(b, ~b.operand(a[0], DType::Bool), DType::Bool, {a[0]}, a[0].tensor().dtype);
  });
  table.add("nan_to_num(Tensor input, float? nan=None, float? posinf=None, float? neginf=None)",
            InPlace | Out | KeepsFirst, nan_to_num);
}

}  // namespace vkc::ops
