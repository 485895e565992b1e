#include "core/ops/formulas.h"

#include <cmath>

#include "core/ops/layout.h"

namespace vkc::ops {

Value sign(Value x) { return (x > 0).cast(x.dtype()) - (x < 0).cast(x.dtype()); }

Value sign_bit(Value x) { return is_floating(x.dtype()) ? (x < 0) | (1 / x < 0) : x < 0; }

Value sigmoid(Value x) {
  const Value y = 1 / (1 + exp(-x));
  return with_slope(y, x, (1 - y) * y);
}

Value log_sigmoid(Value x) {
  const Value tail = exp(-abs(x));
  return with_slope(minimum(x, 0) - log1p(tail), x, where(x < 0, 1, tail) / (1 + tail));
}

Value relu(Value x) {
  const Value y = where(x < 0, 0, x);
  return passing_where(~(y <= 0), y, x);
}

Value clip(Value x, Term low, Term high) {
  return passing_where((x > low) & (x < high), minimum(maximum(x, low), high), x);
}

Value times_log(Value x, Value y, Value logarithm) {
  const Value value = where(equal(x, 0) & ~is_nan(y), 0, x * logarithm);
  const Value undefined = equal(x, 0) & ~(logarithm > -infinity) & ~is_nan(y);
  return with_gradient(value, where(undefined, 0, x) * detach(logarithm) + detach(x) * logarithm);
}

Value total(Value x) { return sum(x, axis_range(0, x.rank())).reshape({}); }

Value mean(Value x, const std::vector<int>& axes) {
  return sum(x, axes) / x.constant(count_along(x.shape(), axes));
}

Value vector_norm(Value x, double order, const std::vector<int>& axes) {
  if (order == 1) return sum(abs(x), axes);
  if (order == 0) return sum(not_equal(x, 0).cast(x.dtype()), axes);
  if (std::isinf(order)) return abs(x).reduce(order > 0 ? ReduceOp::Max : ReduceOp::Min, axes);
  const Value norm =
      order == 2 ? sqrt(sum(x * x, axes)) : power(sum(power(abs(x), order), axes), 1 / order);
  const Value slope = order == 2 ? x / norm : sign(x) * power(abs(x) / norm, order - 1);
  const Value is_kink = order < 1 ? equal(x, 0) : equal(norm, 0);
  return with_gradient(norm, sum(where(is_kink, 0, x) * detach(slope), axes));
}

Value selected_at(Value value, Value x, int axis, Value position) {
  const Value is_chosen = equal(iota(x.graph(), x.size(axis)).along(axis, x.rank()), position);
  return with_gradient(value, sum(where(is_chosen, x, 0), {axis}));
}

Value softmax(Value x, const std::vector<int>& axes) {
  const Value weights = exp(x - x.reduce(ReduceOp::Max, axes));
  return as_softmax_of(weights / sum(weights, axes), x, axes);
}

Value as_softmax_of(Value weights, Value x, const std::vector<int>& axes) {
  const Value fixed = detach(weights);
  return with_gradient(weights, fixed * (x - sum(fixed * x, axes)));
}

Value log_softmax(Value x, const std::vector<int>& axes) {
  const Value shifted = x - x.reduce(ReduceOp::Max, axes);
  const Value y = shifted - log(sum(exp(shifted), axes));
  return with_gradient(y, x - sum(detach(exp(y)) * x, axes));
}

Value take_along(Value x, int axis, Value index) {
  std::vector<Value> indices = coordinates(x.graph(), index.shape());
  indices[axis] = index;
  return x.gather(indices);
}

Value take_slices(Value x, int axis, Value index) {
  const Shape block = index.shape();
  Shape sizes = without_axes(x.shape(), {axis});
  sizes.insert(sizes.begin() + axis, block.begin(), block.end());
  std::vector<Value> indices = coordinates(x.graph(), sizes);
  indices.erase(indices.begin() + axis, indices.begin() + axis + index.rank());
  indices.insert(indices.begin() + axis,
                 index.reshape(joined(block, Shape(x.rank() - axis - 1, 1))));
  return x.gather(indices).reshape(sizes);
}

Value repeated(Value x, int axis, Sym times, bool each_element) {
  require(times >= 0, "the number of repeats is negative");
  if (same(times, 1)) return x;
  Shape sizes = x.shape();
  Shape split = sizes;
  const auto copies = split.insert(split.begin() + axis + (each_element ? 1 : 0), 1);
  x = x.reshape(split);
  *copies = times;
  sizes[axis] = sizes[axis] * times;
  return x.broadcast_to(split).reshape(sizes);
}

Value padded(Value x, int axis, Sym front, Sym back, Value filler) {
  const Sym start = front < 0 ? -front : Sym(0);
  const Sym kept = x.size(axis) - start + (back < 0 ? back : Sym(0));
  require(kept >= 0, "the padding removes more than there is");
  const auto margin = [&](Sym width) {
    Shape sizes = x.shape();
    sizes[axis] = width;
    return filler.broadcast_to(sizes);
  };
  std::vector<Value> parts{x.slice(axis, start, kept)};
  if (front >= 0) parts.insert(parts.begin(), margin(front));
  if (back >= 0) parts.push_back(margin(back));
  return concat(parts, axis);
}

}  // namespace vkc::ops
