#include "shaders/schedule.h"

#include <algorithm>

namespace vkc {

int64_t expected_size(Sym size) {
  return size.is_constant() ? size.hint() : std::max<int64_t>(2 * size.hint(), 32);
}

ScheduledKernel schedule(const FusedKernel& kernel, const DeviceProfile& profile) {
  return std::visit([&](const auto& loops) { return schedule(kernel, loops, profile); },
                    kernel.loops);
}

}  // namespace vkc
