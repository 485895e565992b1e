#pragma once

#include "core/device/profile.h"
#include "core/graph/graph.h"

namespace vkc {

// Whether one binding holds that many elements, and 31 bits index them. The answer is guarded.
bool fits(const Shape& shape, DType dtype, const DeviceProfile& profile);

// The elements from a port's first to its last.
Sym span(const Port& port);

}  // namespace vkc
