#pragma once

#include "shaders/register_tile.h"

// Matmul and convolution share these schedules: a convolution is a contraction whose second operand
// reads the input through a window (an implicit GEMM). They take loops whose batch includes the
// parts.
namespace vkc {

ScheduledKernel contract_on_gpu(const FusedKernel& kernel, const loops::Contraction& loops,
                                const Operand& rows, const Operand& columns,
                                const DeviceProfile& profile);
ScheduledKernel contract_in_software(const FusedKernel& kernel, const loops::Contraction& loops,
                                     const Operand& rows, const Operand& columns,
                                     const DeviceProfile& profile);

}  // namespace vkc
