#include "core/passes/long_sums.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/passes/growth.h"
#include "core/passes/views.h"
#include "shaders/schedule.h"

namespace vkc {
namespace {

constexpr int64_t kChunk = 2048;

int rank(const Graph& graph, NodeId x) { return static_cast<int>(graph[x].shape.size()); }

std::vector<int> all_axes(int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// A divisor of `length` if one is near, since that needs no padding.
int64_t chunk_size(Sym length, int64_t largest = kChunk) {
  for (int64_t size = largest; length.is_constant() && size >= largest / 2; size -= 4) {
    if (length.hint() % size == 0) return size;
  }
  return largest;
}

// Turns `axis` into two: the chunks, and the elements of one.
NodeId in_chunks(Graph& graph, NodeId x, int axis, const Number& padding,
                 int64_t largest = kChunk) {
  Shape shape = graph[x].shape;
  const int64_t size = chunk_size(shape[axis], largest);
  const Sym chunks = ceil_div(shape[axis], size);
  shape[axis] = chunks * size;
  x = graph.slice_update(filled(graph, padding, graph[x].dtype, shape), x, axis, 0, 1);
  shape[axis] = size;
  shape.insert(shape.begin() + axis, chunks);
  return graph.reshape(x, shape);
}

NodeId swap_axes(Graph& graph, NodeId x, int a, int b) {
  std::vector<int> order = all_axes(rank(graph, x));
  std::swap(order[a], order[b]);
  return graph.permute(x, order);
}

// Finds the best chunk, and adds its start to the best position in it. `x` is [rows, length].
NodeId split_search(Graph& graph, ReduceOp op, NodeId x, const DeviceProfile& profile) {
  const Sym rows = graph[x].shape[0];
  const Number padding = identity(op, graph[x].dtype);
  const ReduceOp extreme = op == ReduceOp::ArgMin ? ReduceOp::Min : ReduceOp::Max;
  // Padding twice gives each kernel its own, which is then never stored.
  const NodeId extremes = graph.reduce(extreme, in_chunks(graph, x, 1, padding), {2});
  const NodeId positions = graph.reduce(op, in_chunks(graph, x, 1, padding), {2});
  const NodeId best = split_reduce(graph, op, extremes, {1}, profile);
  const Shape shape{rows, 1, 1};
  const NodeId row = graph.reshape(graph.iota(rows), shape);
  const NodeId zero = filled(graph, Sym(0), DType::I64, shape);
  const NodeId within = graph.gather(positions, {row, best, zero});
  const NodeId size = filled(graph, Sym(chunk_size(graph[x].shape[1])), DType::I64, shape);
  return graph.binary(BinaryOp::Add, graph.binary(BinaryOp::Mul, best, size), within);
}

// A product with one row or column has no tile to reuse, so it runs as a reduction.
NodeId matrix_by_vector(Graph& graph, NodeId a, NodeId b, const DeviceProfile& profile) {
  const int last = rank(graph, a) - 1;
  const bool one_row = same(graph[a].shape[last - 1], 1);
  const NodeId matrix = one_row ? b : a;
  const NodeId vector = swap_axes(graph, one_row ? a : b, last - 1, last);
  const NodeId spread = graph.expand(vector, graph[matrix].shape);
  const NodeId products = graph.binary(BinaryOp::Mul, matrix, spread);
  return split_reduce(graph, ReduceOp::Sum, products, {one_row ? last - 1 : last}, profile);
}

// The products in each result.
Sym depth_of(const Graph& graph, const Node& contraction) {
  const Shape& second = graph[contraction.inputs[1]].shape;
  if (contraction.is<prim::Matmul>()) return second[second.size() - 2];
  return element_count({second.begin() + 1, second.end()});
}

}  // namespace

Number identity(ReduceOp op, DType dtype) {
  if (op == ReduceOp::Sum) return Sym(0);
  if (op == ReduceOp::Product) return Sym(1);
  const bool highest = op == ReduceOp::Min || op == ReduceOp::ArgMin;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool) return highest;
  if (is_floating(dtype)) return Real{highest ? infinity : -infinity};
  if (dtype == DType::I64) return Sym(highest ? INT64_MAX : INT64_MIN);
  return Sym(highest ? INT32_MAX : INT32_MIN);
}

NodeId filled(Graph& graph, Number value, DType dtype, Shape shape) {
  const NodeId one = graph.reshape(graph.constant(value, dtype), Shape(shape.size(), 1));
  return graph.expand(one, std::move(shape));
}

NodeId counting(Graph& graph, const Shape& shape, int axis) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return graph.expand(graph.reshape(graph.iota(shape[axis]), line), shape);
}

NodeId split_reduce(Graph& graph, ReduceOp op, NodeId x, const std::vector<int>& axes,
                    const DeviceProfile& profile) {
  Shape shape = graph[x].shape;
  Sym length = 1;
  for (const int axis : axes) length = length * std::exchange(shape[axis], 1);
  const Sym rows = element_count(shape);
  const bool idles = length.hint() > 4 * kChunk && rows.hint() < (profile.hardware ? 256 : 8);
  // A sum down the columns, as for a bias's gradient, has too few invocations for a GPU.
  constexpr int64_t band = 64;
  const bool in_bands = profile.hardware && op < ReduceOp::ArgMin && length.hint() >= 16 * band &&
                        rows.hint() >= 64 && rows.hint() < 8192 &&
                        !std::ranges::count(axes, innermost_axis(graph, x));
  if (!idles && !in_bands && stays_within(length, kMaxRowLength)) return graph.reduce(op, x, axes);

  std::vector<int> order = all_axes(rank(graph, x));
  std::ranges::stable_partition(order, [&](int axis) { return !std::ranges::count(axes, axis); });
  x = graph.reshape(graph.permute(x, order), {rows, length});
  if (op >= ReduceOp::ArgMin) return graph.reshape(split_search(graph, op, x, profile), shape);
  const NodeId chunks =
      in_chunks(graph, x, 1, identity(op, graph[x].dtype), in_bands ? band : kChunk);
  return graph.reshape(split_reduce(graph, op, graph.reduce(op, chunks, {2}), {1}, profile), shape);
}

NodeId split_scan(Graph& graph, ReduceOp op, NodeId x, int axis, const DeviceProfile& profile) {
  const Shape shape = graph[x].shape;
  const DType dtype = graph[x].dtype;
  const Sym length = shape[axis];
  // A chunk's product may overflow where the running one does not.
  const bool keeps_order = op == ReduceOp::Product && is_floating(dtype);
  const int64_t largest = keeps_order ? kMaxRowLength : profile.hardware ? 64 : 512;
  const int64_t rows = element_count(shape).hint() / length.hint();
  const bool idles = length.hint() > 2 * largest && rows < (profile.hardware ? 16384 : 8);
  if (!idles && stays_within(length, kMaxRowLength)) return graph.scan(op, x, axis);

  const Number padding = identity(op, dtype);
  const NodeId within = graph.scan(op, in_chunks(graph, x, axis, padding, largest), axis + 1);
  const Shape chunked = graph[within].shape;
  const NodeId totals = graph.slice(within, axis + 1, chunked[axis + 1] - 1, 1, 1);
  const NodeId running = split_scan(graph, op, totals, axis, profile);
  Shape first = graph[totals].shape;
  first[axis] = 1;
  const NodeId shifted = graph.concat({filled(graph, padding, dtype, first), running}, axis);
  const NodeId carry = graph.slice(shifted, axis, 0, chunked[axis], 1);
  const NodeId all = graph.binary(binary_form(op), graph.expand(carry, chunked), within);
  Shape padded = shape;
  padded[axis] = chunked[axis] * chunked[axis + 1];
  return graph.slice(graph.reshape(all, padded), axis, 0, length, 1);
}

Sym fewest_parts(const Graph& graph, const Node& contraction) {
  const Sym depth = depth_of(graph, contraction);
  return stays_within(depth, kMaxContractionDepth) ? 1 : ceil_div(depth, kMaxContractionDepth);
}

NodeId split_contraction(Graph& graph, Node node, const DeviceProfile& profile) {
  const Shape shape = node.shape;
  if (node.is<prim::Matmul>()) {
    const Sym rows = shape[shape.size() - 2], columns = shape.back();
    // In software a tile one row high does better, once there are results enough to fill it.
    const bool wants_tile = !profile.hardware && (rows * columns).hint() >= 64;
    if ((same(rows, 1) || same(columns, 1)) && !wants_tile) {
      return matrix_by_vector(graph, node.inputs[0], node.inputs[1], profile);
    }
  }
  const int64_t most_partials = std::min<int64_t>(
      profile.hardware ? 1 << 18 : 1 << 22, static_cast<int64_t>(profile.max_binding_bytes / 8));
  const int64_t useful = std::min(depth_of(graph, node).hint() / (profile.hardware ? 256 : kChunk),
                                  most_partials / element_count(shape).hint());
  const Sym parts = max(fewest_parts(graph, node), useful >= 4 ? useful : 1);
  if (same(parts, 1)) return graph.add(std::move(node));
  node.shape.insert(node.shape.begin(), parts);
  const NodeId partials = graph.add(std::move(node));
  return graph.reshape(split_reduce(graph, ReduceOp::Sum, partials, {0}, profile), shape);
}

}  // namespace vkc
