#include "runtime_native/context.h"

#include <algorithm>
#include <bit>

namespace vkc::vulkan {
namespace {

constexpr auto kHandleType = vk::ExternalMemoryHandleTypeFlagBits::eHostAllocationEXT;

// What a physical device offers. A structure whose extension is missing stays zeroed.
struct Offer {
  explicit Offer(const Adapter& adapter) {
    chain(features, storage16);
    chain(properties, subgroups);
    chain(properties, maintenance);
    const auto use = [&](const char* name) {
      if (!has_extension(adapter.extensions, name)) return false;
      extensions.push_back(name);
      return true;
    };
    if (use(vk::KHR8BitStorageExtensionName)) chain(features, storage8);
    if (use(vk::EXTSubgroupSizeControlExtensionName)) chain(features, subgroup_control);
    if (use(vk::KHRShaderFloatControlsExtensionName)) chain(properties, floats);
    if (use(vk::EXTExternalMemoryHostExtensionName)) chain(properties, import);
    use("VK_KHR_portability_subset");
    adapter.handle.getFeatures2(&features);
    adapter.handle.getProperties2(&properties);
  }
  Offer(const Offer&) = delete;
  Offer& operator=(const Offer&) = delete;

  static void chain(auto& head, auto& link) { link.pNext = std::exchange(head.pNext, &link); }

  std::vector<const char*> extensions;
  vk::PhysicalDeviceFeatures2 features;
  vk::PhysicalDevice16BitStorageFeatures storage16;
  vk::PhysicalDevice8BitStorageFeatures storage8;
  vk::PhysicalDeviceSubgroupSizeControlFeatures subgroup_control;
  vk::PhysicalDeviceProperties2 properties;
  vk::PhysicalDeviceSubgroupProperties subgroups;
  vk::PhysicalDeviceMaintenance3Properties maintenance;
  vk::PhysicalDeviceFloatControlsProperties floats;
  vk::PhysicalDeviceExternalMemoryHostPropertiesEXT import;
};

// Without a promise of full subgroups, some drivers run narrower ones than they report.
bool has_subgroups(const Offer& offer) {
  using Feature = vk::SubgroupFeatureFlagBits;
  const auto needed = Feature::eBasic | Feature::eArithmetic | Feature::eShuffle;
  return offer.subgroup_control.computeFullSubgroups &&
         (offer.subgroups.supportedStages & vk::ShaderStageFlagBits::eCompute) &&
         (offer.subgroups.supportedOperations & needed) == needed;
}

DeviceProfile make_profile(const Offer& offer, bool hardware) {
  const vk::PhysicalDeviceLimits& limits = offer.properties.properties.limits;
  DeviceProfile profile;
  profile.subgroup_size = has_subgroups(offer) ? offer.subgroups.subgroupSize : 0;
  profile.int64 = offer.features.features.shaderInt64;
  profile.float64 = offer.features.features.shaderFloat64;
  profile.storage8 = offer.storage8.storageBuffer8BitAccess;
  profile.storage16 = offer.storage16.storageBuffer16BitAccess;
  profile.float_controls = offer.floats.shaderSignedZeroInfNanPreserveFloat32 &&
                           (offer.floats.shaderSignedZeroInfNanPreserveFloat64 || !profile.float64);
  profile.subnormals = profile.float_controls && offer.floats.shaderDenormPreserveFloat32 &&
                       (offer.floats.shaderDenormPreserveFloat64 || !profile.float64);
  profile.hardware = hardware;
  profile.paired_access = !hardware && profile.int64;
  profile.shared_memory_bytes = limits.maxComputeSharedMemorySize;
  profile.max_workgroup_size =
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  profile.max_groups = limits.maxComputeWorkGroupCount;
  // One binding is kept for parameters. Some drivers report millions, which no kernel should use.
  profile.max_buffers = std::min(limits.maxPerStageDescriptorStorageBuffers, 64U) - 1;
  profile.max_binding_bytes = limits.maxStorageBufferRange / 256 * uint64_t{256};
  profile.max_buffer_bytes = offer.maintenance.maxMemoryAllocationSize / 4 * 4;
  profile.offset_alignment =
      std::max(static_cast<uint32_t>(limits.minStorageBufferOffsetAlignment), 16U);
  return profile;
}

// Enables only what the profile has, so that validation catches a kernel that uses more.
vk::Device create_device(const Adapter& adapter, const Offer& offer, const DeviceProfile& profile) {
  vk::PhysicalDeviceFeatures2 features{
      .features = {.shaderFloat64 = profile.float64, .shaderInt64 = profile.int64}};
  vk::PhysicalDevice16BitStorageFeatures storage16{.storageBuffer16BitAccess = vk::True};
  vk::PhysicalDevice8BitStorageFeatures storage8{.storageBuffer8BitAccess = vk::True};
  vk::PhysicalDeviceSubgroupSizeControlFeatures subgroups{.computeFullSubgroups = vk::True};
  if (profile.storage16) Offer::chain(features, storage16);
  if (profile.storage8) Offer::chain(features, storage8);
  if (profile.subgroup_size != 0) Offer::chain(features, subgroups);
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue{
      .queueFamilyIndex = adapter.queue_family, .queueCount = 1, .pQueuePriorities = &priority};
  return adapter.handle.createDevice(
      {.pNext = &features,
       .queueCreateInfoCount = 1,
       .pQueueCreateInfos = &queue,
       .enabledExtensionCount = static_cast<uint32_t>(offer.extensions.size()),
       .ppEnabledExtensionNames = offer.extensions.data()});
}

// The extension alone does not promise it for buffers.
bool can_import(const Adapter& adapter, const Offer& offer) {
  if (offer.import.minImportedHostPointerAlignment == 0) return false;
  const vk::ExternalMemoryProperties external =
      adapter.handle
          .getExternalBufferProperties(
              {.usage = vk::BufferUsageFlagBits::eStorageBuffer, .handleType = kHandleType})
          .externalMemoryProperties;
  return (external.externalMemoryFeatures & vk::ExternalMemoryFeatureFlagBits::eImportable) &&
         (external.compatibleHandleTypes & kHandleType);
}

}  // namespace

void check(VkResult result, const char* call) {
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
    throw std::bad_alloc();
  }
  vk::detail::resultCheck(vk::Result{result}, call);
}

Context::Context(const Adapter& adapter, const DeviceOverrides& overrides)
    : queue_family(adapter.queue_family) {
  const Offer offer(adapter);
  profile = overrides.apply(make_profile(offer, adapter.info.hardware));
  const vk::PhysicalDeviceType type = offer.properties.properties.deviceType;
  staging = overrides.staging || (type != vk::PhysicalDeviceType::eCpu &&
                                  type != vk::PhysicalDeviceType::eIntegratedGpu);
  maps_buffers = !staging && type == vk::PhysicalDeviceType::eCpu;
  if (!overrides.minimal && !staging && can_import(adapter, offer)) {
    import_alignment = offer.import.minImportedHostPointerAlignment;
  }

  const vk::PhysicalDeviceMemoryProperties memory = adapter.handle.getMemoryProperties();
  for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
    if (memory.memoryTypes[i].propertyFlags & vk::MemoryPropertyFlagBits::eHostCoherent) {
      coherent_memory_types |= 1U << i;
    }
  }

  device = create_device(adapter, offer, profile);
  queue = device.getQueue(queue_family, 0);
  const VmaVulkanFunctions functions{
      .vkGetInstanceProcAddr = VULKAN_HPP_DEFAULT_DISPATCHER.vkGetInstanceProcAddr,
      .vkGetDeviceProcAddr = VULKAN_HPP_DEFAULT_DISPATCHER.vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo info{.physicalDevice = adapter.handle,
                                    .device = device,
                                    .pVulkanFunctions = &functions,
                                    .instance = Instance::get().handle,
                                    .vulkanApiVersion = vk::ApiVersion11};
  VmaAllocator allocator = nullptr;
  check(vmaCreateAllocator(&info, &allocator), "vmaCreateAllocator");
  buffers = std::make_unique<BufferCache>(allocator, profile.max_buffer_bytes);
}

Buffer::Buffer(const Context& context, size_t bytes, Place place)
    : DeviceBuffer(bytes), cache_(*context.buffers), block_(cache_.take(place, bytes)) {}

Buffer::~Buffer() {
  if (driver_is_usable()) cache_.give_back(block_);
}

ImportedRange import_range(const Context& context, const HostRange& range) {
  const auto address = reinterpret_cast<uintptr_t>(range.data);
  if (context.import_alignment == 0 || address % context.profile.offset_alignment != 0) return {};
  ImportedRange imported{.offset = address % context.import_alignment};
  void* const first_page = static_cast<std::byte*>(range.data) - imported.offset;
  const size_t bytes = round_up(imported.offset + range.bytes, context.import_alignment);
  if (bytes > context.profile.max_buffer_bytes) return {};

  const vk::Device device = context.device;
  try {
    const vk::ExternalMemoryBufferCreateInfo external{.handleTypes = kHandleType};
    imported.buffer = device.createBufferUnique(
        {.pNext = &external, .size = bytes, .usage = vk::BufferUsageFlagBits::eStorageBuffer});
    const vk::MemoryRequirements needs = device.getBufferMemoryRequirements(*imported.buffer);
    const uint32_t types =
        needs.memoryTypeBits & context.coherent_memory_types &
        device.getMemoryHostPointerPropertiesEXT(kHandleType, first_page).memoryTypeBits;
    if (types == 0 || needs.size > bytes) return {};
    const vk::ImportMemoryHostPointerInfoEXT pointer{.handleType = kHandleType,
                                                     .pHostPointer = first_page};
    imported.memory = device.allocateMemoryUnique(
        {.pNext = &pointer,
         .allocationSize = bytes,
         .memoryTypeIndex = static_cast<uint32_t>(std::countr_zero(types))});
    device.bindBufferMemory(*imported.buffer, *imported.memory, 0);
  } catch (const vk::SystemError&) {
    return {};  // Drivers refuse some pages, such as those of a mapped file.
  }
  return imported;
}

}  // namespace vkc::vulkan
