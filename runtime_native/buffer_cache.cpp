#include "runtime_native/buffer_cache.h"

#include <algorithm>
#include <bit>

#include "runtime_native/context.h"

namespace vkc::vulkan {
namespace {

constexpr std::chrono::seconds kLongestIdle{30};

}  // namespace

BufferCache::Block BufferCache::take(Place place, size_t bytes) {
  if (bytes > largest_) throw std::bad_alloc();
  // Sixteen sizes to each doubling, so that a growing tensor often fits its last buffer.
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 16, 256);
  Block block{place, std::min(round_up(std::max<size_t>(bytes, 1), step), largest_)};

  const std::lock_guard lock(mutex_);
  most_used_bytes_ = std::max(most_used_bytes_, used_bytes_ + block.bytes);
  if (auto& same_size = by_size_[{place, block.bytes}]; !same_size.empty()) {
    block = same_size.back()->block;
    idle_.erase(same_size.back());
    same_size.pop_back();
    idle_bytes_ -= block.bytes;
  } else {
    while (used_bytes_ + block.bytes + idle_bytes_ > most_used_bytes_ / 2 * 3) destroy_oldest();
    VkResult result = create(block);
    if (result != VK_SUCCESS) {
      while (!idle_.empty()) destroy_oldest();
      result = create(block);
    }
    check(result, "vmaCreateBuffer");
  }
  used_bytes_ += block.bytes;
  return block;
}

void BufferCache::give_back(const Block& block) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  by_size_[{block.place, block.bytes}].push_back(idle_.insert(idle_.end(), {block, now}));
  used_bytes_ -= block.bytes;
  idle_bytes_ += block.bytes;
  while (now - idle_.front().since > kLongestIdle) destroy_oldest();
}

VkResult BufferCache::create(Block& block) const {
  using Usage = vk::BufferUsageFlagBits;
  const VkBufferCreateInfo buffer = vk::BufferCreateInfo{
      .size = block.bytes,
      .usage = Usage::eStorageBuffer | Usage::eTransferSrc | Usage::eTransferDst};
  VmaAllocationCreateInfo memory{.usage = VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE};
  if (block.place == Place::Host) {
    memory = {
        .flags = VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT | VMA_ALLOCATION_CREATE_MAPPED_BIT,
        .usage = VMA_MEMORY_USAGE_AUTO_PREFER_HOST,
        .requiredFlags = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT};
  }
  VmaAllocationInfo made{};
  const VkResult result =
      vmaCreateBuffer(allocator_, &buffer, &memory, &block.handle, &block.allocation, &made);
  block.mapped = static_cast<std::byte*>(made.pMappedData);
  return result;
}

void BufferCache::destroy_oldest() {
  const Block& block = idle_.front().block;
  vmaDestroyBuffer(allocator_, block.handle, block.allocation);
  idle_bytes_ -= block.bytes;
  by_size_[{block.place, block.bytes}].pop_front();
  idle_.pop_front();
}

}  // namespace vkc::vulkan
