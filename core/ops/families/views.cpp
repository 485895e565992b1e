#include <algorithm>
#include <utility>

#include "core/ops/families.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

// Replaces a -1 so that the sizes multiply to `count`.
Shape infer_sizes(Shape sizes, Sym count) {
  Sym known = 1;
  Sym* open = nullptr;
  for (Sym& size : sizes) {
    if (size >= 0) {
      known = known * size;
      continue;
    }
    require(size == -1 && open == nullptr, "a size is negative");
    open = &size;
  }
  if (open != nullptr) {
    require(known != 0, "the size to infer could be anything");
    *open = floor_div(count, known);
  }
  require(element_count(sizes) == count, "the shape does not fit the number of elements");
  return sizes;
}

const Tensor& view(Builder& b, const Tensor& x, const Shape& requested) {
  const Shape sizes = infer_sizes(requested, x.count());
  const std::optional<Shape> strides = view_strides(x, sizes);
  if (!strides)
    throw Refusal{BreakKind::OperationRaises, "the shape does not fit the tensor's strides"};
  return b.view(x, {}, {sizes, *strides});
}

const Tensor& reshape(Builder& b, const Tensor& x, const Shape& requested) {
  const Shape sizes = infer_sizes(requested, x.count());
  if (const std::optional<Shape> strides = view_strides(x, sizes))
    return b.view(x, {}, {sizes, *strides});
  return b.result(b.read(x).reshape(sizes), x.dtype);
}

Shape with_axes_replaced(const Tensor& x, int first, int last, const Shape& middle) {
  return joined(joined({x.sizes.begin(), x.sizes.begin() + first}, middle),
                {x.sizes.begin() + last + 1, x.sizes.end()});
}

Arg flatten(Builder& b, Args a) {
  const Tensor& x = a[0];
  const int first = wrap_axis(a[1].integer, x.rank());
  const int last = wrap_axis(a[2].integer, x.rank());
  require(first <= last, "start_dim comes after end_dim");
  if (x.rank() == 0) return reshape(b, x, {1});
  if (first == last) return x;
  return reshape(
      b, x,
      with_axes_replaced(x, first, last, {count_along(x.sizes, axis_range(first, last + 1))}));
}

Arg unflatten(Builder& b, Args a) {
  const Tensor& x = a[0];
  require(x.rank() > 0 && !a[2].items.empty(), "it needs a dimension and sizes");
  const int axis = wrap_axis(a[1].integer, x.rank());
  return view(b, x, with_axes_replaced(x, axis, axis, infer_sizes(a[2].integers(), x.sizes[axis])));
}

const Tensor& transpose(Builder& b, const Tensor& x, Sym first, Sym second) {
  const int i = wrap_axis(first, x.rank());
  const int j = wrap_axis(second, x.rank());
  std::vector<int> order = axis_range(0, x.rank());
  if (i != j) std::swap(order[i], order[j]);
  return permute(b, x, order);
}

std::vector<int> distinct_axes(const Arg& dims, int rank) {
  wrap_axes(dims, rank);
  std::vector<int> axes;
  for (const Sym dim : dims.integers()) axes.push_back(wrap_axis(dim, rank));
  return axes;
}

Arg move_axes(Builder& b, Args a) {
  const Tensor& x = a[0];
  require(a[1].is_sequence() == a[2].is_sequence(), "source and destination differ in type");
  const std::vector<int> from = distinct_axes(a[1], x.rank());
  const std::vector<int> to = distinct_axes(a[2], x.rank());
  require(from.size() == to.size(), "source and destination differ in length");
  if (x.rank() == 0) return alias(b, x);
  std::vector<int> order(x.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(from, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return permute(b, x, order);
}

Arg squeeze_axes(Builder& b, const Tensor& x, std::vector<int> axes) {
  std::erase_if(axes, [&](int axis) { return x.sizes[axis] != 1; });
  return squeeze(b, x, axes);
}

Arg broadcast_tensors(Builder& b, Args a) {
  Shape sizes;
  for (const Tensor& x : a[0].items) sizes = broadcast(sizes, x.sizes);
  Arg results(Arg::Kind::Tuple);
  for (const Tensor& x : a[0].items)
    results.items.emplace_back(equal_sizes(x.sizes, sizes) ? x : expand(b, x, sizes));
  return results;
}

Arg meshgrid(Builder& b, Args a) {
  require((a[1].text == "ij" || a[1].text == "xy") && !a[0].items.empty(),
          "it needs tensors, and 'ij' or 'xy'");
  const auto reorder = [&](std::vector<Arg>& items) {
    if (a[1].text == "xy" && items.size() > 1) std::swap(items[0], items[1]);
  };
  std::vector<Arg> vectors = a[0].items;
  reorder(vectors);
  Shape sizes;
  for (const Tensor& x : vectors) {
    require(x.rank() <= 1 && x.dtype == a[0].items[0].tensor().dtype,
            "it needs vectors of one dtype");
    sizes.push_back(x.count());
  }
  Arg grids(Arg::Kind::Tuple);
  for (const Tensor& x : vectors) {
    Shape along(sizes.size(), 1);
    along[grids.items.size()] = x.count();
    grids.items.emplace_back(expand(b, view(b, x, along), sizes));
  }
  reorder(grids.items);
  return grids;
}

// Every n+1st element of the square that holds the diagonal. Only the last view's strides are used.
Arg diagonal(Builder& b, Args a) {
  const Tensor& x = a[0];
  const int rows = wrap_axis(a[2].integer, x.rank());
  const int columns = wrap_axis(a[3].integer, x.rank());
  require(rows != columns, "the two dimensions are the same");
  const Sym top = a[1].integer < 0 ? -a[1].integer : Sym(0);
  const Sym left = a[1].integer + top;
  const int64_t length = max(min(x.sizes[rows] - top, x.sizes[columns] - left), 0).specialize();
  const Tensor& band = narrow(b, x, rows, length == 0 ? 0 : top, length);
  const Tensor& square = narrow(b, band, columns, length == 0 ? 0 : left, length);
  std::vector<int> order = axis_range(0, x.rank());
  std::erase_if(order, [&](int axis) { return axis == rows || axis == columns; });
  order.insert(order.end(), {rows, columns});
  Layout layout{
      joined(without_axes(x.sizes, {rows, columns}), {length * length}),
      joined(without_axes(x.strides, {rows, columns}), {x.strides[rows] + x.strides[columns]})};
  const Tensor& flat = b.view(permute(b, square, order), {}, layout);
  layout.sizes.back() = length;
  return b.view(flat, {.kind = ViewStep::Kind::Slice, .axis = x.rank() - 2, .step = length + 1},
                layout);
}

Arg unfold(Builder& b, Args a) {
  const Tensor& x = a[0].tensor().rank() == 0 ? unsqueeze(b, a[0], 0) : a[0].tensor();
  const int axis = wrap_axis(a[1].integer, x.rank());
  const Sym width = a[2].integer;
  const Sym step = a[3].integer;
  require(width >= 0 && width <= x.sizes[axis] && step > 0,
          "the window or the step is out of range");
  if (a[0].tensor().rank() == 0) return narrow(b, x, 0, 0, width);
  const Sym count = floor_div(x.sizes[axis] - width, step) + 1;
  const std::vector<Value> at = coordinates(b.graph(), {count, width});
  Layout layout{x.sizes, x.strides};
  layout.sizes[axis] = count * width;
  const NodeId position = (at[0] * at[0].constant(step) + at[1]).id();
  const Tensor& picked =
      b.view(x, {.kind = ViewStep::Kind::Pick, .axis = axis, .position = position}, layout);
  layout.sizes[axis] = width;
  layout.sizes.insert(layout.sizes.begin() + axis, count);
  layout.strides.insert(layout.strides.begin() + axis, x.strides[axis] * step);
  return call(b, "movedim", {b.view(picked, {}, layout), Sym(axis + 1), Sym(-1)});
}

void add_at_least(OpTable& table, int rank) {
  const auto lower = [rank](Builder& b, const Tensor& given) -> Arg {
    const Tensor* x = &given;
    while (x->rank() < rank) x = &unsqueeze(b, *x, x->rank() == 2 ? 2 : 0);
    return *x;
  };
  const std::string name = "atleast_" + std::to_string(rank) + "d";
  table.add(name + "(Tensor input)", [=](Builder& b, Args a) { return lower(b, a[0]); });
  table.add(name + "(Tensor[] tensors)", [=](Builder& b, Args a) {
    Arg results(Arg::Kind::Tuple);
    for (const Tensor& x : a[0].items) results.items.push_back(lower(b, x));
    return results;
  });
}

}  // namespace

void add_views(OpTable& table) {
  table.add("view(Tensor self, int[] size)",
            [](Builder& b, Args a) -> Arg { return view(b, a[0], a[1].integers()); });
  table.add("view_as(Tensor self, Tensor other)", GradFromFirst,
            [](Builder& b, Args a) -> Arg { return view(b, a[0], a[1].tensor().sizes); });
  table.add("reshape(Tensor input, int[] shape)",
            [](Builder& b, Args a) -> Arg { return reshape(b, a[0], a[1].integers()); });
  table.add("reshape_as(Tensor self, Tensor other)", GradFromFirst,
            [](Builder& b, Args a) -> Arg { return reshape(b, a[0], a[1].tensor().sizes); });
  table.add("flatten(Tensor input, int start_dim=0, int end_dim=-1)", flatten);
  table.add("ravel(Tensor input)", [](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    if (is_contiguous(x.sizes, x.strides)) return view(b, x, {-1});
    return b.result(b.read(x).reshape({x.count()}), x.dtype);
  });
  table.add("unflatten(Tensor input, int dim, int[] sizes)", unflatten);
  table.add("expand(Tensor self, int[] size)",
            [](Builder& b, Args a) -> Arg { return expand(b, a[0], a[1].integers()); });
  table.add("broadcast_to(Tensor input, int[] size)",
            [](Builder& b, Args a) -> Arg { return expand(b, a[0], a[1].integers()); });
  table.add("expand_as(Tensor self, Tensor other)", GradFromFirst,
            [](Builder& b, Args a) -> Arg { return expand(b, a[0], a[1].tensor().sizes); });
  table.add("broadcast_tensors(Tensor[] tensors)", broadcast_tensors);
  table.add("meshgrid(Tensor[] tensors, *, str indexing)", meshgrid);

  table.add("squeeze(Tensor input)", [](Builder& b, Args a) {
    return squeeze_axes(b, a[0], axis_range(0, a[0].tensor().rank()));
  });
  table.add("squeeze(Tensor input, int[1] dim)", [](Builder& b, Args a) {
    return squeeze_axes(
        b, a[0],
        a[1].integers().empty() ? std::vector<int>{} : wrap_axes(a[1], a[0].tensor().rank()));
  });
  table.add("unsqueeze(Tensor input, int dim)", [](Builder& b, Args a) -> Arg {
    return unsqueeze(b, a[0], wrap_axis(a[1].integer, a[0].tensor().rank() + 1));
  });

  table.add(
      "transpose|swapdims|swapaxes(Tensor input, int dim0, int dim1)",
      [](Builder& b, Args a) -> Arg { return transpose(b, a[0], a[1].integer, a[2].integer); });
  table.add("t(Tensor input)", [](Builder& b, Args a) -> Arg {
    require(a[0].tensor().rank() <= 2, "the tensor has more than two dimensions");
    return transpose(b, a[0], 0, -1);
  });
  table.add("Tensor.T(Tensor self)", [](Builder& b, Args a) -> Arg {
    require(a[0].tensor().rank() == 1 || a[0].tensor().rank() == 2,
            "it warns unless the tensor is a matrix");
    return transpose(b, a[0], 0, -1);
  });
  table.add("Tensor.H(Tensor self)", [](Builder& b, Args a) -> Arg {
    require(a[0].tensor().rank() == 2, "it raises or warns unless the tensor is a matrix");
    return transpose(b, a[0], 0, 1);
  });
  table.add("Tensor.mT|Tensor.mH|adjoint(Tensor input)",
            [](Builder& b, Args a) -> Arg { return transpose(b, a[0], -2, -1); });
  table.add("permute(Tensor input, int[] dims)", [](Builder& b, Args a) -> Arg {
    require(std::ssize(a[1].items) == a[0].tensor().rank(),
            "it needs one entry for each dimension");
    return permute(b, a[0], distinct_axes(a[1], a[0].tensor().rank()));
  });
  table.add("movedim|moveaxis(Tensor input, int[1] source, int[1] destination)", move_axes);

  table.add("select(Tensor input, int dim, int index)", [](Builder& b, Args a) -> Arg {
    return select(b, a[0], existing_axis(a[0], a[1]), a[2].integer);
  });
  table.add("narrow(Tensor input, int dim, int start, int length)", [](Builder& b, Args a) -> Arg {
    const int axis = existing_axis(a[0], a[1]);
    const Sym size = a[0].tensor().sizes[axis];
    const Sym start = a[2].integer < 0 ? a[2].integer + size : a[2].integer;
    require(start >= 0 && a[3].integer >= 0 && start + a[3].integer <= size,
            "the range is outside the dimension");
    return narrow(b, a[0], axis, start, a[3].integer);
  });

  table.add("diagonal(Tensor input, int offset=0, int dim1=0, int dim2=1)", diagonal);
  table.add("linalg_diagonal(Tensor A, *, int offset=0, int dim1=-2, int dim2=-1)", diagonal);
  table.add("unfold(Tensor self, int dimension, int size, int step)", unfold);
  for (int rank = 1; rank <= 3; ++rank) add_at_least(table, rank);

  table.add("detach(Tensor input)",
            [](Builder& b, Args a) -> Arg { return b.detached(a[0], true); });
  table.add("Tensor.data(Tensor self)",
            [](Builder& b, Args a) -> Arg { return b.detached(a[0], false); });
  table.add("real|conj|conj_physical|resolve_conj|resolve_neg(Tensor input)",
            [](Builder&, Args a) { return a[0]; });
}

}  // namespace vkc::ops
