#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/device/device.h"
#include "core/kernel/builder.h"

namespace vkc::testing {

// Runs the rest of the test case once for each kind of device.
std::shared_ptr<Device> each_device();

// The device's kernel, once SPIRV-Tools has accepted its module.
const DeviceKernel* checked_kernel(Device& device, ir::Builder& builder);

// One launch that binds each range whole.
void launch(Device& device, ir::Builder& builder, const std::vector<Memory>& memories,
            uint32_t groups, const std::vector<Argument>& arguments = {});

// Applies `function` to `count` elements of each input but the last range, which takes the results.
void map(Device& device, const std::vector<DType>& dtypes, const std::vector<Memory>& memories,
         size_t count, const std::function<ir::Value(const std::vector<ir::Value>&)>& function);

template <class T>
HostRange range(std::vector<T>& values, Access access = Access::Read) {
  return {values.data(), values.size() * sizeof(T), access, sizeof(T)};
}

}  // namespace vkc::testing
