#include "core/device/profile.h"

#include <catch2/catch_test_macros.hpp>
#include <stdexcept>

namespace vkc {

TEST_CASE("overrides change a profile", "[device]") {
  DeviceProfile real;
  real.subgroup_size = 8;
  real.storage8 = true;
  real.int64 = true;

  const DeviceProfile forced = DeviceOverrides::parse("minimal,gpu").apply(real);
  CHECK(forced.hardware);
  CHECK(forced.subgroup_size == 0);
  CHECK_FALSE(forced.storage8);
  CHECK(forced.int64);
  CHECK(DeviceOverrides::parse("").apply(real).storage8);
  CHECK_THROWS_AS(DeviceOverrides::parse("gpu,fast"), std::invalid_argument);
}

}  // namespace vkc
