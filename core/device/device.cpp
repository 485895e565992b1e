#include "core/device/device.h"

#include <stdexcept>

#include "core/kernel/scalar.h"

namespace vkc {
namespace {

void require(bool condition, const char* fault) {
  if (!condition) throw std::logic_error(fault);
}

void check_limits(const ir::Kernel& code, const DeviceProfile& profile) {
  uint64_t shared_bytes = 0;
  for (const ir::SharedArray& array : code.shared) {
    shared_bytes += uint64_t{array.count} * ir::byte_size(array.type);
  }
  require(shared_bytes <= profile.shared_memory_bytes, "a kernel has too much shared memory");
  require(code.workgroup_size <= profile.max_workgroup_size, "a kernel's workgroup is too large");
  require(code.buffers.size() <= profile.max_buffers, "a kernel has too many buffers");
}

void check_launch(const Launch& launch, std::span<const Memory> memories,
                  const DeviceProfile& profile) {
  require(launch.bindings.size() == launch.kernel->buffers.size() &&
              launch.arguments.size() == launch.kernel->parameters.size(),
          "a launch does not match its kernel's buffers and parameters");
  for (size_t axis = 0; axis < launch.groups.size(); ++axis) {
    require(launch.groups[axis] <= profile.max_groups[axis], "a launch has too many workgroups");
  }
  for (size_t i = 0; i < launch.bindings.size(); ++i) {
    const Binding& binding = launch.bindings[i];
    require(static_cast<size_t>(binding.memory) < memories.size(), "a binding names no memory");
    const Memory& memory = memories[binding.memory];
    const size_t bytes = byte_count(memory);
    require(binding.offset <= bytes && binding.length_in(memory) <= bytes - binding.offset,
            "a binding reaches past its memory");
    require(binding.offset % profile.offset_alignment == 0, "a binding's offset is not aligned");
    require(binding.length_in(memory) <= profile.max_binding_bytes, "a binding is too long");
    const auto* range = std::get_if<HostRange>(&memory);
    require(!(range && range->access == Access::Read && launch.kernel->buffers[i].written),
            "a kernel writes to a host range that is only to be read");
  }
}

void check_transfer(const DeviceBuffer& buffer, size_t offset, size_t bytes) {
  require(offset <= buffer.bytes() && bytes <= buffer.bytes() - offset,
          "a transfer reaches past its buffer");
}

}  // namespace

DeviceBuffer::~DeviceBuffer() {
  if (allocated_bytes_) *allocated_bytes_ -= bytes_;
}

size_t byte_count(const Memory& memory) {
  const auto* range = std::get_if<HostRange>(&memory);
  return range ? range->bytes : std::get<DeviceBuffer*>(memory)->bytes();
}

uint64_t argument_bits(const Argument& argument, ir::Type type) {
  return ir::with_type(type, [&]<class T>(T) {
    return std::visit([](auto number) { return ir::to_bits(ir::convert<T>(number)); }, argument);
  });
}

const DeviceKernel* Device::kernel(const ir::Kernel& code) {
  std::string key = ir::content_key(code);
  {
    const std::lock_guard lock(kernels_mutex_);
    if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second.get();
  }
  // Made with no lock held, so that threads compile side by side.
  check_limits(code, profile());
  std::unique_ptr<DeviceKernel> made = make_kernel(code);
  const std::lock_guard lock(kernels_mutex_);
  return kernels_.try_emplace(std::move(key), std::move(made)).first->second.get();
}

std::unique_ptr<DeviceBuffer> Device::allocate(size_t bytes) {
  std::unique_ptr<DeviceBuffer> buffer = make_buffer(bytes);
  buffer->allocated_bytes_ = allocated_bytes_;
  *allocated_bytes_ += bytes;
  return buffer;
}

void Device::write(DeviceBuffer& buffer, size_t offset, std::span<const std::byte> data) {
  check_transfer(buffer, offset, data.size());
  if (!data.empty()) upload(buffer, offset, data);
}

void Device::read(const DeviceBuffer& buffer, size_t offset, std::span<std::byte> data) {
  check_transfer(buffer, offset, data.size());
  if (!data.empty()) download(buffer, offset, data);
}

void Device::run(std::span<const Memory> memories, std::span<const Launch> launches) {
  for (const Launch& launch : launches) check_launch(launch, memories, profile());
  if (!launches.empty()) submit(memories, launches);
}

}  // namespace vkc
