#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "python/bridge/call.h"

namespace vkc::bridge {

// A tensor that autograd tracks, at one point of a run.
struct Tracked {
  // The call after which it has its value. Null for an input of the graph.
  const Call* call = nullptr;
  int slot = 0;
  // Where it is once it has been computed. Negative if no tensor needs to hold it.
  int port = -1;
  // The node that it is the result of. Negative if PyTorch gave it its history.
  int node = -1;
  bool is_resident = false;
};

// One node of autograd's graph, whose backward is a program. With no program, it stands for a view
// that PyTorch makes.
struct GradientNode {
  int stage = 0;
  Tracked result;
  std::vector<Tracked> inputs;
  // Ports of the forward graph. First those that the program loads, in its order, and then those
  // that are kept only so that a change to them is an error, as in eager.
  std::vector<int> saved;
  // Otherwise eager could run the same backward twice.
  bool eager_saves = false;

  // Of the program: the result's gradient, then those of the inputs, then the saved values.
  std::vector<Port> ports;
  std::unique_ptr<Program> program;
  // The subclass of autograd.Function.
  nb::object function;
};

}  // namespace vkc::bridge
