// Ops that cut a tensor into several views.

#include "core/ops/families.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

Arg split_into(Builder& b, const Tensor& x, int axis, const Shape& lengths) {
  Arg parts(Arg::Kind::Tuple);
  Sym start = 0;
  for (const Sym length : lengths) {
    require(length >= 0 && start + length <= x.sizes[axis],
            "the sizes do not add up to the dimension");
    parts.items.emplace_back(narrow(b, x, axis, start, length));
    start = start + length;
  }
  require(start == x.sizes[axis], "the sizes do not add up to the dimension");
  return parts;
}

Arg split_evenly(Builder& b, const Tensor& x, int axis, Sym length) {
  const Sym size = x.sizes[axis];
  require(length > 0 || (length == 0 && size == 0), "split_size must be positive");
  Shape lengths(size == 0 ? 1 : ceil_div(size, length).specialize(), length);
  lengths.back() = size - length * (std::ssize(lengths) - 1);
  return split_into(b, x, axis, lengths);
}

Arg chunk(Builder& b, Args a) {
  const Tensor& x = a[0];
  const int axis = existing_axis(x, a[2]);
  const int64_t count = a[1].integer.specialize();
  require(count > 0, "chunks must be positive");
  if (x.sizes[axis] == 0) return split_into(b, x, axis, Shape(count, 0));
  return split_evenly(b, x, axis, ceil_div(x.sizes[axis], count));
}

Arg unbind(Builder& b, Args a) {
  const Tensor& x = a[0];
  const int axis = existing_axis(x, a[1]);
  Arg parts(Arg::Kind::Tuple);
  const int64_t count = x.sizes[axis].specialize();
  for (int64_t i = 0; i < count; ++i) parts.items.emplace_back(select(b, x, axis, i));
  return parts;
}

// `cuts` is a number of parts, or the positions between them.
Arg split_at(Builder& b, const Tensor& x, const Arg& cuts, const Arg& dim) {
  const int axis = existing_axis(x, dim);
  const Sym size = x.sizes[axis];
  if (cuts.kind == Arg::Kind::Int) {
    const int64_t count = cuts.integer.specialize();
    require(count > 0, "the number of sections must be positive");
    Shape lengths(count, floor_div(size, count));
    for (int64_t i = 0; i < floor_mod(size, count); ++i) lengths[i] = lengths[i] + 1;
    return split_into(b, x, axis, lengths);
  }
  Arg parts(Arg::Kind::Tuple);
  for (size_t i = 0; i <= cuts.items.size(); ++i) {
    const Arg start = i == 0 ? Arg() : cuts.items[i - 1];
    parts.items.emplace_back(
        slice(b, x, axis, {start, i < cuts.items.size() ? cuts.items[i] : Arg(), {}}));
  }
  return parts;
}

void add_split_along(OpTable& table, const std::string& name, int least_rank, int usual_axis) {
  const auto lower = [=](Builder& b, Args a) {
    const Tensor& x = a[0];
    require(x.rank() >= least_rank, "the tensor has too few dimensions");
    const int axis = std::min(usual_axis, x.rank() - 1);
    require(
        a[1].is_sequence() || (a[1].integer != 0 && floor_mod(x.sizes[axis], a[1].integer) == 0),
        "the sections do not divide the dimension");
    return split_at(b, x, a[1], Sym(axis));
  };
  table.add(name + "(Tensor input, int sections)", lower);
  table.add(name + "(Tensor input, int[] indices)", lower);
}

}  // namespace

void add_splits(OpTable& table) {
  table.add("split(Tensor input, int split_size, int dim=0)", [](Builder& b, Args a) {
    return split_evenly(b, a[0], existing_axis(a[0], a[2]), a[1].integer);
  });
  table.add("split|split_with_sizes(Tensor input, int[] split_sizes, int dim=0)",
            [](Builder& b, Args a) {
              return split_into(b, a[0], existing_axis(a[0], a[2]), a[1].integers());
            });
  table.add("chunk(Tensor input, int chunks, int dim=0)", chunk);
  table.add("unbind(Tensor input, int dim=0)", unbind);
  const auto at_cuts = [](Builder& b, Args a) { return split_at(b, a[0], a[1], a[2]); };
  table.add("tensor_split(Tensor input, int sections, int dim=0)", at_cuts);
  table.add("tensor_split(Tensor input, int[] indices, int dim=0)", at_cuts);
  add_split_along(table, "hsplit", 1, 1);
  add_split_along(table, "vsplit", 2, 0);
  add_split_along(table, "dsplit", 3, 2);
}

}  // namespace vkc::ops
