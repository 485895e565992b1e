#include <cmath>

#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

struct Moments {
  Value mean;
  Value variance;
};

Moments moments(Value x, const std::vector<int>& axes) {
  const Value center = mean(x, axes);
  const Value deviation = x - center;
  return {center, mean(deviation * deviation, axes)};
}

Value standardize(Builder& b, Value x, const Moments& of, const Arg& eps) {
  return (x - of.mean) * rsqrt(of.variance + b.scalar(eps, x.dtype()));
}

// Parameters share one dtype: the input's, or float32 beside a half-precision input.
void check_parameters(const Tensor& x, const Shape& sizes,
                      std::initializer_list<const Arg*> parameters) {
  cover_only(!is_empty(x.sizes), "a tensor is empty");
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
  const Value x = b.read_floating(a[0]);
  return b.result(affine(b, standardize(b, x, moments(x, axes), a[4]), a[2], a[3], sizes),
                  a[0].tensor().dtype);
}

Arg rms_norm(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Shape sizes = a[1].integers();
  const std::vector<int> axes = trailing_axes(input, sizes);
  cover_only(!a[2].given() || a[2].tensor().dtype == input.dtype, "its weight has another dtype");
  check_parameters(input, sizes, {&a[2]});
  const Value x = b.read_floating(input);
  const Arg eps = a[3].given() ? a[3] : Arg(Real{input.dtype == DType::F64 ? 0x1p-52 : 0x1p-23});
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
  const Sym group_size =
      floor_div(input.sizes[1], groups) * count_along(input.sizes, axis_range(2, input.rank()));
  const Value x = b.read_floating(input).reshape({input.sizes[0], groups, group_size});
  const Value standard = standardize(b, x, moments(x, {2}), a[4]).reshape(input.sizes);
  return in_suggested_format(b, affine(b, standard, a[2], a[3], channels), input);
}

Arg instance_norm(Builder& b, Args a) {
  const Tensor& input = a[0];
  require(a[5].flag(), "a running statistic is missing");
  cover_only(input.rank() > 2, "its input has no spatial dimension");
  check_parameters(input, {input.sizes[1]}, {&a[1], &a[2]});
  const Value x = b.read_floating(input);
  const Value standard = standardize(b, x, moments(x, axis_range(2, input.rank())), a[7]);
  return b.result(affine(b, standard, a[1], a[2], per_channel(input)), input.dtype);
}

Arg batch_norm(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Shape channels = per_channel(input);
  check_parameters(input, {input.sizes[1]}, {&a[1], &a[2], &a[3], &a[4]});
  const bool training = a[5].flag();
  const bool tracks = a[3].given();
  require(tracks == a[4].given() && (training || tracks), "a running statistic is missing");
  for (const Arg* statistic : {&a[3], &a[4]}) {
    cover_only(!tracks || b.grad(*statistic) == Grad::No,
               "a running statistic requires a gradient");
  }
  const Value x = b.read_floating(input);
  const auto running = [&](const Arg& statistic) {
    return b.read(statistic).widen().reshape(channels);
  };
  std::vector<int> axes = axis_range(1, input.rank());
  axes[0] = 0;
  const Moments of = training ? moments(x, axes) : Moments{running(a[3]), running(a[4])};
  const Value value = affine(b, standardize(b, x, of, a[7]), a[1], a[2], channels);

  if (training && tracks) {
    const Value momentum = b.scalar(a[6], x.dtype());
    const auto update = [&](const Arg& statistic, Value seen) {
      for (const Arg& other : a) b.allow_for_overlap(statistic, other);
      const Value blend = seen * momentum + running(statistic) * (1 - momentum);
      // Eager leaves the version counter alone here.
      b.write(b.detached(statistic, false), blend.reshape({input.sizes[1]}));
    };
    const Sym count = count_along(input.sizes, axes);
    update(a[3], of.mean);
    update(a[4], of.variance * x.constant(count) / x.constant(count - 1));
  }
  if (is_contiguous(input.sizes, input.strides)) return b.result(value, input.dtype);
  return in_suggested_format(b, value, input);
}

}  // namespace

void add_normalizations(OpTable& table) {
  table.add(
      "layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1e-5, bool cudnn_enable=True)",
      layer_norm);
  table.add("rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None)",
            rms_norm);
  table.add(
      "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
      "float eps=1e-5, bool cudnn_enabled=True)",
      group_norm);
  table.add(
      "batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
      "Tensor? running_var, bool training, float momentum, float eps, bool cudnn_enabled)",
      batch_norm);
  table.add(
      "instance_norm(Tensor input, Tensor? weight, Tensor? bias, None running_mean, "
      "None running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled)",
      instance_norm);
}

}  // namespace vkc::ops
