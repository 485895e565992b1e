// Ops that make one tensor of several.

#include "core/ops/eager.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

void require_joinable(Builder& b, const Tensor& part) {
  if (part.dtype != DType::F16 && part.dtype != DType::BF16) return;
  require(b.modes().autocast_type().value_or(part.dtype) == part.dtype,
          "autocast refuses to join the other half precision");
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
    require_joinable(b, x);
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

Arg stack_columns(Builder& b, Args a) {
  std::vector<Arg> columns;
  for (const Tensor& x : a[0].items)
    columns.push_back(x.rank() > 1 ? Arg(x) : Eager(b, x).op("reshape", Shape{x.count(), 1}));
  return concatenate(b, columns, 1);
}

Arg block_diagonal(Builder& b, Args a) {
  cover_only(!a[0].items.empty(), "there is nothing to join");
  const Arg blocks = call(b, "atleast_2d", {a[0]});
  DType dtype = DType::Bool;
  Sym width = 0;
  for (const Tensor& x : blocks.items) {
    require(x.rank() == 2, "a tensor has more than two dimensions");
    dtype = promote(dtype, x.dtype);
    width = width + x.sizes[1];
  }
  std::vector<Value> rows;
  Sym before = 0;
  for (const Tensor& x : blocks.items) {
    rows.push_back(padded(b.operand(x, dtype), 1, before, width - before - x.sizes[1],
                          b.constant(false, dtype)));
    before = before + x.sizes[1];
  }
  return b.result(concat(rows, 0), dtype);
}

Arg cartesian_product(Builder& b, Args a) {
  for (const Tensor& x : a[0].items) require(x.rank() == 1, "it needs vectors");
  if (a[0].items.size() == 1) return a[0].items[0];
  Arg grids = call(b, "meshgrid", {a[0]}, {{"indexing", Arg::string("ij")}});
  for (Arg& grid : grids.items) grid = call(b, "flatten", {grid});
  return stack(b, {grids, Sym(1)});
}

}  // namespace

void add_joins(OpTable& table) {
  table.add("cat|concat|concatenate(Tensor[] tensors, int dim=0)", Out,
            [](Builder& b, Args a) -> Arg { return concatenate(b, a[0].items, a[1].integer); });
  table.add("stack(Tensor[] tensors, int dim=0)", Out, stack);
  table.add("hstack(Tensor[] tensors)", Out, [](Builder& b, Args a) -> Arg {
    const std::vector<Arg> parts = call(b, "atleast_1d", a).items;
    return concatenate(b, parts, !parts.empty() && parts[0].tensor().rank() > 1 ? 1 : 0);
  });
  table.add("vstack|row_stack(Tensor[] tensors)", Out, [](Builder& b, Args a) -> Arg {
    return concatenate(b, call(b, "atleast_2d", a).items, 0);
  });
  table.add("dstack(Tensor[] tensors)", Out, [](Builder& b, Args a) -> Arg {
    return concatenate(b, call(b, "atleast_3d", a).items, 2);
  });
  table.add("column_stack(Tensor[] tensors)", Out, stack_columns);
  table.add("block_diag(Tensor[] tensors)", block_diagonal);
  table.add("cartesian_prod(Tensor[] tensors)", cartesian_product);
}

}  // namespace vkc::ops
