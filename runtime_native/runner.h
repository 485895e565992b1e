#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/kernel/spirv.h"
#include "runtime_native/context.h"

namespace vkc::vulkan {

struct Pipeline : DeviceKernel {
  Pipeline(const Context& context, const ir::Kernel& code);

  ir::ParameterLayout parameter_layout;
  vk::UniqueDescriptorSetLayout set_layout;
  vk::UniquePipelineLayout layout;
  vk::UniquePipeline handle;
};

// Part of a buffer. `mapped` is its address, if it has one.
struct Slice {
  vk::Buffer buffer;
  size_t offset = 0;
  std::byte* mapped = nullptr;
};

// Memory that lasts for one run. Small requests share a buffer that is kept for the next.
class Scratch {
 public:
  Scratch(const Context& context, Place place) : context_(context), place_(place) {}
  Slice take(size_t bytes);
  void reset();

 private:
  const Context& context_;
  Place place_;
  std::unique_ptr<Buffer> shared_;
  size_t used_ = 0;
  std::vector<std::unique_ptr<Buffer>> large_;
};

// Records, submits and awaits runs, one at a time. After an exception it is not to be used again.
class Runner {
 public:
  explicit Runner(Context& context);
  void run(std::span<const Memory> memories, std::span<const Launch> launches);
  void upload(const Buffer& buffer, size_t offset, std::span<const std::byte> data);
  void download(const Buffer& buffer, size_t offset, std::span<std::byte> data);

 private:
  // A host range that kernels see through a copy. The slices differ only with staging.
  struct DescriptorSets {
    std::vector<vk::UniqueDescriptorPool> pools;
    std::vector<vk::DescriptorSet> all;
    size_t used = 0;
  };
  struct Copy {
    HostRange range;
    Slice host, device;
    std::vector<std::byte> before;  // for Access::Update
  };

  Slice place(const Memory& memory);
  void record(const Launch& launch, std::span<const Memory> memories);
  void bind(const Pipeline& pipeline);
  void record_transfers(bool to_device);
  void transfer(const Slice& from, const Slice& to, size_t bytes);
  vk::DescriptorSet take_descriptor_set(const Pipeline& pipeline);
  void submit_and_wait();

  Context& context_;
  vk::UniqueCommandPool command_pool_;
  vk::CommandBuffer commands_;
  vk::UniqueFence fence_;
  // By the number of bindings, which is all that tells one layout from another.
  std::map<uint32_t, DescriptorSets> descriptor_sets_;
  Scratch host_scratch_, device_scratch_;

  // Of the run in progress.
  std::vector<Slice> places_;
  std::vector<Copy> copies_;
  std::vector<ImportedRange> imports_;
  std::vector<vk::DescriptorBufferInfo> descriptors_;
  std::vector<vk::WriteDescriptorSet> writes_;
};

}  // namespace vkc::vulkan
