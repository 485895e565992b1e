// Reading and writing through `x[...]`.

#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/literal.h"
#include "core/ops/positions.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

using Kind = Arg::Kind;

// Eager reads a tensor with no dimensions as an integer, so the result is a view.
const Tensor& pick(Builder& b, const Tensor& x, int axis, const Tensor& index) {
  const NodeId position = positions(b, index, x.sizes[axis], true).id();

  Layout layout{x.sizes, x.strides};
  layout.sizes[axis] = 1;
  return squeeze(
      b, b.view(x, {.kind = ViewStep::Kind::Pick, .axis = axis, .position = position}, layout),
      {axis});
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
    b.save_for_backward(*index);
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
  b.save_for_backward(mask);
  return where(b.read(mask).reshape(joined(mask.sizes, trailing)), filler, b.read(target));
}

// The selection's view with `value` put in, or added to, the places that its indices name.
Value assigned(Builder& b, const Selection& selection, Value value, bool adds) {
  const Tensor& target = *selection.view;
  require(value.dtype() == target.dtype, "the value has another dtype");
  if (selection.has_mask && selection.indices.size() == 1 && value.rank() == 0 && !adds)
    return fill_where(b, target, selection.indices[0].first, *selection.indices[0].second, value);
  const std::vector<Value> places = look_up(b, selection).positions;
  if (!adds) return b.read(target).scatter(places, value);
  const ReduceOp op = target.dtype == DType::Bool ? ReduceOp::Max : ReduceOp::Sum;
  return b.read(target).widen().scatter_reduce(places, value.widen(), op);
}

void require_separate(const Tensor& target, Args sources) {
  cover_only(!may_overlap_itself(target), "elements of the target share memory");
  for (const Arg& source : sources) {
    source.for_each_tensor([&](const Tensor& x) {
      cover_only(x.storage != target.storage, "it reads memory that it also writes");
    });
  }
}

Arg set_item(Builder& b, Args a) {
  const Selection selection = apply_basic_indices(b, a[0], a[1]);
  const Tensor& target = *selection.view;
  Value value = assigned_value(b, a[2], target.dtype);
  b.effects().repeatable = true;
  b.allow_for_overlap(target, a[2]);
  if (!selection.indices.empty()) {
    require_separate(target, {a[1], a[2]});
    value = assigned(b, selection, value, false);
  }
  b.write(target, value);
  return {};
}

Arg index_put(Builder& b, Args a) {
  const Tensor& x = a[0];
  Selection selection{&x};
  int axis = 0;
  for (const Arg& index : a[1].items) {
    selection.has_mask = selection.has_mask || index.tensor().dtype == DType::Bool;
    selection.indices.emplace_back(axis, &index.tensor());
    axis += axes_indexed_by(index);
  }
  require(axis > 0 && axis <= x.rank(), "there are no indices, or more than dimensions");
  cover_only(!may_overlap_itself(x), "elements of the target share memory");
  return b.result(assigned(b, selection, b.read(a[2]), a[3].flag()), x.dtype, copy_strides(x));
}

}  // namespace

void add_subscripts(OpTable& table) {
  table.add("__getitem__(Tensor self, Any index)", GradFromFirst, get_item);
  table.add("__setitem__(Tensor self, Any index, Operand value)", set_item);
  table.add("index_put(Tensor input, Tensor[] indices, Tensor values, bool accumulate=False)",
            InPlace | KeepsIndices, index_put);
}

}  // namespace vkc::ops
