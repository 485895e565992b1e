#include <cmath>

#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

struct Standardized {
  Value value;
  // These pass no gradient.
  Value mean, variance;
};

// The gradient needs only the result and the scale, and two means.
Standardized standardize(Builder& b, Value x, const std::vector<int>& axes, const Arg& eps) {
  const Value center = detach(mean(x, axes));
  const Value deviation = x - center;
  const Value variance = detach(mean(deviation * deviation, axes));
  const Value scale = rsqrt(variance + b.scalar(eps, x.dtype()));
  const Value y = detach(deviation * scale);
  return {with_gradient(y, (x - mean(x, axes) - y * mean(y * x, axes)) * scale), center, variance};
}

// Parameters share one dtype: the input's, or float32 beside a half-precision input.
void check_parameters(const Tensor& x, const Shape& sizes,
                      std::initializer_list<const Arg*> parameters) {
  cover_only(x.rank() > 0 && !is_empty({x.sizes.begin() + 1, x.sizes.end()}) && !is_empty(sizes),
             "a tensor is empty");
  std::optional<DType> shared;
  for (const Arg* parameter : parameters) {
    if (!parameter->given()) continue;
    const DType dtype = parameter->tensor().dtype;
    require(equal_sizes(parameter->tensor().sizes, sizes), "a parameter has the wrong shape");
    require(dtype == shared.value_or(dtype) && (dtype == x.dtype || dtype == compute_type(x.dtype)),
            "a parameter has the wrong dtype");
    shared = dtype;
  }
}

Value affine(Builder& b, Value x, const Arg& weight, const Arg& bias, const Shape& sizes) {
  if (weight.given()) x = x * b.read(weight).widen().reshape(sizes);
  return bias.given() ? x + b.read(bias).widen().reshape(sizes) : x;
}

std::vector<int> trailing_axes(const Tensor& x, const Shape& sizes) {
  const int count = static_cast<int>(sizes.size());
  require(
      count > 0 && count <= x.rank() && equal_sizes({x.sizes.end() - count, x.sizes.end()}, sizes),
      "normalized_shape is not the end of the input's shape");
  return axis_range(x.rank() - count, x.rank());
}

Shape per_channel(const Tensor& x) {
  require(x.rank() >= 2, "the input needs a dimension of channels");
  Shape sizes(x.rank(), 1);
  sizes[1] = x.sizes[1];
  return sizes;
}

Arg in_suggested_format(Builder& b, Value value, const Tensor& input) {
  return b.result(value, input.dtype, format_strides(input.sizes, suggested_format(input)));
}

Arg layer_norm(Builder& b, Args a) {
  const Shape sizes = a[1].integers();
  const std::vector<int> axes = trailing_axes(a[0], sizes);
  check_parameters(a[0], sizes, {&a[2], &a[3]});
  keep_for(b, {Arg::Kind::Tuple, a}, {a[3]});
  const Value standard = standardize(b, b.read_floating(a[0]), axes, a[4]).value;
  return b.result(affine(b, standard, a[2], a[3], sizes), a[0].tensor().dtype);
}

Arg rms_norm(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Shape sizes = a[1].integers();
  const std::vector<int> axes = trailing_axes(input, sizes);
  cover_only(!a[2].given() || a[2].tensor().dtype == input.dtype, "its weight has another dtype");
  check_parameters(input, sizes, {&a[2]});
  const Value x = b.read_floating(input);
  const Arg eps = a[3].given() ? a[3] : Arg(Real{input.dtype == DType::F64 ? 0x1p-52 : 0x1p-23});
  if (x.dtype() == input.dtype) keep_for(b, input, {input, a[2]});
  const Value scale = rsqrt(mean(x * x, axes) + b.scalar(eps, x.dtype()));
  return in_suggested_format(b, affine(b, x * scale, a[2], {}, sizes), input);
}

Arg group_norm(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Shape channels = per_channel(input);
  const Sym groups = a[1].integer;
  require(groups > 0 && floor_mod(input.sizes[1], groups) == 0,
          "the groups do not divide the channels");
  check_parameters(input, {input.sizes[1]}, {&a[2], &a[3]});
  keep_contiguous_for(b, {Arg::Kind::Tuple, a}, {input});
  const Sym group_size =
      floor_div(input.sizes[1], groups) * count_along(input.sizes, axis_range(2, input.rank()));
  const Value x = b.read_floating(input).reshape({input.sizes[0], groups, group_size});
  const Value standard = standardize(b, x, {2}, a[4]).value.reshape(input.sizes);
  return in_suggested_format(b, affine(b, standard, a[2], a[3], channels), input);
}

// Arguments: input, weight, bias, running_mean, running_var, whether to use the input's own
// statistics, momentum, eps. Those are taken over `axes`.
Value normalize_channels(Builder& b, Args a, const std::vector<int>& axes, bool bumps_version) {
  const Tensor& input = a[0];
  const Shape channels = per_channel(input);
  check_parameters(input, {input.sizes[1]}, {&a[1], &a[2], &a[3], &a[4]});
  const bool tracks = a[3].given();
  require(tracks == a[4].given() && (a[5].flag() || tracks), "a running statistic is missing");
  for (const Arg* statistic : {&a[3], &a[4]}) {
    cover_only(!tracks || b.grad(*statistic) == Grad::No,
               "a running statistic requires a gradient");
  }
  cover_only(!tracks || input.sizes[0] != 0, "a tensor is empty");
  const Value x = b.read_floating(input);
  const auto running = [&](const Arg& statistic) {
    return b.read(statistic).widen().reshape(channels);
  };
  if (!a[5].flag()) {
    const Value scale = rsqrt(running(a[4]) + b.scalar(a[7], x.dtype()));
    return affine(b, (x - running(a[3])) * scale, a[1], a[2], channels);
  }
  const Standardized standard = standardize(b, x, axes, a[7]);
  const Value value = affine(b, standard.value, a[1], a[2], channels);
  if (!tracks) return value;
  const Value momentum = b.scalar(a[6], x.dtype());
  const auto update = [&](const Arg& statistic, Value seen) {
    for (const Arg& other : a) b.allow_for_overlap(statistic, other);
    const Value blend = mean(seen, {0}) * momentum + running(statistic) * (1 - momentum);
    b.write(b.detached(statistic, bumps_version), blend.reshape({input.sizes[1]}));
  };
  const Sym count = count_along(input.sizes, axes);
  update(a[3], standard.mean);
  update(a[4], standard.variance * x.constant(count) / x.constant(count - 1));
  return value;
}

Arg instance_norm(Builder& b, Args a) {
  const Tensor& input = a[0];
  cover_only(input.rank() > 2 && !is_empty(input.sizes),
             "its input is empty or has no spatial dimension");
  return b.result(normalize_channels(b, a, axis_range(2, input.rank()), true), input.dtype);
}

Arg batch_norm(Builder& b, Args a) {
  const Tensor& input = a[0];
  std::vector<int> axes = axis_range(2, input.rank());
  axes.insert(axes.begin(), 0);
  const Value value = normalize_channels(b, a, axes, false);
  if (is_contiguous(input.sizes, input.strides)) return b.result(value, input.dtype);
  return in_suggested_format(b, value, input);
}

// `g` times the direction of `v`, which has length 1 over all axes but `dim`.
Arg weight_norm(Builder& b, Args a) {
  const Tensor& v = a[0];
  cover_only(v.rank() > 0 && v.dtype == a[1].tensor().dtype && is_contiguous(v.sizes, v.strides),
             "its weight is unusual in dtype or layout");
  std::vector<int> axes = axis_range(0, v.rank());
  if (a[2].integer != -1) axes.erase(axes.begin() + wrap_axis(a[2].integer, v.rank()));
  const Value x = b.read_floating(v);
  const Value length = vector_norm(x, 2, axes);
  cover_only(equal_sizes(a[1].tensor().sizes, length.shape()) || a[2].integer == -1,
             "g does not have one entry for each slice");
  return b.result(x * (b.read_floating(a[1]) / length), v.dtype);
}

}  // namespace

void add_normalizations(OpTable& table) {
  table.add(
      "layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1e-5, bool cudnn_enable=True)",
      KeepsFirst | KeepsThird, layer_norm);
  table.add("rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None)",
            rms_norm);
  table.add(
      "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1e-5, bool cudnn_enabled=True)",
      KeepsThird, group_norm);
  table.add(
      "batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool training, float momentum, float eps, bool cudnn_enabled)",
      KeepsFirst | KeepsSecond, batch_norm);
  table.add(
      "instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled)",
      instance_norm);
  table.add("_weight_norm(Tensor v, Tensor g, int dim=0)", weight_norm);
}

}  // namespace vkc::ops
