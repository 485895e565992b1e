#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <numeric>
#include <random>

#include "core/device/cpu.h"
#include "runtime_native/vulkan.h"
#include "tests/cpp/device/fixture.h"

namespace vkc::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using ir::Type;
using ir::Value;

// out[i * stride] = in[i * stride] + addend, for i below a count.
const DeviceKernel* add_kernel(Device& device, const char* name = "add") {
  ir::Builder b(name, 64, device.profile());
  const ir::BufferRef in = b.buffer(DType::I32), out = b.buffer(DType::I32);
  const Value count = b.parameter(Type::U32), addend = b.parameter(Type::I32);
  const Value at = b.global_id() * b.parameter(Type::U32);
  b.when(b.global_id() < count, [&] { b.store(out, at, b.load(in, at) + addend); });
  return checked_kernel(device, b);
}

Launch add(const DeviceKernel* kernel, Binding in, Binding out, int64_t count, int64_t addend,
           int64_t stride = 1) {
  return {kernel, {in, out}, {count, addend, stride}, {uint32_t(count + 63) / 64, 1, 1}, true};
}

std::vector<int32_t> counting(size_t count, int32_t first) {
  std::vector<int32_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

}  // namespace

TEST_CASE("kernels are cached by content", "[device]") {
  const auto device = each_device();
  CHECK(add_kernel(*device, "one") == add_kernel(*device, "other"));
}

TEST_CASE("host ranges of any size and alignment are never stale", "[device]") {
  const auto device = each_device();
  const DeviceKernel* kernel = add_kernel(*device);
  for (const int count : {0, 1, 1000, 20000, 1200000}) {
    for (const int skip : {0, 1}) {
      std::vector<int32_t> in(count + skip), out(count + skip + 1, -1);
      const size_t bytes = count * sizeof(int32_t);
      const Memory memories[] = {HostRange{in.data() + skip, bytes},
                                 HostRange{out.data() + skip, bytes, Access::Write}};
      Launch launch = add(kernel, {0}, {1}, count, 5);
      launch.groups[0] += 1;
      for (const int first : {10, 20}) {
        std::iota(in.begin() + skip, in.end(), first);
        device->run(memories, {&launch, 1});
        CAPTURE(count, skip);
        CHECK(std::equal(out.begin() + skip, out.end() - 1, counting(count, first + 5).begin()));
        CHECK(std::ranges::count(out, -1) == skip + 1);
      }
    }
  }
}

TEST_CASE("device buffers keep their contents between launches and runs", "[device]") {
  const auto device = each_device();
  const DeviceKernel* kernel = add_kernel(*device);
  std::vector<int32_t> in = counting(1024, 0), out(1024);
  const auto buffer = device->allocate(8192);
  const Memory memories[] = {range(in), buffer.get(), range(out, Access::Write)};
  const Binding low{1, 0, 4096}, high{1, 4096};
  device->run(memories,
              std::vector{add(kernel, {0}, low, 1024, 1), add(kernel, low, high, 1024, 2)});
  device->run(memories, std::vector{add(kernel, high, {2}, 1024, 4)});
  CHECK(out == counting(1024, 7));
}

TEST_CASE("updates through interleaved ranges all arrive", "[device]") {
  const auto device = each_device();
  const DeviceKernel* kernel = add_kernel(*device);
  for (const int count : {50, 50000}) {
    std::vector<int32_t> data(size_t{2} * count), wanted;
    const size_t bytes = (data.size() - 1) * 4;
    const Memory memories[] = {HostRange{data.data(), bytes, Access::Update, 4},
                               HostRange{data.data() + 1, bytes, Access::Update, 4}};
    device->run(memories, std::vector{add(kernel, {0}, {0}, count, 1, 2),
                                      add(kernel, {1}, {1}, count, 2, 2)});
    for (int i = 0; i < count; ++i) wanted.insert(wanted.end(), {1, 2});
    CHECK((data == wanted));
  }
}

TEST_CASE("a kernel takes any number of parameters and a grid of three axes", "[device]") {
  const auto device = each_device();
  for (const int count : {3, 60}) {
    ir::Builder b("parameters", 1, device->profile());
    std::vector<Argument> arguments;
    Value sum = b.i64(0);
    int64_t total = 0;
    for (int i = 0; i < count; ++i) {
      const Type type = std::array{Type::I32, Type::I64, Type::F32}[i % 3];
      const int64_t number = type == Type::I64 ? int64_t{i} << 33 : -i;
      sum = sum + cast(b.parameter(type), Type::I64);
      arguments.push_back(i % 2 ? Argument(number) : Argument(double(number)));
      total += number;
    }
    const Value at =
        (b.group_id(2) * b.group_count(1) + b.group_id(1)) * b.group_count(0) + b.group_id(0);
    b.store(b.buffer(DType::I64), at, sum + cast(at, Type::I64));
    std::vector<int64_t> out(size_t{5} * 7 * 11), wanted(out.size());
    std::iota(wanted.begin(), wanted.end(), total);
    device->run(std::vector<Memory>{range(out, Access::Write)},
                std::vector<Launch>{{checked_kernel(*device, b), {{0}}, arguments, {5, 7, 11}}});
    CHECK(out == wanted);
  }
}

TEST_CASE("threads share a device", "[device]") {
  const auto device = each_device();
  const DeviceKernel* kernel = add_kernel(*device);
  const auto work = [&](int addend) {
    std::vector<int32_t> data = counting(10000, 0);
    for (int turn = 0; turn < 20; ++turn) {
      const auto buffer = device->allocate(data.size() * 4);
      device->run(
          std::vector<Memory>{range(data, Access::Update), buffer.get()},
          std::vector{add(kernel, {0}, {1}, 10000, addend), add(kernel, {1}, {0}, 10000, 0)});
    }
    return data == counting(10000, 20 * addend);
  };
  std::vector<std::future<bool>> threads(4);
  for (int i = 0; i < 4; ++i) threads[i] = std::async(std::launch::async, work, i + 1);
  for (auto& thread : threads) CHECK(thread.get());
}

TEST_CASE("a run that breaks a limit is refused and the device goes on", "[device]") {
  const auto device = each_device();
  const DeviceKernel* kernel = add_kernel(*device);
  std::vector<int32_t> in = counting(256, 0), out(256);
  const Memory memories[] = {range(in), range(out, Access::Write)};
  const auto run = [&](Binding from, Binding to) {
    device->run(memories, std::vector{add(kernel, from, to, 256, 1)});
  };
  CHECK_THROWS_WITH(run({0, 4}, {1}), ContainsSubstring("not aligned"));
  CHECK_THROWS_WITH(run({0, 0, 2048}, {1}), ContainsSubstring("past its memory"));
  CHECK_THROWS_WITH(run({1}, {0}), ContainsSubstring("only to be read"));
  CHECK_THROWS_AS(device->allocate(size_t{1} << 60), std::bad_alloc);
  run({0}, {1});
  CHECK(out == counting(256, 1));
}

TEST_CASE("the CPU device stops at an access out of bounds", "[device]") {
  const auto device = open_cpu_device();
  std::vector<int32_t> in(10), out(11);
  CHECK_THROWS_WITH(device->run(std::vector<Memory>{range(in), range(out, Access::Write)},
                                std::vector{add(add_kernel(*device), {0}, {1}, 11, 0)}),
                    ContainsSubstring("at 10 of buffer 0, which has 10"));
}

TEST_CASE("VKCOMPILE_DEVICE picks by position or by name", "[device]") {
  const std::vector<VulkanDeviceInfo> devices = list_vulkan_devices();
  REQUIRE_FALSE(devices.empty());
  const char* set = std::getenv("VKCOMPILE_DEVICE");
  const std::string original = set ? set : "";
  const auto open = [](const std::string& wanted) {
    setenv("VKCOMPILE_DEVICE", wanted.c_str(), 1);
    return open_vulkan_device()->name();
  };
  CHECK(open("0") == devices[0].name);
  CHECK(open(devices.back().name.substr(1)) == devices.back().name);
  CHECK_THROWS_WITH(open("9"), ContainsSubstring("0: " + devices[0].name));
  CHECK_THROWS_WITH(open("no such device"), ContainsSubstring("no such device"));
  setenv("VKCOMPILE_DEVICE", original.c_str(), 1);
}

// Hidden: the next test runs it in a process of its own.
TEST_CASE("two writes with no barrier", "[.hazard]") {
  const auto device = open_vulkan_device();
  std::vector<int32_t> data(64);
  Launch launch = add(add_kernel(*device), {0}, {0}, 64, 1);
  launch.barrier_before = false;
  device->run(std::vector<Memory>{range(data, Access::Update)}, std::vector{launch, launch});
}

TEST_CASE("the validation layer fails a run that lacks a barrier", "[device]") {
  FILE* child = popen("/proc/$PPID/exe [.hazard] 2>&1", "r");
  std::string output;
  for (int letter = 0; (letter = std::fgetc(child)) != EOF;) output += static_cast<char>(letter);
  CHECK(pclose(child) != 0);
  CHECK_THAT(output,
             ContainsSubstring("Vulkan validation failed") && ContainsSubstring("hazard detected"));
}

TEST_CASE("buffers that are freed and taken again keep to their own bytes", "[device]") {
  const auto device = each_device();
  const size_t before = device->allocated_bytes();
  std::mt19937 random(1);
  std::vector<std::pair<std::unique_ptr<DeviceBuffer>, std::vector<std::byte>>> live(12);
  for (int turn = 0; turn < 200; ++turn) {
    auto& [buffer, contents] = live[random() % live.size()];
    if (buffer) {
      std::vector<std::byte> found(contents.size());
      device->read(*buffer, 3, found);
      REQUIRE(found == contents);
    }
    contents.assign(random() % (size_t{1} << random() % 20), static_cast<std::byte>(turn));
    buffer = device->allocate(contents.size() + 3);
    device->write(*buffer, 3, contents);
  }
  CHECK_THROWS_AS(device->write(*live[0].first, 4, live[0].second), std::logic_error);
  live.clear();
  CHECK(device->allocated_bytes() == before);
}

TEST_CASE("a forked child gets an error instead of hanging", "[device]") {
  const auto device = open_vulkan_device();
  const pid_t child = fork();
  if (child == 0) {
    try {
      device->allocate(4);
    } catch (const std::runtime_error&) {
      _exit(0);
    }
    _exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

}  // namespace vkc::testing
