#include "core/graph/graph.h"

#include <algorithm>
#include <stdexcept>

namespace vkc {
namespace {

void expect(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(std::string("invalid graph: ") + rule);
}

int rank(const Node& node) { return static_cast<int>(node.shape.size()); }

bool same_shape(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, same); }

bool is_computable(DType dtype) { return dtype == compute_type(dtype); }

void expect_sizes(const Shape& shape) {
  for (const Sym size : shape) expect(size >= 0, "a size is negative");
}

void expect_axis(const Node& node, int axis) {
  expect(axis >= 0 && axis < rank(node), "an axis is out of range");
}

void expect_slice(Sym size, Sym start, Sym count, int64_t step) {
  expect(step != 0 && count >= 0, "a slice needs a step and a count");
  if (count == 0) return;
  const Sym last = start + (count - 1) * step;
  expect((step > 0 ? start : last) >= 0 && (step > 0 ? last : start) < size,
         "a slice reaches outside its input");
}

void expect_equal_off_axis(const Node& a, const Node& b, int axis) {
  expect(a.dtype == b.dtype && rank(a) == rank(b), "parts differ in dtype or rank");
  for (int i = 0; i < rank(a); ++i) {
    expect(i == axis || a.shape[i] == b.shape[i], "parts differ off their axis");
  }
}

void expect_indices(const Graph& graph, const Node& indexed, const std::vector<NodeId>& indices,
                    const Shape& shape) {
  expect(indices.size() == indexed.shape.size(), "each axis needs one index");
  for (const NodeId index : indices) {
    expect(graph[index].dtype == DType::I64, "an index is not int64");
    expect(graph[index].shape == shape, "indices differ in shape");
  }
}

bool accepts(UnaryOp op, DType dtype) {
  if (op == UnaryOp::Not) return !is_floating(dtype);
  if (op == UnaryOp::Neg || op == UnaryOp::Abs) return dtype != DType::Bool;
  return is_floating(dtype);
}

bool accepts(BinaryOp op, DType dtype) {
  using enum BinaryOp;
  if (op == Pow || op == Atan2) return is_floating(dtype);
  if (op == And || op == Or || op == Xor) return !is_floating(dtype);
  if (op == ShiftLeft || op == ShiftRight) return is_integer(dtype);
  return op > Rem || dtype != DType::Bool;
}

bool accepts(ReduceOp op, DType dtype) {
  return is_computable(dtype) && (dtype != DType::Bool || op >= ReduceOp::Min);
}

}  // namespace

NodeId Graph::add(Node node) {
  nodes_.push_back(std::move(node));
  return static_cast<NodeId>(nodes_.size() - 1);
}

int Graph::add_port(Port port) {
  expect(port.sizes.size() == port.strides.size(), "a port needs one stride for each size");
  expect_sizes(port.sizes);
  ports_.push_back(std::move(port));
  return static_cast<int>(ports_.size()) - 1;
}

NodeId Graph::load(int port) {
  const Port& source = ports_.at(port);
  expect(source.ready_at <= stage_, "a port is loaded before it is ready");
  return add({prim::Load{port}, source.dtype, source.sizes, {}});
}

NodeId Graph::constant(Number value, DType dtype) {
  return add({prim::Constant{value}, dtype, {}, {}});
}

NodeId Graph::iota(Sym count) {
  expect(count >= 0, "a size is negative");
  return add({prim::Iota{}, DType::I64, {count}, {}});
}

NodeId Graph::unary(UnaryOp op, NodeId x) {
  const Node& input = (*this)[x];
  expect(is_computable(input.dtype) && accepts(op, input.dtype), "a unary op has the wrong dtype");
  return add({prim::Unary{op}, op == UnaryOp::IsNan ? DType::Bool : input.dtype, input.shape, {x}});
}

NodeId Graph::binary(BinaryOp op, NodeId a, NodeId b) {
  const Node &left = (*this)[a], &right = (*this)[b];
  expect(left.dtype == right.dtype, "a binary op's inputs differ in dtype");
  expect(is_computable(left.dtype) && accepts(op, left.dtype), "a binary op has the wrong dtype");
  expect(left.shape == right.shape, "a binary op's inputs differ in shape");
  return add(
      {prim::Binary{op}, op >= BinaryOp::Equal ? DType::Bool : left.dtype, left.shape, {a, b}});
}

NodeId Graph::where(NodeId condition, NodeId a, NodeId b) {
  const Node &test = (*this)[condition], &left = (*this)[a], &right = (*this)[b];
  expect(test.dtype == DType::Bool && left.dtype == right.dtype, "where has the wrong dtypes");
  expect(test.shape == left.shape && left.shape == right.shape, "where's inputs differ in shape");
  return add({prim::Where{}, left.dtype, left.shape, {condition, a, b}});
}

NodeId Graph::cast(NodeId x, DType dtype) {
  const Node& input = (*this)[x];
  return input.dtype == dtype ? x : add({prim::Cast{}, dtype, input.shape, {x}});
}

NodeId Graph::reshape(NodeId x, Shape shape) {
  if (same_shape((*this)[x].shape, shape)) return x;
  expect_sizes(shape);
  expect(element_count((*this)[x].shape) == element_count(shape),
         "a reshape changes the number of elements");
  if (std::holds_alternative<prim::Reshape>((*this)[x].primitive)) x = (*this)[x].inputs[0];
  if (same_shape((*this)[x].shape, shape)) return x;
  return add({prim::Reshape{}, (*this)[x].dtype, std::move(shape), {x}});
}

NodeId Graph::permute(NodeId x, std::vector<int> order) {
  const Node& input = (*this)[x];
  expect(order.size() == input.shape.size(), "a permutation has the wrong rank");
  Shape shape;
  shape.reserve(order.size());
  for (const int axis : order) {
    expect_axis(input, axis);
    expect(std::ranges::count(order, axis) == 1, "a permutation repeats an axis");
    shape.push_back(input.shape[axis]);
  }
  if (std::ranges::is_sorted(order)) return x;
  if (const auto* inner = std::get_if<prim::Permute>(&input.primitive)) {
    for (int& axis : order) axis = inner->order[axis];
    return permute(input.inputs[0], std::move(order));
  }
  return add({prim::Permute{std::move(order)}, input.dtype, std::move(shape), {x}});
}

NodeId Graph::expand(NodeId x, Shape shape) {
  const Node& input = (*this)[x];
  expect(shape.size() == input.shape.size(), "an expand changes the rank");
  expect_sizes(shape);
  bool grows = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (same(input.shape[axis], shape[axis])) continue;
    const bool from_one = same(resolve(input.shape[axis]), 1);
    expect(from_one || input.shape[axis] == shape[axis] || input.shape[axis] == 1,
           "an expand grows an axis whose size is not 1");
    grows = true;
  }
  return grows ? add({prim::Expand{}, input.dtype, std::move(shape), {x}}) : x;
}

NodeId Graph::slice(NodeId x, int axis, Sym start, Sym count, int64_t step) {
  const Node& input = (*this)[x];
  expect_axis(input, axis);
  if (step == 1 && same(start, 0) && same(count, input.shape[axis])) return x;
  expect_slice(input.shape[axis], start, count, step);
  Shape shape = input.shape;
  shape[axis] = count;
  return add({prim::Slice{axis, start, step}, input.dtype, std::move(shape), {x}});
}

NodeId Graph::slice_update(NodeId whole, NodeId part, int axis, Sym start, int64_t step) {
  const Node &target = (*this)[whole], &update = (*this)[part];
  expect_axis(target, axis);
  expect_equal_off_axis(target, update, axis);
  expect_slice(target.shape[axis], start, update.shape[axis], step);
  if (same(update.shape[axis], 0)) return whole;
  if (step == 1 && same(update.shape[axis], target.shape[axis])) return part;
  return add({prim::SliceUpdate{axis, start, step}, target.dtype, target.shape, {whole, part}});
}

NodeId Graph::concat(std::vector<NodeId> parts, int axis) {
  expect(!parts.empty(), "a concat has no parts");
  const NodeId first_id = parts[0];
  const Node& first = (*this)[first_id];
  expect_axis(first, axis);
  Shape shape = first.shape;
  shape[axis] = 0;
  for (const NodeId part : parts) {
    expect_equal_off_axis(first, (*this)[part], axis);
    shape[axis] = shape[axis] + (*this)[part].shape[axis];
  }
  std::erase_if(parts, [&](NodeId part) { return same((*this)[part].shape[axis], 0); });
  if (parts.size() <= 1) return parts.empty() ? first_id : parts[0];
  return add({prim::Concat{axis}, first.dtype, std::move(shape), std::move(parts)});
}

NodeId Graph::gather(NodeId source, const std::vector<NodeId>& indices) {
  const Node& input = (*this)[source];
  expect(indices.size() == input.shape.size(), "each axis needs one index");
  if (indices.empty()) return source;
  const Shape& shape = (*this)[indices[0]].shape;
  expect_indices(*this, input, indices, shape);
  std::vector<NodeId> inputs{source};
  inputs.insert(inputs.end(), indices.begin(), indices.end());
  return add({prim::Gather{}, input.dtype, shape, std::move(inputs)});
}

NodeId Graph::scatter(NodeId target, NodeId updates, const std::vector<NodeId>& indices) {
  const Node &whole = (*this)[target], &values = (*this)[updates];
  expect(whole.dtype == values.dtype, "a scatter's target and updates differ in dtype");
  expect_indices(*this, whole, indices, values.shape);
  std::vector<NodeId> inputs{target, updates};
  inputs.insert(inputs.end(), indices.begin(), indices.end());
  return add({prim::Scatter{}, whole.dtype, whole.shape, std::move(inputs)});
}

NodeId Graph::scatter_reduce(NodeId target, NodeId updates, const std::vector<NodeId>& indices,
                             ReduceOp op) {
  expect(op < ReduceOp::ArgMin && accepts(op, (*this)[target].dtype),
         "a scatter has the wrong op or dtype");
  const NodeId id = scatter(target, updates, indices);
  nodes_.back().primitive = prim::Scatter{op};
  return id;
}

NodeId Graph::reduce(ReduceOp op, NodeId x, std::vector<int> axes) {
  const Node& input = (*this)[x];
  expect(accepts(op, input.dtype), "a reduction has the wrong dtype");
  expect(std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(),
         "a reduction's axes do not ascend");
  Shape shape = input.shape;
  for (const int axis : axes) {
    expect_axis(input, axis);
    shape[axis] = 1;
  }
  const bool finds_position = op >= ReduceOp::ArgMin;
  if (!finds_position && same_shape(shape, input.shape)) return x;
  const DType dtype = finds_position ? DType::I64 : input.dtype;
  return add({prim::Reduce{op, std::move(axes)}, dtype, std::move(shape), {x}});
}

NodeId Graph::scan(ReduceOp op, NodeId x, int axis) {
  const Node& input = (*this)[x];
  expect(op < ReduceOp::ArgMin && accepts(op, input.dtype), "a scan has the wrong op or dtype");
  expect_axis(input, axis);
  if (same(input.shape[axis], 1)) return x;
  return add({prim::Scan{op, axis}, input.dtype, input.shape, {x}});
}

NodeId Graph::argsort(NodeId x, int axis, bool descending) {
  const Node& input = (*this)[x];
  expect(is_computable(input.dtype), "a sort has the wrong dtype");
  expect_axis(input, axis);
  return add({prim::Argsort{axis, descending}, DType::I64, input.shape, {x}});
}

NodeId Graph::matmul(NodeId a, NodeId b) {
  const Node &left = (*this)[a], &right = (*this)[b];
  expect(left.dtype == right.dtype && is_computable(left.dtype) && left.dtype != DType::Bool,
         "a matmul has the wrong dtypes");
  expect(rank(left) >= 2 && rank(left) == rank(right), "a matmul has the wrong ranks");
  const int rows = rank(left) - 2;
  for (int axis = 0; axis < rows; ++axis) {
    expect(left.shape[axis] == right.shape[axis], "a matmul's batch sizes differ");
  }
  expect(left.shape.back() == right.shape[rows], "a matmul's inner sizes differ");
  Shape shape = left.shape;
  shape.back() = right.shape.back();
  return add({prim::Matmul{}, left.dtype, std::move(shape), {a, b}});
}

NodeId Graph::conv(NodeId x, NodeId weight, prim::Conv window) {
  const Node &input = (*this)[x], &filters = (*this)[weight];
  expect(input.dtype == filters.dtype && is_computable(input.dtype) && input.dtype != DType::Bool,
         "a convolution has the wrong dtypes");
  expect(rank(input) >= 3 && rank(input) <= 5 && rank(input) == rank(filters),
         "a convolution has the wrong ranks");
  const size_t spatial = input.shape.size() - 2;
  expect(window.stride.size() == spatial && window.padding.size() == spatial &&
             window.dilation.size() == spatial,
         "a convolution needs a stride, padding and dilation for each spatial axis");
  expect(window.groups > 0 && input.shape[1] == filters.shape[1] * window.groups &&
             floor_mod(filters.shape[0], window.groups) == 0,
         "a convolution's channels do not fit its groups");
  Shape shape{input.shape[0], filters.shape[0]};
  for (size_t i = 0; i < spatial; ++i) {
    expect(window.stride[i] > 0 && window.dilation[i] > 0 && window.padding[i] >= 0,
           "a convolution's window is malformed");
    const Sym reach = (filters.shape[i + 2] - 1) * window.dilation[i] + 1;
    const Sym room = input.shape[i + 2] + 2 * window.padding[i] - reach;
    expect(room >= 0, "a convolution's window is larger than its input");
    shape.push_back(floor_div(room, window.stride[i]) + 1);
  }
  return add({std::move(window), input.dtype, std::move(shape), {x, weight}});
}

NodeId Graph::with_gradient(NodeId value, std::optional<NodeId> surrogate) {
  Node node{prim::WithGradient{}, (*this)[value].dtype, (*this)[value].shape, {value}};
  if (surrogate) {
    expect((*this)[*surrogate].dtype == node.dtype && (*this)[*surrogate].shape == node.shape,
           "a surrogate differs from its value in dtype or shape");
    node.inputs.push_back(*surrogate);
  }
  return add(std::move(node));
}

void Graph::store(int port, NodeId value, bool in_place) {
  store_at(stage_, port, value);
  stores_.back().in_place = in_place;
}

void Graph::store_at(int stage, int port, NodeId value) {
  const Port& target = ports_.at(port);
  expect(stage >= 0 && stage <= stage_, "a store's stage does not exist");
  expect(target.dtype == (*this)[value].dtype, "a store's dtype differs from its port's");
  expect(target.sizes == (*this)[value].shape, "a store's shape differs from its port's");
  stores_.push_back({port, value, stage, false});
}

void Graph::check(NodeId condition) {
  expect((*this)[condition].dtype == DType::Bool, "a check's condition is not bool");
  checks_.push_back({condition, stage_});
}

void Graph::rewind(Mark mark) {
  nodes_.resize(mark.nodes);
  checks_.resize(mark.checks);
}

}  // namespace vkc
