#include <numbers>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

// The tensor and then each scalar parameter, all in the type that arithmetic is done in.
using Inputs = const std::vector<Value>&;

void add_activation(OpTable& table, std::string_view declaration, unsigned traits,
                    Value (*formula)(Inputs)) {
  table.add(declaration, traits | KeepsFirst, [formula](Builder& b, Args a) -> Arg {
    std::vector<Value> inputs{b.read_floating(a[0])};
    for (size_t i = 1; i < a.size(); ++i)
      inputs.push_back(b.checked_scalar(a[i], inputs[0].dtype()));
    return elementwise(b, formula(inputs), a[0].tensor().dtype, {a[0]});
  });
}

Value hard_step(Value x) { return clip(x + 3, 0, 6) / 6; }

Value exponential_linear(Value x, Term alpha, Term input_scale) {
  const Value scaled = x * input_scale;
  return with_slope(where(x > 0, x, expm1(scaled) * alpha), x,
                    where(x <= 0, exp(scaled) * alpha * input_scale, 1));
}

Value silu(Inputs in) {
  const Value x = in[0];
  const Value gate = sigmoid(x);
  return with_slope(x / (1 + exp(-x)), x, gate * (1 + x * (1 - gate)));
}

Value mish(Inputs in) {
  const Value x = in[0];
  const Value gate = tanh(log1p(exp(x)));
  return with_slope(x * gate, x, gate + x * sigmoid(x) * (1 - gate * gate));
}

Value softplus(Inputs in) {
  const Value scaled = in[0] * in[1];
  const Value is_linear = scaled > in[2];
  return with_slope(where(is_linear, in[0], log1p(exp(scaled)) / in[1]), in[0],
                    where(is_linear, 1, sigmoid(scaled)));
}

Arg gelu(Builder& b, Args a) {
  const Value x = b.read_floating(a[0]);
  require(a[1].text == "none" || a[1].text == "tanh", "approximate must be 'none' or 'tanh'");
  constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double cubic = 0.044715;
  const bool is_exact = a[1].text == "none";
  const Value step = is_exact ? (x * (std::numbers::sqrt2 / 2)).unary(UnaryOp::Erf)
                              : tanh((x + x * x * x * cubic) * root_two_over_pi);
  const Value rise = is_exact ? exp(x * x * -0.5) : (1 - step * step) * (1 + x * x * (3 * cubic));
  const Value slope = (1 + step + x * rise * root_two_over_pi) * 0.5;
  return elementwise(b, with_slope(x * 0.5 * (1 + step), x, slope), a[0].tensor().dtype, {a[0]});
}

Arg prelu(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Tensor& weight = a[1];
  require(weight.dtype == input.dtype && weight.rank() <= 1,
          "the weight is not a vector of the input's dtype");
  require(weight.count() == 1 || (input.rank() > 1 && weight.count() == input.sizes[1]),
          "the weight does not fit the channels");
  Shape sizes(input.rank(), 1);
  if (input.rank() > 1) sizes[1] = weight.count();
  const Value x = b.read_floating(input);
  const Value value = x * where(x > 0, 1, b.read_floating(weight).reshape(sizes));
  return elementwise(b, value, input.dtype, {a[0]});
}

Lowering shrink(bool is_soft) {
  return [is_soft](Builder& b, Args a) -> Arg {
    const DType dtype = a[0].tensor().dtype;
    const Value x = b.read_floating(a[0]);
    require(!is_soft || (b.specialize(a[1]) >= 0 && b.specialize(a[1]) < infinity),
            "lambd is out of range");
    const Value width = b.checked_scalar(a[1], dtype).widen();
    const Value kept = is_soft ? x - sign(x) * width : x;
    return elementwise(b, where(abs(x) <= width, 0, kept), dtype, {a[0]});
  };
}

Arg threshold(Builder& b, Args a) {
  const DType dtype = a[0].tensor().dtype;
  require(dtype != DType::Bool, "it is not defined for bool tensors");
  const Value x = b.read(a[0]).widen();
  const Value limit = b.checked_scalar(a[1], is_floating(dtype) ? x.dtype() : dtype).widen();
  return elementwise(b, where(x <= limit, b.checked_scalar(a[2], dtype).widen(), x), dtype, {a[0]});
}

Arg hardtanh(Builder& b, const Tensor& x, const Arg& low, const Arg& high) {
  const bool has_whole_bounds = low.kind == Arg::Kind::Int && high.kind == Arg::Kind::Int;
  cover_only(is_floating(x.dtype) || (x.dtype > DType::U8 && has_whole_bounds),
             "it has no kernel for this dtype");
  const auto bound = [&](const Arg& arg) { return b.checked_scalar(arg, x.dtype).widen(); };
  return b.result(clip(b.read(x).widen(), bound(low), bound(high)), x.dtype, copy_strides(x));
}

Arg glu(Builder& b, Args a) {
  const Tensor& x = a[0];
  require(x.rank() > 0, "it needs a dimension to halve");
  const int axis = wrap_axis(a[1].integer, x.rank());
  require(floor_mod(x.sizes[axis], 2) == 0, "the halved dimension must be even");
  const Sym half = floor_div(x.sizes[axis], 2);
  const Arg first = narrow(b, x, axis, 0, half);
  const Arg gate = narrow(b, x, axis, half, half);
  return elementwise(b, b.read_floating(first) * sigmoid(b.read_floating(gate)), x.dtype,
                     {first, gate});
}

void add_softmax(OpTable& table, const std::string& names,
                 Value (*formula)(Value, const std::vector<int>&)) {
  table.add(names + "(Tensor input, int dim, DType? dtype=None)", KeepsResult,
            [formula](Builder& b, Args a) -> Arg {
              const Tensor& x = a[0];
              const DType dtype = a[2].dtype_or(x.dtype);
              require(is_floating(dtype), "it needs a floating-point tensor");
              const std::vector<int> axes = wrap_axes(a[1], x.rank());
              const Value value = promoted(b, a[0], dtype);
              return b.result(is_empty(x.sizes) ? value : formula(value, axes), dtype);
            });
}

}  // namespace

void add_activations(OpTable& table) {
  table.add("relu(Tensor input)", InPlace | KeepsResult, [](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    require(x.dtype != DType::Bool, "it is not defined for bool tensors");
    return elementwise(b, relu(b.read(x).widen()), x.dtype, {a[0]});
  });
  add_activation(table, "silu(Tensor input)", InPlace, silu);
  add_activation(table, "mish(Tensor input)", InPlace, mish);
  add_activation(table, "softplus(Tensor input, Scalar beta=1, Scalar threshold=20)", Out,
                 softplus);
  add_activation(table, "hardsigmoid(Tensor input)", InPlace,
                 [](Inputs x) { return hard_step(x[0]); });
  add_activation(table, "hardswish(Tensor input)", InPlace,
                 [](Inputs x) { return x[0] * hard_step(x[0]); });
  constexpr unsigned rectifier = InPlace | KeepsResultInPlace;
  add_activation(table, "leaky_relu(Tensor input, Scalar negative_slope=0.01)", rectifier,
                 [](Inputs x) { return where(x[0] > 0, x[0], x[0] * x[1]); });
  add_activation(table, "elu(Tensor input, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)",
                 rectifier, [](Inputs x) { return exponential_linear(x[0], x[1], x[3]) * x[2]; });
  add_activation(table, "selu(Tensor input)", rectifier, [](Inputs x) {
    return exponential_linear(x[0], 1.6732632423543772, 1) * 1.0507009873554805;
  });
  table.add("celu(Tensor input, Scalar alpha=1)", rectifier | KeepsFirst,
            [](Builder& b, Args a) -> Arg {
              const double alpha = b.specialize(a[1]);
              require(alpha != 0, "alpha cannot be 0");
              const Value value = exponential_linear(b.read_floating(a[0]), alpha, 1 / alpha);
              return elementwise(b, value, a[0].tensor().dtype, {a[0]});
            });
  table.add("prelu(Tensor input, Tensor weight)", AutocastLower | KeepsFirst | KeepsSecond, prelu);
  table.add("log_sigmoid(Tensor input)", Out | KeepsFirst, [](Builder& b, Args a) -> Arg {
    return b.result(log_sigmoid(b.read_floating(a[0])), a[0].tensor().dtype);
  });
  table.add("gelu(Tensor input, *, str approximate='none')", InPlace | KeepsFirst, gelu);
  table.add("threshold(Tensor input, Scalar threshold, Scalar value)", InPlace | KeepsFirst,
            threshold);
  table.add("hardtanh(Tensor input, Scalar min_val=-1, Scalar max_val=1)", InPlace | KeepsFirst,
            [](Builder& b, Args a) { return hardtanh(b, a[0], a[1], a[2]); });
  table.add("relu6(Tensor input)", InPlace | KeepsFirst,
            [](Builder& b, Args a) { return hardtanh(b, a[0], Sym(0), Sym(6)); });
  table.add("hardshrink(Tensor input, Scalar lambd=0.5)", Out | KeepsFirst, shrink(false));
  table.add("softshrink(Tensor input, Scalar lambd=0.5)", Out | KeepsFirst, shrink(true));
  table.add("glu(Tensor input, int dim=-1)", KeepsFirst, glu);
  add_softmax(table, "softmax|special_softmax", softmax);
  add_softmax(table, "log_softmax|special_log_softmax", log_softmax);
}

}  // namespace vkc::ops
