#pragma once

#include "core/device/profile.h"
#include "core/graph/graph.h"

namespace vkc {

// Whether one buffer holds that many elements, and 31 bits index them. The answers are guarded.
bool fits(const Shape& shape, DType dtype, const DeviceProfile& profile);
bool fits_one_binding(const Shape& shape, DType dtype, const DeviceProfile& profile);

// The bindings that a buffer takes. The second guards that it never needs more.
int windows_for(int64_t bytes, const DeviceProfile& profile);
int guard_windows(Sym bytes, const DeviceProfile& profile);

// The size of a Load's port, or of the buffer that another node would get.
Sym stored_bytes(const Graph& graph, const Node& node);

// The elements from a port's first to its last.
Sym span(const Port& port);

}  // namespace vkc
