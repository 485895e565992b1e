#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "core/ops/builder.h"

namespace vkc::autodiff {

// The ops behind one autograd node. Outside it, only the last one's result is used.
struct Part {
  // In the order of the program.
  std::vector<const ops::Derivation*> derivations;
  // Loads, and results of earlier parts.
  std::vector<NodeId> inputs;
  // The first stage at whose end the node must exist.
  int stage;

  NodeId result() const { return derivations.back()->result; }
};

// Cuts at each value that escapes, given with its first stage, and at each that several parts use.
// Any gradient that a program can ask for is then an edge between nodes, and no op's backward runs
// twice. Parts come after their inputs.
std::vector<Part> partition(std::span<const ops::Derivation> derivations,
                            const std::unordered_map<NodeId, int>& escaping);

}  // namespace vkc::autodiff
