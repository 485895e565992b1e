// Prints the Vulkan device's best rate of f32 multiply-adds, in GFLOP/s, with no memory traffic.

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "core/kernel/builder.h"
#include "runtime_native/vulkan.h"

namespace vkc {
namespace {

constexpr uint32_t kGroupSize = 64;
constexpr int kTurns = 1024;
// With more, a compiler lays each chain out whole, and the processor sees too few at once.
constexpr int kStepsInTurn = 8;
// In seconds. Runs are short and many, so that on a busy machine some have it to themselves.
constexpr double kShortestTimedRun = 0.002;
constexpr double kTimingBudget = 0.3;

// Each invocation runs independent chains of x*a + b. The driver cannot shorten them, since a and b
// are parameters, and every chain goes into the result.
ir::Kernel make_kernel(int chain_count, const DeviceProfile& profile) {
  ir::Builder b("fma_peak", kGroupSize, profile);
  const ir::Value factor = b.parameter(ir::Type::F32), addend = b.parameter(ir::Type::F32);
  std::vector<ir::Variable> chains;
  chains.reserve(chain_count);
  for (int i = 0; i < chain_count; ++i) {
    chains.push_back(b.variable(ir::cast(b.local_id() + i, ir::Type::F32)));
  }
  b.loop(0, kTurns, 1, [&](ir::Value) {
    for (int step = 0; step < kStepsInTurn; ++step) {
      for (const ir::Variable& chain : chains) chain.set(ir::fma(chain, factor, addend));
    }
  });
  ir::Value total = b.f32(0);
  for (const ir::Variable& chain : chains) total = total + chain;
  b.store(b.buffer(DType::F32), b.global_id(), total);
  return b.finish();
}

double gigaflops(Device& device, int chain_count) {
  Launch launch{device.kernel(make_kernel(chain_count, device.profile())), {{0}}, {1.0, 1.0}};
  std::array<float, kGroupSize> totals{};
  Memory output = HostRange{totals.data(), sizeof totals, Access::Write};
  device.run({&output, 1}, {&launch, 1});
  const int expected = chain_count * kTurns * kStepsInTurn + chain_count * (chain_count - 1) / 2;
  if (totals[0] != static_cast<float>(expected)) {
    throw std::runtime_error("the peak kernel gave a wrong result");
  }

  const uint32_t most_groups = std::min(device.profile().max_groups[0], 65535U);
  const auto buffer = device.allocate(most_groups * sizeof totals);
  output = buffer.get();
  const auto seconds = [&] {
    const auto start = std::chrono::steady_clock::now();
    device.run({&output, 1}, {&launch, 1});
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  uint32_t& groups = launch.groups[0];
  double best = 0;
  for (double spent = 0; spent < kTimingBudget;) {
    const double taken = seconds();
    spent += taken;
    best = std::max(best, 2e-9 * chain_count * kTurns * kStepsInTurn * kGroupSize * groups / taken);
    if (taken < kShortestTimedRun && 2 * groups <= most_groups) groups *= 2;
  }
  return best;
}

}  // namespace
}  // namespace vkc

int main() {
  try {
    const auto device = vkc::open_vulkan_device();
    // Too few chains leave a pipeline idle, and too many spill out of the registers.
    double best = 0;
    for (const int chains : {8, 12, 16, 24}) best = std::max(best, vkc::gigaflops(*device, chains));
    std::cout << best << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
