#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/graph.h"

namespace vkc {

// What fusion, which works from the results back, must know about all that lies behind a node.
struct NodeTraits {
  // Computing a node this cheap again beats storing it and reading it back.
  static constexpr int kCheap = 6;
  static constexpr int kExpensive = 1000;

  // Of computing one element from the ports, up to kExpensive.
  int cost = 0;
  // It is cheap and reads no memory, so every kernel can hold it.
  bool is_free = false;
  // It gets a buffer of its own, whatever its users are.
  bool is_pinned = false;
  // The length of the reduction that it is, or follows elementwise; otherwise 0.
  int64_t reduced_length = 0;
  // The first node behind its views that is pinned, or is no view.
  NodeId base{};
};

std::vector<NodeTraits> find_traits(const Graph& graph);

// The work for one element, given its inputs. An addition is 1.
int own_cost(const Node& node);

}  // namespace vkc
