#include "core/passes/scatters.h"

#include <algorithm>

#include "core/passes/growth.h"
#include "core/passes/limits.h"
#include "core/passes/long_sums.h"
#include "core/passes/views.h"
#include "shaders/fused_kernel.h"

namespace vkc {
namespace {

using enum BinaryOp;

// The axis along which `index` counts from 0, if that is all that it does.
std::optional<int> counted_axis(const Graph& graph, NodeId index) {
  const Coordinates axes = variables_of(graph[index].shape);
  Coordinates at = axes;
  for (int depth = 0; is_view(graph[index]) && depth < 8; ++depth) {
    at = through_view(graph, graph[index], at);
    index = graph[index].inputs[0];
  }
  if (!graph[index].is<prim::Iota>()) return std::nullopt;
  const auto axis = std::ranges::find_if(axes, [&](const Index& own) { return same(own, at[0]); });
  return axis == axes.end() ? std::nullopt : std::optional<int>(axis - axes.begin());
}

NodeId with_number(Graph& graph, BinaryOp op, NodeId x, Sym number) {
  return graph.binary(op, x, filled(graph, number, DType::I64, graph[x].shape));
}

// The elements of `x` at `positions` on its last axis. Its other axes lead those of `positions`.
NodeId take(Graph& graph, NodeId x, NodeId positions) {
  const Shape shape = graph[positions].shape;
  std::vector<NodeId> indices;
  for (int axis = 0; axis + 1 < std::ssize(graph[x].shape); ++axis) {
    indices.push_back(counting(graph, shape, axis));
  }
  indices.push_back(positions);
  return graph.gather(x, indices);
}

// Combines each value with those before it on the last axis that have its key. Keys are sorted.
NodeId scan_runs(Graph& graph, ReduceOp op, NodeId values, NodeId keys) {
  constexpr int64_t reach = 16;
  const Shape shape = graph[values].shape;
  const DType dtype = graph[values].dtype;
  const int last = static_cast<int>(shape.size()) - 1;
  Shape one_wide = shape, wide = shape;
  one_wide.push_back(1);
  wide.push_back(reach);
  const int64_t longest = room_for(shape.back(), 1);
  for (int64_t covered = 1; covered < longest; covered *= reach) {
    const NodeId own = counting(graph, wide, last);
    const NodeId back = with_number(graph, Mul, counting(graph, wide, last + 1), covered);
    const NodeId other = graph.binary(Sub, own, back), exists = graph.binary(LessEqual, back, own);
    const NodeId own_key = graph.expand(graph.reshape(keys, one_wide), wide);
    const NodeId in_run =
        graph.binary(And, exists, graph.binary(Equal, take(graph, keys, other), own_key));
    const NodeId theirs = take(graph, values, other);
    const NodeId terms =
        graph.where(in_run, theirs, filled(graph, identity(op, dtype), dtype, wide));
    values = graph.reshape(graph.reduce(op, terms, {last + 1}), shape);
  }
  return values;
}

// Equal where the indices are. Those out of range have numbers of their own.
NodeId number_places(Graph& graph, const Node& scatter) {
  NodeId place = filled(graph, Sym(0), DType::I64, graph[scatter.inputs[1]].shape);
  for (size_t axis = 0; axis < scatter.shape.size(); ++axis) {
    const NodeId index = scatter.inputs[axis + 2];
    if (counted_axis(graph, index)) continue;
    const Sym size = scatter.shape[axis];
    const NodeId near = with_number(graph, Min, with_number(graph, Max, index, -1), size);
    place = graph.binary(Add, with_number(graph, Mul, place, size + 2), near);
  }
  return place;
}

NodeId scatter_sorted(Graph& graph, const Node& scatter, const std::vector<int>& colliding) {
  const Shape shape = graph[scatter.inputs[1]].shape;
  NodeId place = number_places(graph, scatter);
  std::vector<bool> varies(shape.size());
  for_each_source(graph, place, [&](const Node&, const Coordinates& at) {
    for (const Index& coordinate : at) {
      for_each_leaf(coordinate, [&](const Index::Atom& atom) { varies[atom.id] = true; });
    }
  });

  // The colliding axes become one, the last. A row of an embedding is then sorted as one element.
  std::vector<int> kept;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(colliding, axis)) continue;
    kept.push_back(axis);
    if (!varies[axis]) place = graph.slice(place, axis, 0, 1, 1);
  }
  const auto in_lines = [&](NodeId x) {
    Shape sizes;
    Sym length = 1;
    for (const int axis : kept) sizes.push_back(graph[x].shape[axis]);
    for (const int axis : colliding) length = length * shape[axis];
    sizes.push_back(length);
    std::vector<int> order = kept;
    order.insert(order.end(), colliding.begin(), colliding.end());
    return graph.reshape(graph.permute(x, order), sizes);
  };
  const NodeId updates = in_lines(scatter.inputs[1]);
  const Shape lines = graph[updates].shape;
  place = in_lines(place);
  const NodeId order = graph.argsort(place, static_cast<int>(kept.size()), false);
  const NodeId keys = graph.expand(take(graph, place, order), lines);
  const NodeId wide_order = graph.expand(order, lines);

  std::vector<NodeId> indices;
  for (size_t axis = 0; axis < scatter.shape.size(); ++axis) {
    const NodeId index = in_lines(scatter.inputs[axis + 2]);
    const bool is_counter = counted_axis(graph, scatter.inputs[axis + 2]).has_value();
    indices.push_back(is_counter ? index : take(graph, index, wide_order));
  }
  // The last update to a place wins, and it holds them all.
  const ReduceOp op = std::get<prim::Scatter>(scatter.primitive).op.value_or(ReduceOp::Sum);
  const NodeId totals = scan_runs(graph, op, take(graph, updates, wide_order), keys);
  const NodeId before = graph.gather(scatter.inputs[0], indices);
  return graph.scatter(scatter.inputs[0], graph.binary(binary_form(op), before, totals), indices);
}

}  // namespace

std::vector<int> colliding_axes(const Graph& graph, const Node& scatter) {
  const Shape& shape = graph[scatter.inputs[1]].shape;
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!same(shape[axis], 1)) axes.push_back(axis);
  }
  for (size_t i = 2; i < scatter.inputs.size(); ++i) {
    std::erase(axes, counted_axis(graph, scatter.inputs[i]).value_or(-1));
  }
  return axes;
}

NodeId split_scatter(Graph& graph, const Node& scatter, const DeviceProfile& profile) {
  // A sort costs about as much as this many steps, and one more for each invocation.
  constexpr int64_t steps_for_a_sort = 1024;
  const Shape shape = graph[scatter.inputs[1]].shape;
  const std::vector<int> colliding = colliding_axes(graph, scatter);
  int64_t steps = 1;
  for (const int axis : colliding) steps *= shape[axis].hint();
  const bool idles = steps > steps_for_a_sort + element_count(shape).hint() / steps;
  if (profile.hardware && idles && fits_one_binding(shape, DType::I64, profile)) {
    return scatter_sorted(graph, scatter, colliding);
  }
  return graph.add(scatter);
}

}  // namespace vkc
