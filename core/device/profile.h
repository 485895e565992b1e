#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/kernel/features.h"

namespace vkc {

// All that a schedule may know of a device. The defaults are what every Vulkan device offers.
struct DeviceProfile : KernelFeatures {
  // Schedules for a GPU suit it, as opposed to those for a CPU that runs shaders.
  bool hardware = false;
  uint32_t shared_memory_bytes = 16384;
  uint32_t max_workgroup_size = 128;
  std::array<uint32_t, 3> max_groups = {65535, 65535, 65535};
  // Buffers in one kernel.
  uint32_t max_buffers = 7;
  uint64_t max_binding_bytes = uint64_t{1} << 27;
  uint64_t max_buffer_bytes = uint64_t{1} << 30;
  // A binding's offset is a multiple of this power of two, which is from 16 to 256.
  uint32_t offset_alignment = 256;
};

// Makes a device behave like another kind, so that one machine can test every path.
struct DeviceOverrides {
  bool gpu = false;      // ask for the GPU schedules
  bool minimal = false;  // no optional feature but int64, and the lowest limits
  bool staging = false;  // reach host memory only by transfers, as a discrete GPU does
  bool small = false;    // bindings of 4 KiB, so that small tensors need several

  // From a comma-separated list of the names above. Throws std::invalid_argument on any other.
  static DeviceOverrides parse(std::string_view list);
  // From VKCOMPILE_FORCE.
  static DeviceOverrides from_environment();

  DeviceProfile apply(DeviceProfile profile) const;
};

}  // namespace vkc
