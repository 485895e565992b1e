#pragma once

#include "core/device/profile.h"
#include "core/graph/graph.h"

namespace vkc {

// A kernel evaluates every part of a concat for each element, so wider ones become trees.
constexpr std::ptrdiff_t kWidestConcat = 4;

// An equivalent graph with no dead, repeated or empty node, and no sum too long for one kernel.
// Sizes that may be 0 are guarded to be 0, or not to be.
Graph simplify(const Graph& graph, const DeviceProfile& profile);

}  // namespace vkc
