#pragma once

#include "core/device/profile.h"
#include "core/kernel/ir.h"

namespace vkc {

// Copies one element of 1, 2 or 4 bytes in each invocation. Its buffers are the source and the
// target, and its parameters the count and the first element of each. With `only_changed`, a third
// buffer that starts where the source does tells which elements to leave out: the equal ones.
ir::Kernel copy_kernel(int element_bytes, bool only_changed, const DeviceProfile& profile);

constexpr uint32_t kCopyGroupSize = 128;

}  // namespace vkc
