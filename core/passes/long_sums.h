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
NodeId split_matmul(Graph& graph, NodeId a, NodeId b, const DeviceProfile& profile);

// Whether the padded operands and the partial results of a split matmul fit the device.
bool can_split_matmul(const Node& a, const Node& b, const DeviceProfile& profile);

// The value that leaves a reduction unchanged.
Number identity(ReduceOp op, DType dtype);
NodeId filled(Graph& graph, Number value, DType dtype, Shape shape);
// Each element is its own position on `axis`.
NodeId counting(Graph& graph, const Shape& shape, int axis);

}  // namespace vkc
