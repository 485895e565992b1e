#include "runtime_native/runner.h"

#include <algorithm>

#include "core/device/staging.h"

namespace vkc::vulkan {
namespace {

using Stage = vk::PipelineStageFlagBits;
using Use = vk::AccessFlagBits;
constexpr auto kCompute = vk::PipelineBindPoint::eCompute;
constexpr auto kStorage = vk::DescriptorType::eStorageBuffer;

constexpr uint32_t kSetsInPool = 64;
constexpr size_t kSharedScratchBytes = size_t{4} << 20;
// Below this, a copy costs less than an import.
constexpr size_t kSmallestImport = size_t{32} << 10;

// One end of a barrier.
struct Party {
  vk::PipelineStageFlags stages;
  vk::AccessFlags writes, accesses;
};
constexpr Party kKernels{Stage::eComputeShader, Use::eShaderWrite,
                         Use::eShaderRead | Use::eShaderWrite};
constexpr Party kTransfers{Stage::eTransfer, Use::eTransferWrite,
                           Use::eTransferRead | Use::eTransferWrite};
constexpr Party kHost{Stage::eHost, {}, Use::eHostRead};

void barrier(vk::CommandBuffer commands, const Party& from, const Party& to) {
  const vk::MemoryBarrier memory{.srcAccessMask = from.writes, .dstAccessMask = to.accesses};
  commands.pipelineBarrier(from.stages, to.stages, {}, memory, {}, {});
}

}  // namespace

Pipeline::Pipeline(const Context& context, const ir::Kernel& code)
    : DeviceKernel(code), parameter_layout(ir::parameter_layout(code)) {
  const vk::Device device = context.device;
  constexpr auto kStage = vk::ShaderStageFlagBits::eCompute;
  std::vector<vk::DescriptorSetLayoutBinding> bindings;
  for (uint32_t i = 0; i < buffers.size() + parameter_layout.in_buffer(); ++i) {
    bindings.push_back({i, kStorage, 1, kStage});
  }
  set_layout = device.createDescriptorSetLayoutUnique(
      {.bindingCount = static_cast<uint32_t>(bindings.size()), .pBindings = bindings.data()});
  const vk::PushConstantRange constants{kStage, 0, ir::ParameterLayout::kPushConstantBytes};
  layout = device.createPipelineLayoutUnique({.setLayoutCount = 1,
                                              .pSetLayouts = &*set_layout,
                                              .pushConstantRangeCount = 1,
                                              .pPushConstantRanges = &constants});

  const std::vector<uint32_t> words = ir::to_spirv(code, context.profile);
  const vk::UniqueShaderModule module = device.createShaderModuleUnique(
      {.codeSize = words.size() * sizeof(uint32_t), .pCode = words.data()});
  vk::PipelineShaderStageCreateInfo stage{.stage = kStage, .module = *module, .pName = "main"};
  const uint32_t subgroup_size = context.profile.subgroup_size;
  if (subgroup_size != 0 && code.workgroup_size % subgroup_size == 0) {
    stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
  }
  handle = device.createComputePipelineUnique({}, {.stage = stage, .layout = *layout}).value;
}

Slice Scratch::take(size_t bytes) {
  const size_t padded = round_up(std::max<size_t>(bytes, 1), context_.profile.offset_alignment);
  if (padded > kSharedScratchBytes - used_) {
    const Buffer& own = *large_.emplace_back(std::make_unique<Buffer>(context_, bytes, place_));
    return {own.handle(), 0, own.mapped()};
  }
  if (!shared_) shared_ = std::make_unique<Buffer>(context_, kSharedScratchBytes, place_);
  const size_t offset = std::exchange(used_, used_ + padded);
  return {shared_->handle(), offset, shared_->mapped() ? shared_->mapped() + offset : nullptr};
}

void Scratch::reset() {
  used_ = 0;
  large_.clear();
}

Runner::Runner(Context& context)
    : context_(context),
      command_pool_(context.device.createCommandPoolUnique(
          {.flags = vk::CommandPoolCreateFlagBits::eTransient,
           .queueFamilyIndex = context.queue_family})),
      commands_(context.device.allocateCommandBuffers(
          {.commandPool = *command_pool_, .commandBufferCount = 1})[0]),
      fence_(context.device.createFenceUnique({})),
      host_scratch_(context, Place::Host),
      device_scratch_(context, Place::Device) {}

void Runner::run(std::span<const Memory> memories, std::span<const Launch> launches) {
  places_.assign(memories.size(), {});
  for (const Launch& launch : launches) {
    for (const Binding& binding : launch.bindings) {
      if (!places_[binding.memory].buffer)
        places_[binding.memory] = place(memories[binding.memory]);
    }
  }
  for (auto& [count, sets] : descriptor_sets_) sets.used = 0;

  commands_.begin({.flags = vk::CommandBufferUsageFlagBits::eOneTimeSubmit});
  if (context_.staging) {
    record_transfers(/*to_device=*/true);
    barrier(commands_, kTransfers, kKernels);
  }
  for (const Launch& launch : launches) record(launch, memories);
  if (context_.staging) {
    barrier(commands_, kKernels, kTransfers);
    record_transfers(/*to_device=*/false);
  }
  barrier(commands_, context_.staging ? kTransfers : kKernels, kHost);
  commands_.end();
  submit_and_wait();

  for (const Copy& copy : copies_) write_back(copy.range, copy.host.mapped, copy.before);
  copies_.clear();
  imports_.clear();
  host_scratch_.reset();
  device_scratch_.reset();
}

void Runner::upload(const Buffer& buffer, size_t offset, std::span<const std::byte> data) {
  if (buffer.mapped() != nullptr) {
    std::ranges::copy(data, buffer.mapped() + offset);
    return;
  }
  const Slice host = host_scratch_.take(data.size());
  std::ranges::copy(data, host.mapped);
  transfer(host, {buffer.handle(), offset}, data.size());
  host_scratch_.reset();
}

void Runner::download(const Buffer& buffer, size_t offset, std::span<std::byte> data) {
  if (buffer.mapped() != nullptr) {
    std::copy_n(buffer.mapped() + offset, data.size(), data.data());
    return;
  }
  const Slice host = host_scratch_.take(data.size());
  transfer({buffer.handle(), offset}, host, data.size());
  std::copy_n(host.mapped, data.size(), data.data());
  host_scratch_.reset();
}

void Runner::transfer(const Slice& from, const Slice& to, size_t bytes) {
  commands_.begin({.flags = vk::CommandBufferUsageFlagBits::eOneTimeSubmit});
  commands_.copyBuffer(from.buffer, to.buffer, vk::BufferCopy{from.offset, to.offset, bytes});
  barrier(commands_, kTransfers, kHost);
  commands_.end();
  submit_and_wait();
}

Slice Runner::place(const Memory& memory) {
  if (auto* const* buffer = std::get_if<DeviceBuffer*>(&memory)) {
    return {static_cast<const Buffer*>(*buffer)->handle()};
  }
  const auto& range = std::get<HostRange>(memory);
  if (range.bytes >= kSmallestImport) {
    if (ImportedRange imported = import_range(context_, range); imported.buffer) {
      const ImportedRange& kept = imports_.emplace_back(std::move(imported));
      return {*kept.buffer, kept.offset};
    }
  }
  Copy copy{range, host_scratch_.take(range.bytes)};
  copy.device = context_.staging ? device_scratch_.take(range.bytes) : copy.host;
  if (range.access != Access::Write) {
    std::copy_n(static_cast<const std::byte*>(range.data), range.bytes, copy.host.mapped);
  }
  if (range.access == Access::Update)
    copy.before.assign(copy.host.mapped, copy.host.mapped + range.bytes);
  return copies_.emplace_back(std::move(copy)).device;
}

void Runner::record_transfers(bool to_device) {
  for (const Copy& copy : copies_) {
    if (copy.range.bytes == 0 || copy.range.access == (to_device ? Access::Write : Access::Read))
      continue;
    const Slice& from = to_device ? copy.host : copy.device;
    const Slice& to = to_device ? copy.device : copy.host;
    commands_.copyBuffer(from.buffer, to.buffer,
                         vk::BufferCopy{from.offset, to.offset, copy.range.bytes});
  }
}

void Runner::record(const Launch& launch, std::span<const Memory> memories) {
  if (launch.barrier_before) barrier(commands_, kKernels, kKernels);
  if (std::ranges::count(launch.groups, 0U) != 0) return;
  const auto& pipeline = static_cast<const Pipeline&>(*launch.kernel);
  commands_.bindPipeline(kCompute, *pipeline.handle);

  descriptors_.clear();
  for (const Binding& binding : launch.bindings) {
    // Kernels may reach narrow elements by whole words, and Vulkan has no empty binding.
    const size_t bytes = round_up(binding.length_in(memories[binding.memory]), 4);
    const Slice slice = bytes == 0 ? host_scratch_.take(4) : places_[binding.memory];
    descriptors_.push_back({slice.buffer, slice.offset + (bytes == 0 ? 0 : binding.offset),
                            std::max<size_t>(bytes, 4)});
  }
  const uint32_t parameter_bytes = pipeline.parameter_layout.bytes;
  if (pipeline.parameter_layout.in_buffer()) {
    const Slice slice = host_scratch_.take(parameter_bytes);
    pack_arguments(launch, pipeline.parameter_layout, slice.mapped);
    descriptors_.push_back({slice.buffer, slice.offset, parameter_bytes});
  } else if (parameter_bytes != 0) {
    std::byte constants[ir::ParameterLayout::kPushConstantBytes] = {};
    pack_arguments(launch, pipeline.parameter_layout, constants);
    commands_.pushConstants(*pipeline.layout, vk::ShaderStageFlagBits::eCompute, 0, parameter_bytes,
                            constants);
  }
  if (!descriptors_.empty()) bind(pipeline);
  commands_.dispatch(launch.groups[0], launch.groups[1], launch.groups[2]);
}

void Runner::bind(const Pipeline& pipeline) {
  const vk::DescriptorSet set = take_descriptor_set(pipeline);
  writes_.clear();
  for (uint32_t i = 0; i < descriptors_.size(); ++i) {
    writes_.push_back({.dstSet = set,
                       .dstBinding = i,
                       .descriptorCount = 1,
                       .descriptorType = kStorage,
                       .pBufferInfo = &descriptors_[i]});
  }
  context_.device.updateDescriptorSets(writes_, {});
  commands_.bindDescriptorSets(kCompute, *pipeline.layout, 0, set, {});
}

// Sets are kept between runs, since lavapipe maps memory for each new one.
vk::DescriptorSet Runner::take_descriptor_set(const Pipeline& pipeline) {
  const auto bindings = static_cast<uint32_t>(descriptors_.size());
  DescriptorSets& sets = descriptor_sets_[bindings];
  if (sets.used == sets.all.size()) {
    if (sets.all.size() == sets.pools.size() * kSetsInPool) {
      const vk::DescriptorPoolSize size{kStorage, bindings * kSetsInPool};
      sets.pools.push_back(context_.device.createDescriptorPoolUnique(
          {.maxSets = kSetsInPool, .poolSizeCount = 1, .pPoolSizes = &size}));
    }
    sets.all.push_back(
        context_.device.allocateDescriptorSets({.descriptorPool = *sets.pools.back(),
                                                .descriptorSetCount = 1,
                                                .pSetLayouts = &*pipeline.set_layout})[0]);
  }
  return sets.all[sets.used++];
}

void Runner::submit_and_wait() {
  {
    const std::lock_guard lock(context_.queue_mutex);
    context_.queue.submit(vk::SubmitInfo{.commandBufferCount = 1, .pCommandBuffers = &commands_},
                          *fence_);
  }
  std::ignore = context_.device.waitForFences(*fence_, vk::True, UINT64_MAX);
  context_.device.resetFences(*fence_);
  context_.device.resetCommandPool(*command_pool_);
}

}  // namespace vkc::vulkan
