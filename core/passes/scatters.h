#pragma once

#include <vector>

#include "core/device/profile.h"
#include "core/graph/graph.h"

namespace vkc {

// The axes of a scatter's updates along which two may go to one place. Each of the others has size
// 1, or is itself the index for an axis of the target.
std::vector<int> colliding_axes(const Graph& graph, const Node& scatter);

// Adds a scatter that combines. One invocation applies all updates that may collide, in order.
// Where that would leave a GPU idle, they are sorted by place and combined beforehand.
NodeId split_scatter(Graph& graph, const Node& scatter, const DeviceProfile& profile);

}  // namespace vkc
