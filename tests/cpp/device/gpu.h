#pragma once

#include "runtime_web/webgpu.h"

namespace vkc::testing {

// The device that the suites run on beside the CPU device: Vulkan, or WebGPU if
// VKCOMPILE_WEBGPU_SERVER has the command that runs tests/web/webgpu_server.mjs.
std::shared_ptr<Device> open_gpu(const std::string& overrides);

// Starts a server of its own.
WebGpuPort start_webgpu_server();

}  // namespace vkc::testing
