#include "shaders/schedule.h"

namespace vkc {

ScheduledKernel schedule(const FusedKernel& kernel, const DeviceProfile& profile) {
  return std::visit([&](const auto& loops) { return schedule(kernel, loops, profile); },
                    kernel.loops);
}

}  // namespace vkc
