#include "core/device/staging.h"

#include <algorithm>
#include <cstring>

#include "core/kernel/scalar.h"

namespace vkc {
namespace {

// Leaves alone the elements that kernels did not change: they may be another tensor's, which
// another range or another thread has written meanwhile.
template <size_t kBytes>
void copy_changed(std::byte* to, const std::byte* now, std::span<const std::byte> before) {
  for (size_t at = 0; at + kBytes <= before.size(); at += kBytes) {
    if (std::memcmp(now + at, &before[at], kBytes) != 0) std::memcpy(to + at, now + at, kBytes);
  }
}

}  // namespace

void write_back(const HostRange& range, const std::byte* now, std::span<const std::byte> before) {
  auto* const to = static_cast<std::byte*>(range.data);
  if (range.access == Access::Write) std::copy_n(now, range.bytes, to);
  if (range.access != Access::Update) return;
  switch (range.bytes % range.element_bytes == 0 ? range.element_bytes : 1) {
    case 8: return copy_changed<8>(to, now, before);
    case 4: return copy_changed<4>(to, now, before);
    case 2: return copy_changed<2>(to, now, before);
    default: return copy_changed<1>(to, now, before);
  }
}

void pack_arguments(const Launch& launch, const ir::ParameterLayout& layout, std::byte* to) {
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const ir::Type type = launch.kernel->parameters[i];
    ir::with_type(type, [&]<class T>(T) {
      const T value = ir::from_bits<T>(argument_bits(launch.arguments[i], type));
      std::memcpy(to + layout.offsets[i], &value, sizeof value);
    });
  }
}

}  // namespace vkc
