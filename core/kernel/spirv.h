#pragma once

#include <cstdint>
#include <vector>

#include "core/kernel/features.h"
#include "core/kernel/ir.h"

namespace vkc::ir {

// A SPIR-V 1.3 compute module for Vulkan 1.1, with the entry point "main". The words depend only on
// the arguments. Buffer i is binding i of set 0.
std::vector<uint32_t> to_spirv(const Kernel& kernel, const KernelFeatures& features);

// Where a module expects its parameters: in push constants if they fit in the 128 bytes that every
// device has, and otherwise in a storage buffer, bound after the kernel's own.
struct ParameterLayout {
  std::vector<uint32_t> offsets;
  uint32_t bytes = 0;

  static constexpr uint32_t kPushConstantBytes = 128;
  bool in_buffer() const { return bytes > kPushConstantBytes; }
};
ParameterLayout parameter_layout(const Kernel& kernel);

}  // namespace vkc::ir
