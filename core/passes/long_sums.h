#pragma once

#include <vector>

#include "core/device/profile.h"
#include "core/graph/graph.h"

// Long sums are done in two steps, over chunks and then across them. That keeps loops within a
// driver's budget, rounding errors small, and a device busy when there are few results.
namespace vkc {

NodeId split_reduce(Graph& graph, ReduceOp op, NodeId x, const std::vector<int>& axes,
                    const DeviceProfile& profile);
NodeId split_scan(Graph& graph, ReduceOp op, NodeId x, int axis, const DeviceProfile& profile);
// Takes a Matmul or a Conv. One that is split gets a new first axis, which holds the sums over
// equal parts of its depth.
NodeId split_contraction(Graph& graph, Node node, const DeviceProfile& profile);

// The fewest such parts with which a kernel's loops are short enough.
Sym fewest_parts(const Graph& graph, const Node& contraction);

// The value that leaves a reduction unchanged.
Number identity(ReduceOp op, DType dtype);
NodeId filled(Graph& graph, Number value, DType dtype, Shape shape);
// Each element is its own position on `axis`.
NodeId counting(Graph& graph, const Shape& shape, int axis);

}  // namespace vkc
