#pragma once

#include "core/graph/sym.h"

// Some kernels suit sizes only up to a limit, and passing it means a new trace. These choose limits
// that later runs are unlikely to pass: they expect any one symbol to double, or to reach 4,096.
namespace vkc {

// Whether `size` is expected to stay at or below `limit`. If so, it is guarded to.
bool stays_within(Sym size, int64_t limit);

// `unit`, doubled until `size` is expected to stay within it. That is guarded.
int64_t room_for(Sym size, int64_t unit);

}  // namespace vkc
