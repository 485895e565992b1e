#pragma once

#include <bit>
#include <functional>
#include <span>
#include <vector>

#include "core/device/profile.h"
#include "core/kernel/builder.h"

// A buffer too long for one binding takes several, its windows, which follow each other in memory.
namespace vkc {

inline uint64_t window_bytes(const DeviceProfile& profile) {
  return std::bit_floor(profile.max_binding_bytes);
}

// Such a buffer in a kernel. Its accesses are those of `ir::Builder`, and each picks its window.
class WindowedBuffer {
 public:
  WindowedBuffer(ir::Builder& builder, DType dtype, int windows, const DeviceProfile& profile);

  std::vector<ir::Value> load(ir::Value index, int width) const;
  void store(ir::Value index, std::span<const ir::Value> values) const;
  void atomic_max(ir::Value index, ir::Value value) const;

 private:
  using Use = std::function<void(ir::BufferRef window, ir::Value index)>;
  void choose(size_t first, size_t count, ir::Value index, const Use& use) const;

  ir::Builder* builder_;
  std::vector<ir::BufferRef> windows_;
  uint64_t elements_in_window_;
};

}  // namespace vkc
