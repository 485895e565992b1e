// Ops that copy elements to new places.

#include <algorithm>

#include "core/ops/eager.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

Lowering triangle(bool lower) {
  return [lower](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    require(x.rank() >= 2, "it needs a matrix");
    const Value offset =
        iota(b.graph(), x.sizes.back()) - iota(b.graph(), x.sizes[x.rank() - 2]).along(0, 2);
    const Value diagonal = b.scalar(a[1], DType::I64);
    return b.result(where(lower ? offset <= diagonal : offset >= diagonal, b.read(x), 0), x.dtype);
  };
}

Value reversed(Value x, int axis, Sym start, Sym count) {
  return count == 0 ? x.slice(axis, 0, 0) : x.slice(axis, start + count - 1, count, -1);
}

Arg flip(Builder& b, Args a) {
  const Tensor& x = a[0];
  Value value = b.read(x);
  if (!a[1].items.empty()) {
    for (const int axis : wrap_axes(a[1], x.rank()))
      value = reversed(value, axis, 0, x.sizes[axis]);
  }
  return b.result(value, x.dtype, copy_strides(x));
}

Eager rotated(const Eager& x, int axis, Sym shift) {
  const Sym size = x.size(axis);
  const Sym moved = floor_mod(shift, size);
  return x.op("narrow", axis, size - moved, moved)
      .joined_to(x.op("narrow", axis, 0, size - moved), axis);
}

Arg roll(Builder& b, Args a) {
  Eager x(b, a[0]);
  const Shape shifts = a[1].integers();
  const Shape dims = a[2].integers();
  require(shifts.size() == std::max<size_t>(dims.size(), 1), "shifts and dims differ in length");
  if (is_empty(x.tensor().sizes)) return x.op("clone");
  if (dims.empty()) return rotated(x.op("ravel"), 0, shifts[0]).op("view", x.tensor().sizes);
  for (size_t i = 0; i < dims.size(); ++i)
    x = rotated(x, existing_axis(x.tensor(), dims[i]), shifts[i]);
  return x;
}

Arg repeat(Builder& b, const Tensor& x, const Shape& times) {
  require(std::ssize(times) >= x.rank(), "there are fewer repeats than dimensions");
  Value value = b.read(x).reshape(joined(Shape(times.size() - x.rank(), 1), x.sizes));
  for (int axis = 0; axis < value.rank(); ++axis) value = repeated(value, axis, times[axis], false);
  return b.result(value, x.dtype);
}

Arg repeat_interleave(Builder& b, Args a) {
  const Tensor& x = a[0];
  cover_only(x.rank() > 0 || !a[2].given(), "its input has no dimensions");
  const Value value = a[2].given() ? b.read(x) : b.read(x).reshape({x.count()});
  return b.result(
      repeated(value, a[2].given() ? wrap_axis(a[2].integer, x.rank()) : 0, a[1].integer, true),
      x.dtype);
}

Arg rotate_quarters(Builder& b, Args a) {
  const Eager x(b, a[0]);
  const Arg dims = a[2].given() ? a[2] : Arg(Arg::Kind::Tuple, {Sym(0), Sym(1)});
  require(x.rank() >= 2 && dims.items.size() == 2 && wrap_axes(dims, x.rank()).size() == 2,
          "it needs two dimensions");
  const int64_t turns = floor_mod(a[1].integer, 4).specialize();
  if (turns == 0) return b.result(b.read(a[0]), x.tensor().dtype);
  if (turns == 2) return x.op("flip", dims);
  return x.op("flip", std::vector{dims.items[turns == 1 ? 1 : 0]})
      .op("transpose", dims.items[0], dims.items[1]);
}

Lowering shift_spectrum(bool inverse) {
  return [inverse](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    const std::vector<int> axes = wrap_axes(a[1], x.rank());
    cover_only(!axes.empty() && (!a[1].given() || !a[1].integers().empty()),
               "it shifts no dimension");
    Shape shifts;
    for (const int axis : axes) shifts.push_back(floor_div(x.sizes[axis] + (inverse ? 1 : 0), 2));
    return Eager(b, x).op("roll", shifts, axes);
  };
}

// Splits the last three axes into `parts`, reorders those, and joins them into `sizes`.
Arg shuffle(Builder& b, const Tensor& x, const Shape& parts, std::vector<int> order,
            const Shape& sizes) {
  const Shape leading(x.sizes.begin(), x.sizes.end() - 3);
  for (int& axis : order) ++axis;
  order.insert(order.begin(), 0);
  const Value value = b.read(x)
                          .reshape(joined({element_count(leading)}, parts))
                          .permute(order)
                          .reshape(joined(leading, sizes));
  return b.result(value, x.dtype, format_strides(value.shape(), suggested_format(x)));
}

Arg pixel_shuffle(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Sym r = a[1].integer;
  require(x.rank() >= 3 && r > 0 && floor_mod(x.sizes.end()[-3], r * r) == 0,
          "the factor's square does not divide the channels");
  const Sym channels = floor_div(x.sizes.end()[-3], r * r);
  const Sym height = x.sizes.end()[-2];
  const Sym width = x.sizes.back();
  return shuffle(b, x, {channels, r, r, height, width}, {0, 3, 1, 4, 2},
                 {channels, height * r, width * r});
}

Arg pixel_unshuffle(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Sym r = a[1].integer;
  require(x.rank() >= 3 && r > 0 && floor_mod(x.sizes.end()[-2], r) == 0 &&
              floor_mod(x.sizes.back(), r) == 0,
          "the factor does not divide the height and width");
  cover_only(!is_empty(x.sizes), "a tensor is empty");
  const Sym channels = x.sizes.end()[-3];
  const Sym height = floor_div(x.sizes.end()[-2], r);
  const Sym width = floor_div(x.sizes.back(), r);
  return shuffle(b, x, {channels, height, r, width, r}, {0, 2, 4, 1, 3},
                 {channels * r * r, height, width});
}

Arg channel_shuffle(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Sym groups = a[1].integer;
  require(x.rank() > 2 && groups > 0 && floor_mod(x.sizes[1], groups) == 0,
          "the groups do not divide the channels");
  cover_only(!is_empty(x.sizes), "a tensor is empty");
  const Shape parts{x.sizes[0], groups, floor_div(x.sizes[1], groups),
                    count_along(x.sizes, axis_range(2, x.rank()))};
  return b.result(b.read(x).reshape(parts).permute({0, 2, 1, 3}).reshape(x.sizes), x.dtype,
                  format_strides(x.sizes, suggested_format(x)));
}

Arg embed_diagonal(Builder& b, Args a) {
  const Tensor& x = a[0];
  require(x.rank() > 0, "the tensor has no dimensions");
  const Sym offset = a[1].integer;
  const Sym size = x.sizes.back() + (offset < 0 ? -offset : offset);
  const std::vector<Value> at = coordinates(b.graph(), {size, size});
  const Value by_column =
      padded(b.read(x), x.rank() - 1, max(offset, 0), max(-offset, 0), b.constant(false, x.dtype));
  const Value row = by_column.reshape(joined({x.sizes.begin(), x.sizes.end() - 1}, {1, size}));
  const Eager matrices(
      b, b.result(where(equal(at[1] - at[0], at[0].constant(offset)), row, 0), x.dtype));
  return matrices.op("movedim", Shape{-2, -1}, std::vector{a[2], a[3]}).op("contiguous");
}

}  // namespace

void add_rearrangements(OpTable& table) {
  table.add("tril(Tensor input, int diagonal=0)", InPlace | Out, triangle(true));
  table.add("triu(Tensor input, int diagonal=0)", InPlace | Out, triangle(false));
  table.add("flip(Tensor input, int[] dims)", flip);
  table.add("roll(Tensor input, int[1] shifts, int[1] dims=[])", roll);
  table.add("repeat(Tensor self, int[] repeats)",
            [](Builder& b, Args a) { return repeat(b, a[0], a[1].integers()); });
  table.add("tile(Tensor input, int[] dims)", [](Builder& b, Args a) {
    const int64_t missing = a[0].tensor().rank() - std::ssize(a[1].items);
    return repeat(b, a[0], joined(Shape(std::max<int64_t>(missing, 0), 1), a[1].integers()));
  });
  table.add("repeat_interleave(Tensor input, int repeats, int? dim=None)", repeat_interleave);
  table.add("fliplr(Tensor input)", [](Builder& b, Args a) {
    require(a[0].tensor().rank() >= 2, "it needs a matrix");
    return Eager(b, a[0]).op("flip", Shape{1});
  });
  table.add("flipud(Tensor input)", [](Builder& b, Args a) {
    require(a[0].tensor().rank() >= 1, "the tensor has no dimensions");
    return Eager(b, a[0]).op("flip", Shape{0});
  });
  table.add("rot90(Tensor input, int k=1, int[]? dims=None)", rotate_quarters);
  table.add("fft_fftshift(Tensor input, int[1]? dim=None)", shift_spectrum(false));
  table.add("fft_ifftshift(Tensor input, int[1]? dim=None)", shift_spectrum(true));
  table.add("pixel_shuffle(Tensor input, int upscale_factor)", pixel_shuffle);
  table.add("pixel_unshuffle(Tensor input, int downscale_factor)", pixel_unshuffle);
  table.add("channel_shuffle(Tensor input, int groups)", channel_shuffle);

  table.add("diag_embed(Tensor input, int offset=0, int dim1=-2, int dim2=-1)", embed_diagonal);
  table.add("diagflat(Tensor input, int offset=0)",
            [](Builder& b, Args a) { return Eager(b, a[0]).op("ravel").op("diag_embed", a[1]); });
  table.add("diag(Tensor input, int diagonal=0)", Out, [](Builder& b, Args a) {
    const Eager x(b, a[0]);
    require(x.rank() == 1 || x.rank() == 2, "it needs a vector or a matrix");
    return x.op(x.rank() == 1 ? "diag_embed" : "diagonal_copy", a[1]);
  });
}

}  // namespace vkc::ops
