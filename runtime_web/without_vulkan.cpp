// What `runtime_native` answers in WebAssembly, which has neither Vulkan nor SPIRV-Tools.
#include <stdexcept>

#include "runtime_native/disassemble.h"
#include "runtime_native/vulkan.h"

namespace vkc {

std::vector<VulkanDeviceInfo> list_vulkan_devices() { return {}; }

std::shared_ptr<Device> open_vulkan_device(const DeviceOverrides& /*overrides*/) {
  throw std::runtime_error(R"(backend "vulkan" does not exist in Pyodide; use "webgpu" here)");
}

std::string disassemble(std::span<const uint32_t> /*words*/) { return {}; }

}  // namespace vkc
