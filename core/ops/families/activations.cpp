#include <numbers>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

// The tensor and then each scalar parameter, all in the type that arithmetic is done in.
using Inputs = const std::vector<Value>&;

void add_activation(OpTable& table, std::string_view declaration, Value (*formula)(Inputs)) {
  table.add(declaration, InPlace, [formula](Builder& b, Args a) -> Arg {
    std::vector<Value> inputs{b.read_floating(a[0])};
    for (size_t i = 1; i < a.size(); ++i)
      inputs.push_back(b.checked_scalar(a[i], inputs[0].dtype()));
    return elementwise(b, formula(inputs), a[0].tensor().dtype, {a[0]});
  });
}

Value hard_step(Value x) { return minimum(maximum(x + 3, 0), 6) / 6; }

Value exponential_linear(Value x, Term alpha, Term input_scale) {
  return where(x > 0, x, expm1(x * input_scale) * alpha);
}

Arg gelu(Builder& b, Args a) {
  const Value x = b.read_floating(a[0]);
  require(a[1].text == "none" || a[1].text == "tanh", "approximate must be 'none' or 'tanh'");
  constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value step = a[1].text == "tanh" ? tanh((x + x * x * x * 0.044715) * root_two_over_pi)
                                         : (x * (std::numbers::sqrt2 / 2)).unary(UnaryOp::Erf);
  return elementwise(b, x * 0.5 * (1 + step), a[0].tensor().dtype, {a[0]});
}

Arg threshold(Builder& b, Args a) {
  const DType dtype = a[0].tensor().dtype;
  require(dtype != DType::Bool, "it is not defined for bool tensors");
  const Value x = b.read(a[0]).widen();
  const Value limit = b.checked_scalar(a[1], is_floating(dtype) ? x.dtype() : dtype).widen();
  return elementwise(b, where(x <= limit, b.checked_scalar(a[2], dtype).widen(), x), dtype, {a[0]});
}

Arg clip(Builder& b, const Tensor& x, const Arg& low, const Arg& high) {
  cover_only(is_floating(x.dtype), "it has no kernel for integers");
  const Value raised = maximum(b.read(x).widen(), b.checked_scalar(low, x.dtype).widen());
  return b.result(minimum(raised, b.checked_scalar(high, x.dtype).widen()), x.dtype,
                  copy_strides(x));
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
  table.add(names + "(Tensor input, int dim, DType? dtype=None)",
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
  table.add("relu(Tensor input)", InPlace, [](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    require(x.dtype != DType::Bool, "it is not defined for bool tensors");
    const Value value = b.read(x).widen();
    return elementwise(b, where(value < 0, 0, value), x.dtype, {a[0]});
  });
  add_activation(table, "silu(Tensor input)", [](Inputs x) { return x[0] / (1 + exp(-x[0])); });
  add_activation(table, "mish(Tensor input)",
                 [](Inputs x) { return x[0] * tanh(log1p(exp(x[0]))); });
  add_activation(table, "hardsigmoid(Tensor input)", [](Inputs x) { return hard_step(x[0]); });
  add_activation(table, "hardswish(Tensor input)", [](Inputs x) { return x[0] * hard_step(x[0]); });
  add_activation(table, "leaky_relu(Tensor input, Scalar negative_slope=0.01)",
                 [](Inputs x) { return where(x[0] > 0, x[0], x[0] * x[1]); });
  add_activation(table, "elu(Tensor input, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)",
                 [](Inputs x) { return exponential_linear(x[0], x[1], x[3]) * x[2]; });
  add_activation(table, "selu(Tensor input)", [](Inputs x) {
    return exponential_linear(x[0], 1.6732632423543772, 1) * 1.0507009873554805;
  });
  add_activation(table, "softplus(Tensor input, Scalar beta=1, Scalar threshold=20)", [](Inputs x) {
    const Value scaled = x[0] * x[1];
    return where(scaled > x[2], x[0], log1p(exp(scaled)) / x[1]);
  });
  table.add("celu(Tensor input, Scalar alpha=1)", InPlace, [](Builder& b, Args a) -> Arg {
    const double alpha = b.specialize(a[1]);
    require(alpha != 0, "alpha cannot be 0");
    const Value value = exponential_linear(b.read_floating(a[0]), alpha, 1 / alpha);
    return elementwise(b, value, a[0].tensor().dtype, {a[0]});
  });
  table.add("log_sigmoid(Tensor input)", [](Builder& b, Args a) -> Arg {
    const Value x = b.read_floating(a[0]);
    return b.result(minimum(x, 0) - log1p(exp(-abs(x))), a[0].tensor().dtype);
  });
  table.add("gelu(Tensor input, *, str approximate='none')", InPlace, gelu);
  table.add("threshold(Tensor input, Scalar threshold, Scalar value)", InPlace, threshold);
  table.add("hardtanh(Tensor input, Scalar min_val=-1, Scalar max_val=1)", InPlace,
            [](Builder& b, Args a) { return clip(b, a[0], a[1], a[2]); });
  table.add("relu6(Tensor input)", InPlace,
            [](Builder& b, Args a) { return clip(b, a[0], Sym(0), Sym(6)); });
  table.add("glu(Tensor input, int dim=-1)", glu);
  add_softmax(table, "softmax|special_softmax", softmax);
  add_softmax(table, "log_softmax|special_log_softmax", log_softmax);
}

}  // namespace vkc::ops
