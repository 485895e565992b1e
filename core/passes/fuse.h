#pragma once

#include <algorithm>
#include <vector>

#include "core/device/profile.h"
#include "core/graph/graph.h"
#include "shaders/fused_kernel.h"

namespace vkc {

// A graph as kernels over storages. The storages are numbered: first the graph's ports, then the
// flag that a failed check sets, then the intermediates.
struct FusedGraph {
  struct Step {
    FusedKernel kernel;
    std::vector<int> storages;  // one for each of the kernel's buffers
    int stage;

    bool writes(int storage) const {
      return std::ranges::any_of(
          kernel.writes, [&](const Write& write) { return storages[write.buffer] == storage; });
    }
  };

  std::vector<Step> steps;  // in an order in which they can run
  int flag;
  Shape storage_bytes;
};

// `graph` must come from `simplify`.
FusedGraph fuse(const Graph& graph, const DeviceProfile& profile);

}  // namespace vkc
