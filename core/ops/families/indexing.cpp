#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/literal.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

using Kind = Arg::Kind;

bool is_index_type(DType dtype) { return dtype == DType::I64 || dtype == DType::I32; }

// Positions along an axis of `size` elements. The op fails if one is out of range.
Value positions(Builder& b, const Tensor& index, Sym size, bool wraps) {
  require(is_index_type(index.dtype), "indices must be int64 or int32");
  require(size != 0 || is_empty(index.sizes), "the indexed dimension is empty");
  Value position = b.read(index).cast(DType::I64);
  const Value limit = position.constant(size);
  if (wraps) position = where(position < 0, position + limit, position);
  b.check((position >= 0) & (position < limit));
  return position;
}

// Eager reads a tensor with no dimensions as an integer, so the result is a view.
const Tensor& pick(Builder& b, const Tensor& x, int axis, const Tensor& index) {
  const NodeId position = positions(b, index, x.sizes[axis], true).id();

  Layout layout{x.sizes, x.strides};
  layout.sizes[axis] = 1;
  return squeeze(
      b, b.view(x, {.kind = ViewStep::Kind::Pick, .axis = axis, .position = position}, layout),
      {axis});
}

const Tensor& slice(Builder& b, const Tensor& x, int axis, Args parts) {
  const Sym size = x.sizes[axis];
  for (const Arg& part : parts)
    cover_only(!part.given() || part.kind == Kind::Int, "a slice's bound is not an integer");
  const int64_t step = parts[2].given() ? parts[2].integer.specialize() : 1;
  require(step > 0, "the step must be positive");
  const auto clamped = [&](const Arg& bound, Sym fallback) {
    if (!bound.given()) return fallback;
    if (bound.integer >= 0) return bound.integer <= size ? bound.integer : size;
    return bound.integer + size >= 0 ? bound.integer + size : Sym(0);
  };
  const Sym start = clamped(parts[0], 0);
  const Sym end = clamped(parts[1], size);
  return narrow(b, x, axis, start, end >= start ? ceil_div(end - start, step) : Sym(0), step);
}

// What is left of a subscript once its integers, slices and Nones have made a view.
struct Selection {
  const Tensor* view;
  // Each index tensor, with the first axis of the view that it indexes.
  std::vector<std::pair<int, const Tensor*>> indices;
  bool has_mask = false;
};

std::vector<Arg> subscript_entries(Builder& b, const Arg& subscript) {
  if (subscript.kind == Kind::List) {
    cover_only(std::ranges::all_of(subscript.items, &Arg::is_scalar),
               "a list stands for a tuple of indices");
  }
  const bool is_tuple = subscript.kind == Kind::Tuple || subscript.kind == Kind::Size;
  std::vector<Arg> entries = is_tuple ? subscript.items : std::vector{subscript};
  for (Arg& entry : entries) {
    if (!entry.is_sequence()) continue;
    entry =
        literal_tensor(b, entry, entry.items.empty() ? std::optional(DType::I64) : std::nullopt);
  }
  return entries;
}

int axes_indexed_by(const Arg& entry) {
  if (entry.is_tensor() && entry.tensor().dtype == DType::Bool) return entry.tensor().rank();
  return entry.kind == Kind::None || entry.kind == Kind::Ellipsis ? 0 : 1;
}

Selection apply_basic_indices(Builder& b, const Tensor& x, const Arg& subscript) {
  const std::vector<Arg> entries = subscript_entries(b, subscript);
  int skipped = x.rank();
  for (const Arg& entry : entries) skipped -= axes_indexed_by(entry);
  require(skipped >= 0, "there are more indices than dimensions");
  cover_only(std::ranges::count(entries, Kind::Ellipsis, &Arg::kind) <= 1,
             "there are several ellipses");

  Selection selection{&x};
  const Tensor*& view = selection.view;
  int axis = 0;
  for (const Arg& entry : entries) {
    switch (entry.kind) {
      case Kind::Int: view = &select(b, *view, axis, entry.integer); break;
      case Kind::Slice: view = &slice(b, *view, axis++, entry.items); break;
      case Kind::None: view = &unsqueeze(b, *view, axis++); break;
      case Kind::Ellipsis: axis += skipped; break;
      case Kind::Tensor: {
        const Tensor& index = entry;
        const bool is_mask = index.dtype == DType::Bool;
        if (index.rank() == 0 && !is_mask) {
          view = &pick(b, *view, axis, index);
          break;
        }
        selection.has_mask = selection.has_mask || is_mask;
        selection.indices.emplace_back(axis, &index);
        axis += axes_indexed_by(entry);
        break;
      }
      default: throw Uncovered{"an index is of an unusual type"};
    }
  }
  return selection;
}

// For each element of an advanced index's result, its position along each axis of the view.
struct Lookup {
  std::vector<Value> positions;
  Shape sizes;
  // The view and the indices, aligned with the result.
  std::vector<Layout> layouts;
};

Lookup look_up(Builder& b, const Selection& selection) {
  if (selection.has_mask)
    throw Refusal{BreakKind::DataDependentShape, "the number of elements depends on the mask"};
  const Tensor& x = *selection.view;
  cover_only(!is_empty(x.sizes), "the indexed tensor is empty");
  Shape block;
  std::vector<int> indexed;
  for (const auto& [axis, index] : selection.indices) {
    block = broadcast(block, index->sizes);
    indexed.push_back(axis);
  }
  // The indices' axes replace those that they index if these are neighbours, and else come first.
  const bool adjacent = indexed.back() - indexed.front() + 1 == std::ssize(indexed);
  const int first = adjacent ? indexed.front() : 0;
  Layout source{without_axes(x.sizes, indexed), without_axes(x.strides, indexed)};
  const Shape trailing(source.sizes.size() - first, 1);
  const Shape aligned = joined(joined(Shape(first, 1), block), trailing);
  source.sizes.insert(source.sizes.begin() + first, block.begin(), block.end());
  source.strides.insert(source.strides.begin() + first, block.size(), 0);

  Lookup lookup{coordinates(b.graph(), source.sizes), source.sizes, {source}};
  lookup.positions.erase(lookup.positions.begin() + first,
                         lookup.positions.begin() + first + std::ssize(block));
  for (const auto& [axis, index] : selection.indices) {
    const Value position = positions(b, *index, x.sizes[axis], true);
    lookup.positions.insert(lookup.positions.begin() + axis,
                            position.reshape(joined(index->sizes, trailing)));
    Tensor spread = expand(b, *index, block);
    if (spread.dtype != DType::I64) spread.strides = copy_strides(spread);
    lookup.layouts.push_back({aligned, view_strides(spread, aligned).value()});
  }
  return lookup;
}

Arg get_item(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Selection selection = apply_basic_indices(b, x, a[1]);
  if (selection.indices.empty()) return selection.view == &x ? alias(b, x) : *selection.view;
  const Lookup lookup = look_up(b, selection);
  const Value value = b.read(*selection.view).gather(lookup.positions).reshape(lookup.sizes);
  return b.result(value, x.dtype, elementwise_strides(lookup.sizes, lookup.layouts));
}

// Assignment ignores leading axes of size 1 in its value.
Value assigned_value(Builder& b, const Arg& value, DType dtype) {
  if (value.is_scalar())
    return b.checked_scalar(value, is_floating(dtype) ? compute_type(dtype) : dtype).cast(dtype);
  Shape sizes = value.tensor().sizes;
  sizes.erase(sizes.begin(), std::ranges::find_if(sizes, [](Sym size) { return size != 1; }));
  return b.read(value).reshape(sizes);
}

Value fill_where(Builder& b, const Tensor& target, int axis, const Tensor& mask, Value filler) {
  const auto first = target.sizes.begin() + axis;
  require(equal_sizes({first, first + mask.rank()}, mask.sizes),
          "the mask does not have the tensor's shape");
  const Shape trailing(target.rank() - axis - mask.rank(), 1);
  return where(b.read(mask).reshape(joined(mask.sizes, trailing)), filler, b.read(target));
}

Arg set_item(Builder& b, Args a) {
  const Selection selection = apply_basic_indices(b, a[0], a[1]);
  const Tensor& target = *selection.view;
  Value value = assigned_value(b, a[2], target.dtype);
  b.effects().repeatable = true;
  b.allow_for_overlap(target, a[2]);
  if (!selection.indices.empty()) {
    require(value.dtype() == target.dtype, "the value has another dtype");
    cover_only(!may_overlap_itself(target), "elements of the target share memory");
    for (const Arg* source : {&a[1], &a[2]}) {
      source->for_each_tensor([&](const Tensor& x) {
        cover_only(x.storage != target.storage, "it reads memory that it also writes");
      });
    }
    if (selection.has_mask && selection.indices.size() == 1 && value.rank() == 0) {
      value =
          fill_where(b, target, selection.indices[0].first, *selection.indices[0].second, value);
    } else {
      value = b.read(target).scatter(look_up(b, selection).positions, value);
    }
  }
  b.write(target, value);
  return {};
}

// The slices of `x` along `axis` that `index` names, with the index's axes in place of that one.
Value slices_at(Builder& b, const Tensor& x, int axis, const Tensor& index) {
  cover_only(!is_empty(x.sizes), "the indexed tensor is empty");
  Shape sizes = without_axes(x.sizes, {axis});
  sizes.insert(sizes.begin() + axis, index.sizes.begin(), index.sizes.end());
  std::vector<Value> indices = coordinates(b.graph(), sizes);
  indices.erase(indices.begin() + axis, indices.begin() + axis + index.rank());
  const Shape aligned = joined(index.sizes, Shape(x.rank() - axis - 1, 1));
  indices.insert(indices.begin() + axis,
                 positions(b, index, x.sizes[axis], false).reshape(aligned));
  return b.read(x).gather(indices).reshape(sizes);
}

Arg index_select(Builder& b, Args a) {
  const Tensor& x = a[0];
  cover_only(x.rank() > 0 && a[2].tensor().rank() == 1,
             "the input has no dimensions or the index is no vector");
  return b.result(slices_at(b, x, wrap_axis(a[1].integer, x.rank()), a[2]), x.dtype);
}

// The positions that `gather` reads and `scatter` writes.
std::vector<Value> replace_coordinate(Builder& b, const Tensor& x, const Arg& dim,
                                      const Tensor& index) {
  const int axis = wrap_axis(dim.integer, x.rank());
  cover_only(x.rank() > 0 && !is_empty(index.sizes),
             "the input has no dimensions or the index is empty");
  require(index.rank() == x.rank(), "the index has another number of dimensions");
  for (int i = 0; i < x.rank(); ++i)
    require(i == axis || index.sizes[i] <= x.sizes[i], "the index is larger than the input");
  std::vector<Value> indices = coordinates(b.graph(), index.sizes);
  indices[axis] = positions(b, index, x.sizes[axis], false);
  return indices;
}

Arg scatter(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Tensor& index = a[2];
  const std::vector<Value> indices = replace_coordinate(b, x, a[1], index);
  Value updates = a[3].is_tensor() ? b.read(a[3]) : b.checked_scalar(a[3], x.dtype);
  if (a[3].is_tensor()) {
    require(updates.dtype() == x.dtype && updates.rank() == x.rank(),
            "src has another dtype or rank");
    for (int axis = 0; axis < x.rank(); ++axis) {
      require(index.sizes[axis] <= updates.size(axis), "the index is larger than src");
      updates = updates.slice(axis, 0, index.sizes[axis]);
    }
  }
  for (const Arg* source : {&a[2], &a[3]}) {
    cover_only(!source->is_tensor() || source->tensor().storage != x.storage,
               "its tensors share memory");
  }
  b.effects().repeatable = true;
  return b.result(b.read(x).scatter(indices, updates), x.dtype);
}

Arg one_hot(Builder& b, Args a) {
  const Tensor& x = a[0];
  if (a[1].integer == -1)
    throw Refusal{BreakKind::DataDependentShape, "the number of classes depends on the data"};
  require(x.dtype == DType::I64 && a[1].integer > 0, "it needs int64 indices and some classes");
  const Value label = positions(b, x, a[1].integer, false).reshape(joined(x.sizes, {1}));
  return b.result(equal(label, iota(b.graph(), a[1].integer)), DType::I64);
}

}  // namespace

void add_indexing(OpTable& table) {
  table.add("__getitem__(Tensor self, Any index)", GradFromFirst, get_item);
  table.add("__setitem__(Tensor self, Any index, Operand value)", set_item);
  table.add(
      "embedding(Tensor weight, Tensor indices, int padding_idx=-1, "
      "bool scale_grad_by_freq=False, bool sparse=False)",
      [](Builder& b, Args a) -> Arg {
        require(a[0].tensor().rank() == 2, "the weight is not a matrix");
        return b.result(slices_at(b, a[0], 0, a[1]), a[0].tensor().dtype);
      });
  table.add("index_select(Tensor input, int dim, Tensor index)", index_select);
  table.add("gather(Tensor input, int dim, Tensor index, *, bool sparse_grad=False)",
            [](Builder& b, Args a) -> Arg {
              return b.result(b.read(a[0]).gather(replace_coordinate(b, a[0], a[1], a[2])),
                              a[0].tensor().dtype);
            });
  table.add("scatter(Tensor input, int dim, Tensor index, Tensor src)", InPlace, scatter);
  table.add("scatter(Tensor input, int dim, Tensor index, Scalar value)", InPlace, scatter);
  table.add("one_hot(Tensor input, int num_classes=-1)", one_hot);
}

}  // namespace vkc::ops
