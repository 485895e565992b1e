#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "core/device/device.h"
#include "core/kernel/ir.h"
#include "shaders/fused_kernel.h"

namespace vkc {

// Older versions of lavapipe silently leave all of an invocation's loops after 65,535 turns. The
// schedules stay below that up to these lengths, and the passes split the rest.
constexpr int64_t kMaxRowLength = 32768;
constexpr size_t kMaxReductionsInRow = 4;
constexpr int64_t kMaxContractionDepth = 32768;

constexpr int64_t kSortedByFirstPass = 16;

// Half of what turns a division by `divisor` into a multiplication and a shift.
struct Reciprocal {
  Sym divisor;
  enum Part : uint8_t { Multiplier, Shift } part;
};

using Parameter = std::variant<Sym, Real, Reciprocal>;
Argument value_in(Bindings& bindings, const Parameter& parameter);

// Its buffers are the windows of the fused kernel's. The groups may be spread over the first two
// axes of the grid, with some to spare.
struct ScheduledKernel {
  ir::Kernel code;
  std::vector<Parameter> parameters;
  Sym groups;
};

// The size to tune for. A symbolic one is likely to grow past the one being traced.
int64_t expected_size(Sym size);

// Chooses by the sizes of the run being traced, but the result is right for any sizes.
ScheduledKernel schedule(const FusedKernel& kernel, const DeviceProfile& profile);

ScheduledKernel schedule(const FusedKernel& kernel, const loops::Elementwise& loops,
                         const DeviceProfile& profile);
ScheduledKernel schedule(const FusedKernel& kernel, const loops::Rows& loops,
                         const DeviceProfile& profile);
ScheduledKernel schedule(const FusedKernel& kernel, const loops::Contraction& loops,
                         const DeviceProfile& profile);
ScheduledKernel schedule(const FusedKernel& kernel, const loops::Scan& loops,
                         const DeviceProfile& profile);
ScheduledKernel schedule(const FusedKernel& kernel, const loops::InOrder& loops,
                         const DeviceProfile& profile);
ScheduledKernel schedule(const FusedKernel& kernel, const loops::Sort& loops,
                         const DeviceProfile& profile);

}  // namespace vkc
