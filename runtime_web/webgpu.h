#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/device/device.h"

namespace vkc {

// Hands a request to the function that `open` in webgpu.js made. If `wait` is set, it blocks for
// the reply. Requests must arrive in the order in which they were handed over.
using WebGpuPort = std::function<std::string(std::span<const std::byte> request, bool wait)>;

// The WebGPU device behind `port`. A run that gives the host nothing returns without waiting, so
// the loss of the device may surface at the next read.
std::shared_ptr<Device> open_webgpu_device(
    WebGpuPort port, const DeviceOverrides& overrides = DeviceOverrides::from_environment());

}  // namespace vkc
