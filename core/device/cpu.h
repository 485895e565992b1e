#pragma once

#include <memory>

#include "core/device/device.h"

namespace vkc {

// The portable device: it interprets kernel IR on the calling thread, and needs no driver. An
// access outside a binding throws std::logic_error.
std::shared_ptr<Device> open_cpu_device(
    const DeviceOverrides& overrides = DeviceOverrides::from_environment());

}  // namespace vkc
