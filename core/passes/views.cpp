#include "core/passes/views.h"

#include <algorithm>
#include <numeric>

#include "shaders/fused_kernel.h"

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

Coordinates variables_of(const Shape& shape) {
  Coordinates at;
  for (int axis = 0; const Sym size : shape) {
    at.push_back(leaf(Index::Atom::Kind::Variable, axis++, size));
  }
  return at;
}

void for_each_source(const Graph& graph, NodeId id,
                     const std::function<void(const Node&, const Coordinates&)>& visit) {
  constexpr size_t most_nodes = 128;
  constexpr int most_complex = 16;
  std::vector<std::pair<NodeId, Coordinates>> found{{id, variables_of(graph[id].shape)}};
  for (size_t next = 0; next < found.size(); ++next) {
    const Node& node = graph[found[next].first];
    Coordinates at = std::move(found[next].second);
    const bool is_far =
        found.size() > most_nodes || std::ranges::any_of(at, [](const Index& index) {
          return complexity(index) > most_complex;
        });
    if (is_far || !(is_view(node) || is_elementwise(node))) {
      visit(node, at);
      continue;
    }
    if (is_view(node)) at = through_view(graph, node, at);
    for (const NodeId input : node.inputs) found.emplace_back(input, at);
  }
}

int innermost_axis(const Graph& graph, NodeId id) {
  Index offset;
  int64_t largest = 0;
  for_each_source(graph, id, [&](const Node& node, const Coordinates& at) {
    const int64_t count = element_count(node.shape).hint();
    if (count <= largest) return;
    largest = count;
    const auto* load = std::get_if<prim::Load>(&node.primitive);
    offset = (load ? Layout{0, graph.ports()[load->port].strides} : Layout::dense(0, node.shape))
                 .offset(at);
  });
  Variables axes(graph[id].shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return in_memory_order(axes, offset).back();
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
