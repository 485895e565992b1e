#include "shaders/schedule.h"

#include <algorithm>
#include <bit>

namespace vkc {

// For x below 2^31 and s = ceil(log2 d), x / d is (x * ceil(2^(31 + s) / d)) >> (31 + s).
Argument value_in(Bindings& bindings, const Parameter& parameter) {
  if (const Sym* integer = std::get_if<Sym>(&parameter)) return bindings[*integer];
  if (const Real* real = std::get_if<Real>(&parameter)) return bindings[*real];
  const auto& reciprocal = std::get<Reciprocal>(parameter);
  const int64_t divisor = std::clamp<int64_t>(bindings[reciprocal.divisor], 1, int64_t{1} << 31);
  const int64_t shift = std::bit_width(static_cast<uint64_t>(divisor - 1));
  if (reciprocal.part == Reciprocal::Shift) return shift;
  return ((int64_t{1} << (31 + shift)) + divisor - 1) / divisor;
}

int64_t expected_size(Sym size) {
  return size.is_constant() ? size.hint() : std::max<int64_t>(2 * size.hint(), 32);
}

ScheduledKernel schedule(const FusedKernel& kernel, const DeviceProfile& profile) {
  return std::visit([&](const auto& loops) { return schedule(kernel, loops, profile); },
                    kernel.loops);
}

}  // namespace vkc
