#include "core/ops/value.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "core/ops/layout.h"

namespace vkc::ops {
namespace {

Shape common_shape(const std::vector<Value>& values) {
  Shape shape;
  for (const Value& value : values) shape = broadcast(shape, value.shape());
  return shape;
}

std::vector<NodeId> broadcast_all(const std::vector<Value>& values, const Shape& shape) {
  std::vector<NodeId> ids;
  ids.reserve(values.size());
  for (const Value& value : values) ids.push_back(value.broadcast_to(shape).id());
  return ids;
}

}  // namespace

Value Value::cast(DType to) const {
  return to == dtype() ? *this : Value(*graph_, graph_->cast(id_, to));
}

Value Value::reshape(Shape shape) const {
  if (identical(shape, (*graph_)[id_].shape)) return *this;
  return {*graph_, graph_->reshape(id_, std::move(shape))};
}

Value Value::permute(std::vector<int> order) const {
  if (std::ranges::is_sorted(order)) return *this;
  return {*graph_, graph_->permute(id_, std::move(order))};
}

Value Value::transpose_last() const {
  std::vector<int> order = axis_range(0, rank());
  std::swap(order[rank() - 1], order[rank() - 2]);
  return permute(std::move(order));
}

Value Value::broadcast_to(const Shape& target) const {
  if (identical(target, (*graph_)[id_].shape)) return *this;
  Shape padded = shape();
  require(padded.size() <= target.size(), "the shapes cannot be broadcast");
  padded.insert(padded.begin(), target.size() - padded.size(), 1);
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (same(padded[axis], target[axis])) continue;
    const bool grows = padded[axis] == 1;
    require(grows || padded[axis] == target[axis], "the shapes cannot be broadcast");
    padded[axis] = grows ? Sym(1) : target[axis];
  }
  const Value aligned = reshape(padded);
  if (identical(padded, target)) return aligned;
  return {*graph_, graph_->expand(aligned.id_, target)};
}

Value Value::along(int axis, int rank) const {
  Shape sizes(rank, 1);
  sizes[axis] = element_count(shape());
  return reshape(std::move(sizes));
}

Value Value::slice(int axis, Sym start, Sym count, int64_t step) const {
  if (step == 1 && same(start, 0) && same(count, size(axis))) return *this;
  return {*graph_, graph_->slice(id_, axis, start, count, step)};
}

Value Value::with_slice(Value part, int axis, Sym start, int64_t step) const {
  if (step == 1 && same(start, 0) && same(part.size(axis), size(axis))) return part;
  return {*graph_, graph_->slice_update(id_, part.id_, axis, start, step)};
}

Value Value::gather(const std::vector<Value>& indices) const {
  return {*graph_, graph_->gather(id_, broadcast_all(indices, common_shape(indices)))};
}

Value Value::scatter(const std::vector<Value>& indices, Value updates) const {
  const Shape sizes = common_shape(indices);
  const NodeId spread = updates.broadcast_to(sizes).id_;
  return {*graph_, graph_->scatter(id_, spread, broadcast_all(indices, sizes))};
}

Value Value::scatter_reduce(const std::vector<Value>& indices, Value updates, ReduceOp op) const {
  const Shape sizes = common_shape(indices);
  const NodeId spread = updates.broadcast_to(sizes).id_;
  return {*graph_, graph_->scatter_reduce(id_, spread, broadcast_all(indices, sizes), op)};
}

Value Value::scan(ReduceOp op, int axis) const { return {*graph_, graph_->scan(op, id_, axis)}; }

Value Value::argsort(int axis, bool descending) const {
  return {*graph_, graph_->argsort(id_, axis, descending)};
}

Value Value::reduce(ReduceOp op, std::vector<int> axes) const {
  if (!axes.empty()) return {*graph_, graph_->reduce(op, id_, std::move(axes))};
  if (op != ReduceOp::ArgMin && op != ReduceOp::ArgMax) return *this;
  return Value(*graph_, graph_->constant(Sym(0), DType::I64)).broadcast_to(shape());
}

Value Term::beside(const Term& other) const {
  if (value) return *value;
  if (!other.value) throw std::logic_error("two literals have no type");
  if (is_floating(other.value->dtype())) return other.value->constant(Real{literal});
  return other.value->constant(Sym(static_cast<int64_t>(literal)));
}

Value binary(BinaryOp op, Term a, Term b) {
  const Value left = a.beside(b);
  const Value right = b.beside(a);
  const Shape shape = broadcast(left.shape(), right.shape());
  const NodeId first = left.broadcast_to(shape).id();
  return {left.graph(), left.graph().binary(op, first, right.broadcast_to(shape).id())};
}

Value where(Value condition, Term a, Term b) {
  const std::vector<Value> values{condition, a.beside(b), b.beside(a)};
  const std::vector<NodeId> ids = broadcast_all(values, common_shape(values));
  return {condition.graph(), condition.graph().where(ids[0], ids[1], ids[2])};
}

Value concat(const std::vector<Value>& parts, int axis) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape();
  std::vector<NodeId> ids;
  for (const Value& part : parts) {
    shape[axis] = part.size(axis);
    require(equal_sizes(shape, part.shape()), "the sizes of the parts differ");
    ids.push_back(part.reshape(shape).id());
  }
  return {parts[0].graph(), parts[0].graph().concat(std::move(ids), axis)};
}

Value matmul(Value a, Value b) {
  const Shape left = a.shape();
  const Shape right = b.shape();
  const Sym inner = left.back();
  require(inner == right[right.size() - 2], "the inner sizes of the matrices differ");
  const Shape batch = broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  const NodeId first = a.broadcast_to(joined(batch, {left[left.size() - 2], inner})).id();
  const NodeId second = b.broadcast_to(joined(batch, {inner, right.back()})).id();
  return {a.graph(), a.graph().matmul(first, second)};
}

Value detach(Value x) {
  if (!is_floating(x.dtype())) return x;
  return {x.graph(), x.graph().with_gradient(x.id(), std::nullopt)};
}

Value with_gradient(Value value, Value surrogate) {
  if (!is_floating(value.dtype())) return value;
  const NodeId stand_in = surrogate.broadcast_to(value.shape()).id();
  return {value.graph(), value.graph().with_gradient(value.id(), stand_in)};
}

Value iota(Graph& graph, Sym count) { return {graph, graph.iota(count)}; }

std::vector<Value> coordinates(Graph& graph, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  std::vector<Value> positions;
  positions.reserve(rank);
  for (int axis = 0; axis < rank; ++axis) {
    positions.push_back(iota(graph, shape[axis]).along(axis, rank));
  }
  return positions;
}

}  // namespace vkc::ops
