#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/device/device.h"

namespace vkc {

struct VulkanDeviceInfo {
  std::string name;
  std::string kind;  // "discrete GPU", "integrated GPU", "virtual GPU", "software" or "other"
  std::string driver;
  std::string api_version;
  bool hardware;
};

// The devices that can run kernels, best first. Empty when there is no loader or no driver.
std::vector<VulkanDeviceInfo> list_vulkan_devices();

// Opens the first device of that list, or the one that VKCOMPILE_DEVICE picks by its position or by
// a part of its name. Throws std::runtime_error, saying what to install or choose, if there is
// none.
std::shared_ptr<Device> open_vulkan_device(
    const DeviceOverrides& overrides = DeviceOverrides::from_environment());

}  // namespace vkc
