#include "core/ops/viewing.h"

#include <utility>

namespace vkc::ops {

int existing_axis(const Tensor& x, const Arg& dim) {
  require(x.rank() > 0, "the tensor has no dimensions");
  return wrap_axis(dim.integer, x.rank());
}

const Tensor& alias(Builder& builder, const Tensor& x) {
  return builder.view(x, {}, {x.sizes, x.strides});
}

const Tensor& permute(Builder& builder, const Tensor& x, const std::vector<int>& order) {
  Layout layout;
  for (const int axis : order) {
    layout.sizes.push_back(x.sizes[axis]);
    layout.strides.push_back(x.strides[axis]);
  }
  return builder.view(x, {.kind = ViewStep::Kind::Permute, .order = order}, std::move(layout));
}

const Tensor& unsqueeze(Builder& builder, const Tensor& x, int axis) {
  Layout layout{x.sizes, x.strides};
  const Sym stride = axis < x.rank() ? x.sizes[axis] * x.strides[axis] : Sym(1);
  layout.sizes.insert(layout.sizes.begin() + axis, 1);
  layout.strides.insert(layout.strides.begin() + axis, stride);
  return builder.view(x, {}, std::move(layout));
}

const Tensor& squeeze(Builder& builder, const Tensor& x, const std::vector<int>& axes) {
  return builder.view(x, {}, {without_axes(x.sizes, axes), without_axes(x.strides, axes)});
}

const Tensor& expand(Builder& builder, const Tensor& x, Shape sizes) {
  const int added = static_cast<int>(sizes.size()) - x.rank();
  require(added >= 0, "there are fewer sizes than dimensions");
  Shape strides(sizes.size());
  bool grows = false;
  for (int axis = static_cast<int>(sizes.size()) - 1; axis >= 0; --axis) {
    const bool is_old = axis >= added;
    const Sym size = is_old ? x.sizes[axis - added] : Sym(1);
    if (is_old && sizes[axis] == -1) sizes[axis] = size;
    if (sizes[axis] != size) {
      require(size == 1 && sizes[axis] >= 0, "only dimensions of size 1 can be expanded");
      grows = true;
    } else if (is_old) {
      strides[axis] = x.strides[axis - added];
    } else if (x.rank() > 0) {
      strides[axis] = sizes[axis + 1] * strides[axis + 1];
    }
  }
  return builder.view(x, {.kind = grows ? ViewStep::Kind::Expand : ViewStep::Kind::Reshape},
                      {sizes, strides});
}

const Tensor& narrow(Builder& builder, const Tensor& x, int axis, Sym start, Sym count,
                     int64_t step) {
  Layout layout{x.sizes, x.strides};
  layout.sizes[axis] = count;
  layout.strides[axis] = x.strides[axis] * step;
  if (step == 1 && same(count, x.sizes[axis])) return alias(builder, x);
  const ViewStep slice{.kind = ViewStep::Kind::Slice, .axis = axis, .start = start, .step = step};
  return builder.view(x, slice, std::move(layout));
}

const Tensor& slice(Builder& builder, const Tensor& x, int axis, Args parts) {
  const Sym size = x.sizes[axis];
  for (const Arg& part : parts)
    cover_only(!part.given() || part.kind == Arg::Kind::Int, "a slice's bound is not an integer");
  const int64_t step = parts[2].given() ? parts[2].integer.specialize() : 1;
  require(step > 0, "the step must be positive");
  const auto clamped = [&](const Arg& bound, Sym fallback) {
    if (!bound.given()) return fallback;
    if (bound.integer >= 0) return bound.integer <= size ? bound.integer : size;
    return bound.integer + size >= 0 ? bound.integer + size : Sym(0);
  };
  const Sym start = clamped(parts[0], 0);
  const Sym end = clamped(parts[1], size);
  return narrow(builder, x, axis, start, end >= start ? ceil_div(end - start, step) : Sym(0), step);
}

const Tensor& select(Builder& builder, const Tensor& x, int axis, Sym index) {
  require(x.rank() > 0, "a tensor with no dimensions cannot be indexed");
  if (index < 0) index = index + x.sizes[axis];
  require(index >= 0 && index < x.sizes[axis], "the index is out of range");
  return squeeze(builder, narrow(builder, x, axis, index, 1), {axis});
}

}  // namespace vkc::ops
