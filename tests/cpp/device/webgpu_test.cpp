// What only WebGPU can get wrong. The other suites run on it too.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <numeric>
#include <random>

#include "core/device/cpu.h"
#include "core/graph/graph.h"
#include "core/kernel/wgsl.h"
#include "tests/cpp/device/fixture.h"
#include "tests/cpp/device/gpu.h"

namespace vkc::testing {

using ir::Value;

TEST_CASE("int64 arithmetic is exact at every magnitude", "[kernel]") {
  const auto device = each_device();
  std::mt19937_64 random(1);
  std::vector<int64_t> a, b;
  for (int i = 0; i < 20000; ++i) {
    b.push_back(static_cast<int64_t>(random()) >> random() % 64);
    // Half are next to a multiple of the divisor, where an estimate is most likely to be off.
    const auto any = static_cast<int64_t>(random()) >> random() % 64;
    a.push_back(i % 2 == 0 || b.back() == 0 ? any : any / b.back() * b.back() + i % 3 - 1);
  }
  for (const int64_t divisor : {INT64_MIN, INT64_MAX, int64_t{1}, int64_t{-1}, int64_t{3}}) {
    a.insert(a.end(), {INT64_MIN, INT64_MAX});
    b.insert(b.end(), 2, divisor);
  }
  using Function = std::function<Value(const std::vector<Value>&)>;
  const auto results = [&](Device& on, const Function& function) {
    std::vector<int64_t> out(a.size());
    map(on, {DType::I64, DType::I64, DType::I64}, {range(a), range(b), range(out, Access::Write)},
        a.size(), function);
    return out;
  };
  const Function functions[] = {
      [](const auto& x) { return binary(BinaryOp::Div, x[0], x[1]); },
      [](const auto& x) { return x[0] * x[1] - x[0] + x[1]; },
      [](const auto& x) { return (x[0] << (x[1] & 63)) ^ (x[0] >> (x[1] & 63)); },
      [](const auto& x) { return cast(cast(x[0], DType::F32), DType::I64); },
  };
  for (const Function& function : functions) {
    CAPTURE(&function - functions);
    CHECK((results(*device, function) == results(*open_cpu_device({}), function)));
  }
}

TEST_CASE("one launch writes interleaved bytes through overlapping bindings", "[device]") {
  const auto device = each_device();
  ir::Builder b("interleave", 64, device->profile());
  for (int side = 0; side < 2; ++side) {
    const ir::BufferRef bytes = b.buffer(DType::U8);
    const Value at = b.global_id() * 4 + side;
    b.store(bytes, at, b.load(bytes, at) + (side + 1));
  }
  const auto buffer = device->allocate(768);
  std::vector<std::byte> data(768, std::byte{7}), wanted = data;
  for (int i = 0; i < 512; i += 4) {
    wanted[i] = std::byte{8};
    wanted[256 + i + 1] = std::byte{9};
  }
  device->write(*buffer, 0, data);
  device->run(std::vector<Memory>{buffer.get()},
              std::vector<Launch>{{checked_kernel(*device, b), {{0}, {0, 256}}, {}, {2, 1, 1}}});
  device->read(*buffer, 0, data);
  CHECK(data == wanted);
}

TEST_CASE("a transfer of part of a word keeps the rest of it", "[device]") {
  const auto device = each_device();
  const auto buffer = device->allocate(11);
  std::vector<std::byte> wanted(11), found(11);
  device->write(*buffer, 0, wanted);
  for (uint8_t turn = 0; turn < 36; ++turn) {
    const size_t offset = turn / 4;
    const auto part =
        std::span(wanted).subspan(offset, std::min<size_t>(turn % 4 * 2, 11 - offset));
    std::ranges::fill(part, std::byte{turn});
    device->write(*buffer, offset, part);
    device->read(*buffer, 0, found);
    REQUIRE(found == wanted);
  }
}

TEST_CASE("only kernels with the features of every WebGPU have a WGSL form", "[kernel]") {
  const auto copy = [](DType dtype, const KernelFeatures& features) {
    ir::Builder b("copy", 64, features);
    const Value value = b.load(b.buffer(dtype), b.global_id());
    b.store(b.buffer(dtype), b.global_id(), value);
    return b.finish();
  };
  CHECK_THAT(to_wgsl(copy(DType::Bool, {})), Catch::Matchers::ContainsSubstring("atomicOr("));
  CHECK_FALSE(has_wgsl_form(copy(DType::Bool, {.storage8 = true})));
  CHECK_THROWS_AS(to_wgsl(copy(DType::F64, {.int64 = true, .float64 = true})), std::logic_error);
}

// Hidden, since it needs the server.
TEST_CASE("a lost WebGPU device throws from then on", "[.webgpu]") {
  const WebGpuPort port = start_webgpu_server();
  const auto device = open_webgpu_device(port, {});
  const auto buffer = device->allocate(4);
  std::byte word[4];
  port({}, false);
  for (int turn = 0; turn < 2; ++turn) {
    CHECK_THROWS_WITH(device->read(*buffer, 0, word), Catch::Matchers::ContainsSubstring("lost"));
  }
}

}  // namespace vkc::testing
