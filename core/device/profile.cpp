#include "core/device/profile.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <stdexcept>
#include <string>

namespace vkc {

DeviceOverrides DeviceOverrides::parse(std::string_view list) {
  DeviceOverrides overrides;
  for (auto part : std::views::split(list, ',')) {
    const std::string word(part.begin(), part.end());
    if (word == "gpu") {
      overrides.gpu = true;
    } else if (word == "minimal") {
      overrides.minimal = true;
    } else if (word == "staging") {
      overrides.staging = true;
    } else if (word == "small") {
      overrides.small = true;
    } else if (!word.empty()) {
      throw std::invalid_argument(
          "VKCOMPILE_FORCE has '" + word +
          "'; it takes gpu, minimal, staging and small, separated by commas");
    }
  }
  return overrides;
}

DeviceOverrides DeviceOverrides::from_environment() {
  const char* list = std::getenv("VKCOMPILE_FORCE");
  return parse(list ? list : "");
}

DeviceProfile DeviceOverrides::apply(DeviceProfile profile) const {
  if (minimal) {
    DeviceProfile lowest;
    lowest.int64 = profile.int64;
    lowest.hardware = profile.hardware;
    lowest.max_buffers = std::min(lowest.max_buffers, profile.max_buffers);
    profile = lowest;
  }
  if (small) profile.max_binding_bytes = 4096;
  profile.hardware |= gpu;
  profile.paired_access &= !gpu;
  return profile;
}

}  // namespace vkc
