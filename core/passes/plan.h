#pragma once

#include <vector>

#include "core/device/device.h"
#include "core/passes/fuse.h"
#include "shaders/schedule.h"

namespace vkc {

// All that a run needs of a graph, with its sizes still symbolic.
struct Plan {
  struct Kernel {
    ScheduledKernel scheduled;
    const DeviceKernel* compiled;
  };
  struct Window {
    int memory;  // its position in the stage's list
    uint64_t offset, most_bytes;
  };
  struct Step {
    int kernel;
    std::vector<Window> bindings;
    bool barrier_before;
  };
  struct Place {
    enum class Kind : uint8_t { Port, Flag, Slot } kind;
    int number = 0;
    // Not for slots.
    Access access = Access::Read;
    Sym bytes;
    int element_bytes = 1;
  };
  struct Stage {
    std::vector<Place> memories;
    std::vector<Step> steps;
  };

  std::vector<Kernel> kernels;
  std::vector<Stage> stages;
  // Intermediates whose lives do not overlap share a slot, which must hold the largest of them.
  std::vector<Shape> slot_bytes;
};

Plan make_plan(const Graph& graph, const FusedGraph& fused, Device& device);

}  // namespace vkc
