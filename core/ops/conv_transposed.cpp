// A strided transposed convolution is a plain one for each phase of the stride, interleaved. That
// multiplies by none of the zeros that spreading the input out would insert.

#include <algorithm>

#include "core/ops/layout.h"
#include "core/ops/value.h"

namespace vkc::ops {
namespace {

// Along one axis, element `i` of the result has row (i + padding) / stride and the remainder as its
// phase. These are the rows that hold some element.
struct Rows {
  int64_t first;
  Sym count;
};

Value zeros(Value like, const Shape& sizes) { return like.constant(false).broadcast_to(sizes); }

Value spread_out(Value x, int axis, int64_t step) {
  Shape sizes = x.shape();
  sizes[axis] = (sizes[axis] - 1) * step + 1;
  return zeros(x, sizes).with_slice(x, axis, 0, step);
}

// Makes two axes of `axis`: the taps, and the phases of each.
Value split_taps(Value weight, int axis, int64_t stride) {
  Shape sizes = weight.shape();
  const Sym taps = ceil_div(sizes[axis], stride);
  sizes[axis] = taps * stride;
  weight = zeros(weight, sizes).with_slice(weight, axis, 0);
  sizes[axis] = stride;
  sizes.insert(sizes.begin() + axis, taps);
  return weight.reshape(sizes);
}

struct PhaseSplit {
  Value x;
  prim::Conv window;
  Shape kernel;
  std::vector<Rows> rows;

  int spatial() const { return static_cast<int>(rows.size()); }

  // From [groups, inputs, outputs, (taps, phases)...] to [n, channels, phases..., rows...].
  // The phases of an axis have one of two numbers of taps, and each number gets a convolution.
  Value convolve(Value weight, int axis) const {
    if (axis == spatial()) return convolve_phases(weight);
    const int64_t size = kernel[axis].specialize();
    const int64_t stride = window.stride[axis];
    const int taps_axis = 3 + 2 * axis;
    std::vector<Value> parts;
    const auto add_phases = [&](int64_t first, int64_t count, int64_t taps) {
      if (count == 0) return;
      const Value phases = weight.slice(taps_axis + 1, first, count);
      parts.push_back(convolve(phases.slice(taps_axis, taps - 1, taps, -1), axis + 1));
    };
    add_phases(0, size % stride, size / stride + 1);
    add_phases(size % stride, stride - size % stride, size / stride);
    return concat(parts, 2 + axis);
  }

  Value convolve_phases(Value weight) const {
    std::vector<int> order{0, 2};
    Shape phases, taps, counts;
    for (int i = 0; i < spatial(); ++i) {
      order.push_back(4 + 2 * i);
      phases.push_back(weight.size(4 + 2 * i));
      taps.push_back(weight.size(3 + 2 * i));
      counts.push_back(rows[i].count);
    }
    const Sym channels = weight.size(0) * weight.size(2);
    const Shape sizes = joined(joined({x.size(0), channels}, phases), counts);
    if (is_empty(taps)) return zeros(x, sizes);

    order.push_back(1);
    prim::Conv plain{std::vector<int64_t>(spatial(), 1), {}, window.dilation, window.groups};
    std::vector<int64_t> skipped;
    for (int i = 0; i < spatial(); ++i) {
      order.push_back(3 + 2 * i);
      const int64_t before = (taps[i].specialize() - 1) * window.dilation[i] - rows[i].first;
      const int64_t after = (rows[i].first + rows[i].count - x.size(2 + i)).specialize();
      plain.padding.push_back(std::max<int64_t>({before, after, 0}));
      skipped.push_back(plain.padding.back() - before);
    }
    const Value filters = weight.permute(order).reshape(
        joined({channels * element_count(phases), weight.size(1)}, taps));
    Value result(x.graph(), x.graph().conv(x.id(), filters.id(), plain));
    for (int i = 0; i < spatial(); ++i) result = result.slice(2 + i, skipped[i], counts[i]);
    return result.reshape(sizes);
  }
};

}  // namespace

Value conv_transposed(Value x, Value weight, const prim::Conv& window, const Shape& result_sizes) {
  const int spatial = x.rank() - 2;
  const Shape filters = weight.shape();
  PhaseSplit split{x, window, {filters.begin() + 2, filters.end()}, {}};
  weight = weight.reshape(joined({window.groups, floor_div(filters[0], window.groups)},
                                 {filters.begin() + 1, filters.end()}));
  std::vector<int> order{0, 1};
  Shape sizes{x.size(0), filters[1] * window.groups};
  for (int i = 0; i < spatial; ++i) {
    int64_t& stride = split.window.stride[i];
    if (stride > 1 && window.dilation[i] > 1) {
      split.x = spread_out(split.x, 2 + i, stride);
      stride = 1;
    }
    const int64_t first = window.padding[i] / stride;
    split.rows.push_back({first, ceil_div(result_sizes[i] + window.padding[i], stride) - first});
    weight = split_taps(weight, 3 + 2 * i, stride);
    order.insert(order.end(), {2 + spatial + i, 2 + i});
    sizes.push_back(split.rows.back().count * stride);
  }
  Value result = split.convolve(weight, 0).permute(order).reshape(sizes);
  for (int i = 0; i < spatial; ++i)
    result = result.slice(2 + i, window.padding[i] % split.window.stride[i], result_sizes[i]);
  return result;
}

}  // namespace vkc::ops
