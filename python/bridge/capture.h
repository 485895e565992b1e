#pragma once

#include <memory>
#include <vector>

#include "python/bridge/plan.h"

namespace vkc::bridge {

using Inputs = std::span<PyObject* const>;

struct GraphInput {
  int slot;
  // Negative for a late number.
  int port = -1;
  bool written = false;
  bool version_changes = false;
  bool shapes_gradients = false;
  // The op that ended the graph writes to it.
  bool is_written_next = false;
};

// All that is left of a graph or subgraph once it has been recorded.
struct Capture {
  bool uses_device() const { return device != nullptr && plans.host_reason.empty(); }

  // A backward may run after the segment has gone.
  Symbols symbols;
  std::vector<GraphInput> inputs;
  std::vector<int> outputs;
  std::vector<ops::RealLimit> real_limits;
  std::vector<Sym> seeds;
  Plans plans;
  int slot_count = 0;
  std::shared_ptr<Device> device;
  // The primitives, if the device runs them. There is no program when nothing is computed.
  Graph graph;
  std::unique_ptr<Program> program;

  // A branch that raises.
  bool always_fails = false;
  bool is_fallible = false;
  bool is_random = false;
  bool needs_gradients = false;
  bool writes_inputs = false;
  // A replay can fail when it has already changed an input.
  bool replay_needs_backup = false;
  std::shared_ptr<Mispredictions> mispredictions;
  std::shared_ptr<GraphCounters> counters;
};

}  // namespace vkc::bridge
