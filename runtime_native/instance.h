#pragma once

#include <string>
#include <string_view>
#include <vector>
#include <vulkan/vulkan.hpp>

#include "runtime_native/vulkan.h"

namespace vkc::vulkan {

// A physical device that can run kernels.
struct Adapter {
  vk::PhysicalDevice handle;
  uint32_t queue_family;
  std::vector<vk::ExtensionProperties> extensions;
  VulkanDeviceInfo info;
};

// The process's Vulkan instance. It is never destroyed: at exit, drivers are torn down in an order
// that a library cannot control.
struct Instance {
  static const Instance& get();

  vk::Instance handle;
  std::vector<Adapter> adapters;  // best first
  std::string why_no_adapter;
};

bool has_extension(const std::vector<vk::ExtensionProperties>& extensions, std::string_view name);

// False once the process is exiting, and in a forked child, which lacks the driver's threads.
bool driver_is_usable();

}  // namespace vkc::vulkan
