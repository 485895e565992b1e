// Ops that copy elements to new places.

#include <algorithm>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

// Autocast promotes the parts of a join by rules of its own, and refuses the other half precision.
void require_plain_join(Builder& b, const Tensor& part, DType joint) {
  const bool is_half = part.dtype == DType::F16 || part.dtype == DType::BF16;
  if (part.dtype == joint && !is_half) return;
  const std::optional<DType> lower = b.modes().autocast_type();
  cover_only(!lower || (part.dtype == joint && joint == lower), "it mixes dtypes under autocast");
}

const Tensor& concatenate(Builder& b, Args tensors, Sym dim) {
  require(!tensors.empty(), "there is nothing to join");
  DType dtype = DType::Bool;
  MemoryFormat format = suggested_format(tensors[0]);
  for (const Tensor& x : tensors) {
    require(x.rank() > 0, "a tensor has no dimensions");
    dtype = promote(dtype, x.dtype);
    if (suggested_format(x) != format) format = MemoryFormat::Contiguous;
  }
  std::vector<Value> parts;
  for (const Tensor& x : tensors) {
    require_plain_join(b, x, dtype);
    // An empty vector joins with anything.
    if (x.rank() > 1 || x.sizes[0] != 0) parts.push_back(b.read(x).cast(dtype));
  }
  if (parts.empty()) parts.push_back(b.read(tensors[0]).cast(dtype));
  for (const Value& part : parts)
    require(part.rank() == parts[0].rank(), "the numbers of dimensions differ");
  const Value value = concat(parts, wrap_axis(dim, parts[0].rank()));
  return b.result(value, dtype, format_strides(value.shape(), format));
}

// As in eager, only a new last axis is added before joining. That decides the result's strides.
Arg stack(Builder& b, Args a) {
  require(!a[0].items.empty(), "there is nothing to join");
  const Tensor& first = a[0].items[0];
  const int axis = wrap_axis(a[1].integer, first.rank() + 1);
  std::vector<Arg> parts;
  for (const Tensor& x : a[0].items) {
    require(equal_sizes(x.sizes, first.sizes), "the shapes differ");
    parts.emplace_back(axis < x.rank() ? x : unsqueeze(b, x, axis));
  }
  const Tensor& whole = concatenate(b, parts, axis);
  Shape sizes = first.sizes;
  sizes.insert(sizes.begin() + axis, std::ssize(parts));
  return b.result(b.read(whole).reshape(sizes), whole.dtype, view_strides(whole, sizes).value());
}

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

Value rotated(Value x, int axis, Sym shift) {
  const Sym size = x.size(axis);
  const Sym moved = floor_mod(shift, size);
  return concat({x.slice(axis, size - moved, moved), x.slice(axis, 0, size - moved)}, axis);
}

Arg roll(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Shape shifts = a[1].integers();
  const Shape dims = a[2].integers();
  require(shifts.size() == std::max<size_t>(dims.size(), 1), "shifts and dims differ in length");
  cover_only(x.rank() > 0 && !is_empty(x.sizes) && suggested_format(x) == MemoryFormat::Contiguous,
             "its input is empty or has its channels last");
  require_plain_join(b, x, x.dtype);
  Value value = b.read(x);
  if (dims.empty()) value = rotated(value.reshape({x.count()}), 0, shifts[0]);
  for (size_t i = 0; i < dims.size(); ++i)
    value = rotated(value, wrap_axis(dims[i], x.rank()), shifts[i]);
  return b.result(value.reshape(x.sizes), x.dtype);
}

// `times` copies along `axis`: of the whole axis, or of each element in turn.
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

Arg repeat(Builder& b, const Tensor& x, const Shape& times) {
  require(std::ssize(times) >= x.rank(), "there are fewer repeats than dimensions");
  Value value = b.read(x).reshape(joined(Shape(times.size() - x.rank(), 1), x.sizes));
  for (int axis = 0; axis < value.rank(); ++axis) value = repeated(value, axis, times[axis], false);
  return b.result(value, x.dtype);
}

Arg repeat_interleave(Builder& b, Args a) {
  const Tensor& x = a[0];
  cover_only(x.rank() > 0, "its input has no dimensions");
  const Value value = a[2].given() ? b.read(x) : b.read(x).reshape({x.count()});
  return b.result(
      repeated(value, a[2].given() ? wrap_axis(a[2].integer, x.rank()) : 0, a[1].integer, true),
      x.dtype);
}

// The `width` elements that `mode` puts before or after `x` along `axis`.
Value margin(Value x, int axis, Sym width, bool before, const std::string& mode, Value filler) {
  const Sym size = x.size(axis);
  if (mode == "reflect") {
    require(width < size, "the padding is not smaller than the dimension");
    return reversed(x, axis, before ? Sym(1) : size - 1 - width, width);
  }
  Shape sizes = x.shape();
  sizes[axis] = width;
  return (mode == "replicate" ? x.slice(axis, before ? Sym(0) : size - 1, 1) : filler)
      .broadcast_to(sizes);
}

Arg pad(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Shape widths = a[1].integers();
  const int count = static_cast<int>(widths.size()) / 2;
  const std::string& mode = a[2].text;
  require(widths.size() % 2 == 0 && count <= x.rank(), "the padding has the wrong length");
  if (mode != "constant") {
    const bool usual = count >= 1 && count <= 2 &&
                       (x.rank() == count + 1 || x.rank() == count + 2) &&
                       std::ranges::all_of(widths, [](Sym width) { return width >= 0; });
    cover_only((mode == "reflect" || mode == "replicate") && usual && !a[3].given() &&
                   !is_empty(x.sizes) && is_floating(x.dtype) && !b.modes().autocast_type(),
               "it has no kernel for this mode");
  }
  const Value filler = b.checked_scalar(a[3].given() ? a[3] : Arg(Sym(0)), x.dtype);
  Value value = b.read(x);
  bool grows = mode != "constant";
  for (int i = 0; i < count; ++i) {
    const int axis = x.rank() - 1 - i;
    const Sym front = widths[2 * static_cast<size_t>(i)];
    const Sym back = widths[2 * static_cast<size_t>(i) + 1];
    const Sym start = front < 0 ? -front : Sym(0);
    const Sym kept = x.sizes[axis] - start + (back < 0 ? back : Sym(0));
    require(kept >= 0, "the padding removes more than there is");
    value = value.slice(axis, start, kept);
    std::vector<Value> parts{value};
    if (front > 0) parts.insert(parts.begin(), margin(value, axis, front, true, mode, filler));
    if (back > 0) parts.push_back(margin(value, axis, back, false, mode, filler));
    grows = grows || parts.size() > 1;
    value = concat(parts, axis);
  }
  if (grows) return b.result(value, x.dtype, format_strides(value.shape(), suggested_format(x)));
  return b.result(value, x.dtype, copy_strides({.sizes = value.shape(), .strides = x.strides}));
}

}  // namespace

void add_rearrangements(OpTable& table) {
  table.add("cat|concat|concatenate(Tensor[] tensors, int dim=0)",
            [](Builder& b, Args a) -> Arg { return concatenate(b, a[0].items, a[1].integer); });
  table.add("stack(Tensor[] tensors, int dim=0)", stack);
  table.add("tril(Tensor input, int diagonal=0)", InPlace, triangle(true));
  table.add("triu(Tensor input, int diagonal=0)", InPlace, triangle(false));
  table.add("flip(Tensor input, int[] dims)", flip);
  table.add("roll(Tensor input, int[1] shifts, int[1] dims=[])", roll);
  table.add("repeat(Tensor self, int[] repeats)",
            [](Builder& b, Args a) { return repeat(b, a[0], a[1].integers()); });
  table.add("tile(Tensor input, int[] dims)", [](Builder& b, Args a) {
    const int64_t missing = a[0].tensor().rank() - std::ssize(a[1].items);
    return repeat(b, a[0], joined(Shape(std::max<int64_t>(missing, 0), 1), a[1].integers()));
  });
  table.add("repeat_interleave(Tensor input, int repeats, int? dim=None)", repeat_interleave);
  table.add("pad(Tensor input, int[] pad, str mode='constant', float? value=None)", pad);
}

}  // namespace vkc::ops
