#include "core/device/cpu.h"

#include <algorithm>

#include "core/device/lanes.h"

namespace vkc {
namespace {

struct CpuKernel : DeviceKernel {
  explicit CpuKernel(const ir::Kernel& code) : DeviceKernel(code), program(code) {}
  cpu::LaneProgram program;
};

struct CpuBuffer : DeviceBuffer {
  explicit CpuBuffer(size_t bytes)
      : DeviceBuffer(bytes), data(std::make_unique_for_overwrite<std::byte[]>(bytes)) {}

  std::unique_ptr<std::byte[]> data;
};

std::byte* address(const Memory& memory) {
  if (const auto* range = std::get_if<HostRange>(&memory)) {
    return static_cast<std::byte*>(range->data);
  }
  return static_cast<CpuBuffer*>(std::get<DeviceBuffer*>(memory))->data.get();
}

DeviceProfile cpu_profile(const DeviceOverrides& overrides) {
  DeviceProfile profile;
  profile.subgroup_size = cpu::kSubgroupSize;
  profile.int64 = profile.float64 = profile.float_controls = profile.subnormals = true;
  profile.shared_memory_bytes = 65536;
  profile.max_workgroup_size = 1024;
  profile.max_groups = {INT32_MAX, 65535, 65535};
  profile.max_buffers = 64;
  profile.max_binding_bytes = UINT32_MAX;
  profile.max_buffer_bytes = SIZE_MAX;
  profile.offset_alignment = 16;
  profile = overrides.apply(profile);
  // Never off: whole words would reach past the ends of host ranges, which are used in place.
  profile.storage8 = profile.storage16 = true;
  return profile;
}

class CpuDevice : public Device {
 public:
  explicit CpuDevice(const DeviceOverrides& overrides) : profile_(cpu_profile(overrides)) {}

  const std::string& name() const override { return name_; }
  const DeviceProfile& profile() const override { return profile_; }

 private:
  std::unique_ptr<DeviceBuffer> make_buffer(size_t bytes) override {
    return std::make_unique<CpuBuffer>(bytes);
  }

  void upload(DeviceBuffer& buffer, size_t offset, std::span<const std::byte> data) override {
    std::ranges::copy(data, static_cast<CpuBuffer&>(buffer).data.get() + offset);
  }

  void download(const DeviceBuffer& buffer, size_t offset, std::span<std::byte> data) override {
    std::copy_n(static_cast<const CpuBuffer&>(buffer).data.get() + offset, data.size(),
                data.data());
  }

  std::unique_ptr<DeviceKernel> make_kernel(const ir::Kernel& code) override {
    return std::make_unique<CpuKernel>(code);
  }

  void submit(std::span<const Memory> memories, std::span<const Launch> launches) override {
    std::vector<std::span<std::byte>> buffers;
    std::vector<uint64_t> arguments;
    for (const Launch& launch : launches) {
      const auto& kernel = static_cast<const CpuKernel&>(*launch.kernel);
      buffers.clear();
      for (const Binding& binding : launch.bindings) {
        const Memory& memory = memories[binding.memory];
        buffers.emplace_back(address(memory) + binding.offset, binding.length_in(memory));
      }
      arguments.resize(launch.arguments.size());
      std::ranges::transform(launch.arguments, kernel.parameters, arguments.begin(), argument_bits);
      kernel.program.run(buffers, arguments, launch.groups);
    }
  }

  std::string name_ = "portable CPU device";
  DeviceProfile profile_;
};

}  // namespace

std::shared_ptr<Device> open_cpu_device(const DeviceOverrides& overrides) {
  return std::make_shared<CpuDevice>(overrides);
}

}  // namespace vkc
