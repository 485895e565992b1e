#pragma once

#include <memory>
#include <mutex>

#include "core/device/device.h"
#include "runtime_native/buffer_cache.h"
#include "runtime_native/instance.h"

namespace vkc::vulkan {

constexpr size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Throws on a failure, std::bad_alloc if memory ran out.
void check(VkResult result, const char* call);

// A logical device and what was enabled on it. Like the instance, it lasts until the process ends.
struct Context {
  Context(const Adapter& adapter, const DeviceOverrides& overrides);

  vk::Device device;
  uint32_t queue_family;
  vk::Queue queue;
  std::mutex queue_mutex;
  std::unique_ptr<BufferCache> buffers;

  DeviceProfile profile;
  // Kernels reach host memory too slowly to work in it.
  bool staging = false;
  // The device is the CPU, so all its memory may as well be mapped.
  bool maps_buffers = false;
  // 0 when host memory is not imported.
  size_t import_alignment = 0;
  uint32_t coherent_memory_types = 0;
};

// Memory from the allocator, padded to whole words.
class Buffer : public DeviceBuffer {
 public:
  Buffer(const Context& context, size_t bytes, Place place);
  ~Buffer() override;

  vk::Buffer handle() const { return block_.handle; }
  std::byte* mapped() const { return block_.mapped; }

 private:
  BufferCache& cache_;
  BufferCache::Block block_;
};

// The pages around a host range, as a buffer in which the range starts at `offset`.
struct ImportedRange {
  vk::UniqueDeviceMemory memory;
  vk::UniqueBuffer buffer;
  size_t offset = 0;
};
// Has no buffer if the device cannot use this range in place.
ImportedRange import_range(const Context& context, const HostRange& range);

}  // namespace vkc::vulkan
