#include <algorithm>

#include "shaders/kernel_writer.h"

namespace vkc {
namespace {

// Below this, a wider kernel costs more to compile than it can save.
constexpr int64_t kSmallestVectorized = 4096;

}  // namespace

// Each invocation takes one vector of neighbours in the output. Those after the last whole vector
// take one of the remaining elements each.
ScheduledKernel schedule(const FusedKernel& kernel, const loops::Elementwise& loops,
                         const DeviceProfile& profile) {
  const Variables order = in_memory_order(loops.all, kernel.write.offset);
  const Sym count = kernel.count(order);
  const int width = count.hint() < kSmallestVectorized ? 1 : 4;
  const uint32_t group_size = std::min(profile.max_workgroup_size, profile.hardware ? 256U : 128U);
  const Sym vectors = floor_div(count, width), leftover = floor_mod(count, width);

  KernelWriter writer("elementwise", group_size, kernel, profile);
  ir::Builder& b = writer.builder();
  return writer.for_each_group(ceil_div(vectors + leftover, group_size), [&](ir::Value group) {
    const ir::Value invocation = group * group_size + b.local_id();
    b.when(invocation < writer.value(vectors), [&] {
      const Index first = writer.index(invocation, vectors) * width;
      writer.write(writer.run(writer.origin(), order, first, width));
    });
    if (same(leftover, 0)) return;
    const ir::Value extra = invocation - writer.value(vectors);
    b.when(extra < writer.value(leftover), [&] {
      const Index position = writer.index(extra + writer.value(vectors * width), count);
      writer.write(writer.run(writer.origin(), order, position, 1));
    });
  });
}

}  // namespace vkc
