#pragma once

#include <memory>
#include <vector>

#include "python/bridge/environment.h"
#include "python/bridge/inputs.h"
#include "python/bridge/plan.h"

namespace vkc::bridge {

struct GraphInput {
  InputGuard guard;
  int slot;
  int port;
  bool written = false;
  bool version_changes = false;
};

// All that is left of a graph once it has been recorded.
struct Capture {
  Environment environment;
  std::vector<GraphInput> inputs;
  std::vector<int> outputs;
  std::vector<ops::RealLimit> real_limits;
  Plans plans;
  int slot_count = 0;
  bool has_device = false;
  // The primitives, if the device runs them. There is no program when nothing is computed.
  Graph graph;
  std::unique_ptr<Program> program;

  bool is_random = false;
  // A replay can fail when it has already changed an input.
  bool replay_needs_backup = false;
  std::shared_ptr<Mispredictions> mispredictions;
};

std::unique_ptr<TensorGraph> make_graph(std::unique_ptr<Capture> capture);

}  // namespace vkc::bridge
