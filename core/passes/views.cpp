#include "core/passes/views.h"

namespace vkc {
namespace {

// Axes that a reshape leaves alone, or only joins and splits among themselves, are mapped group by
// group. Their coordinates then stay as simple as they were.
Coordinates through_reshape(const Coordinates& at, const Shape& from, const Shape& to) {
  Coordinates result;
  size_t next_from = 0;
  while (result.size() < to.size()) {
    Shape group{to[result.size()]};
    Index position;
    Sym have = 1, want = group[0];
    while (!same(have, want)) {
      const bool can_widen = result.size() + group.size() < to.size();
      if (next_from < from.size() && (have.hint() <= want.hint() || !can_widen)) {
        position = position * from[next_from] + at[next_from];
        have = have * from[next_from++];
      } else if (can_widen) {
        want = want * group.emplace_back(to[result.size() + group.size()]);
      } else {
        break;
      }
    }
    for (Index& coordinate : unflatten(position, group)) result.push_back(std::move(coordinate));
  }
  return result;
}

}  // namespace

Coordinates through_view(const Graph& graph, const Node& view, const Coordinates& at) {
  const Shape& input = graph[view.inputs[0]].shape;
  if (view.is<prim::Reshape>()) return through_reshape(at, view.shape, input);
  Coordinates result = at;
  if (const auto* permute = std::get_if<prim::Permute>(&view.primitive)) {
    for (size_t axis = 0; axis < at.size(); ++axis) result[permute->order[axis]] = at[axis];
  } else if (const auto* slice = std::get_if<prim::Slice>(&view.primitive)) {
    result[slice->axis] = at[slice->axis] * slice->step + resolve(slice->start);
  }
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (same(input[axis], 1)) result[axis] = 0;
  }
  return result;
}

Layout Layout::dense(int storage, const Shape& shape) {
  Shape strides(shape.size());
  Sym stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = std::exchange(stride, stride * shape[axis]);
  }
  return {storage, std::move(strides)};
}

Index Layout::offset(const Coordinates& at) const {
  Index sum = start;
  for (size_t axis = 0; axis < at.size(); ++axis) sum = std::move(sum) + at[axis] * strides[axis];
  return sum;
}

Layout Layout::part(const prim::SliceUpdate& update) const {
  Layout result = *this;
  result.start = start + update.start * strides[update.axis];
  // Offsets are computed modulo 2^32, and a slice of one element may have any step.
  result.strides[update.axis] = strides[update.axis] * static_cast<int32_t>(update.step);
  return result;
}

std::optional<Layout> Layout::of_input(const Graph& graph, const Node& view) const {
  Layout result = *this;
  if (const auto* permute = std::get_if<prim::Permute>(&view.primitive)) {
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      result.strides[permute->order[axis]] = strides[axis];
    }
    return result;
  }
  if (!view.is<prim::Reshape>()) return std::nullopt;
  const Shape row_major = dense(storage, view.shape).strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (!same(view.shape[axis], 1) && !same(strides[axis], row_major[axis])) return std::nullopt;
  }
  result.strides = dense(storage, graph[view.inputs[0]].shape).strides;
  return result;
}

}  // namespace vkc
