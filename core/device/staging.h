#pragma once

#include "core/device/device.h"
#include "core/kernel/spirv.h"

// For devices that work on copies of the host's data.
namespace vkc {

// Gives `range` what kernels left in its copy. `before` is needed only for an Update.
void write_back(const HostRange& range, const std::byte* now, std::span<const std::byte> before);

void pack_arguments(const Launch& launch, const ir::ParameterLayout& layout, std::byte* to);

}  // namespace vkc
