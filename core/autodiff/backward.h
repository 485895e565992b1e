#pragma once

#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/autodiff/partition.h"

namespace vkc::autodiff {

// The node that `id` computes, behind any that only steer gradients.
NodeId value_of(const Graph& graph, NodeId id);

// What a backward graph may take from the forward one. Values are keyed by `value_of`.
struct Forward {
  const Graph& graph;
  // The results of whole ops. A backward graph computes nothing again from beyond these.
  const std::unordered_set<NodeId>& results;
  // Those that have a derivation, as they are. No gradient passes another part's.
  const std::unordered_set<NodeId>& derived;
  // Values that will be in memory anyway, and how.
  std::unordered_map<NodeId, Port> at_hand;
};

// Its ports are the result's gradient, then those of the inputs, then the saved values.
struct Backward {
  Graph graph;
  // One that is not at hand is contiguous.
  std::vector<NodeId> saved;
};

// `layouts` are those of the gradients. May throw NoDerivative.
Backward differentiate(const Forward& forward, const Part& part, const std::vector<Port>& layouts);

}  // namespace vkc::autodiff
