#pragma once

#include <vk_mem_alloc.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>

namespace vkc::vulkan {

enum class Place : uint8_t { Device, Host };

// Keeps freed buffers for the next request of their size. A training step asks for what the last
// one freed, and fresh memory costs a call to the kernel and a fault for each page.
class BufferCache {
 public:
  struct Block {
    Place place;
    size_t bytes;
    VkBuffer handle = VK_NULL_HANDLE;
    VmaAllocation allocation = nullptr;
    std::byte* mapped = nullptr;  // for Place::Host; the memory is coherent
  };

  BufferCache(VmaAllocator allocator, size_t largest) : allocator_(allocator), largest_(largest) {}

  // At least `bytes`, in whole words. Throws std::bad_alloc.
  Block take(Place place, size_t bytes);
  void give_back(const Block& block);

 private:
  using Clock = std::chrono::steady_clock;
  struct Idle {
    Block block;
    Clock::time_point since;
  };

  VkResult create(Block& block) const;
  void destroy_oldest();

  VmaAllocator allocator_;
  size_t largest_;
  std::mutex mutex_;
  std::list<Idle> idle_;  // the oldest first, here and for each size
  std::map<std::pair<Place, size_t>, std::deque<std::list<Idle>::iterator>> by_size_;
  size_t idle_bytes_ = 0, used_bytes_ = 0, most_used_bytes_ = 0;
};

}  // namespace vkc::vulkan
