#pragma once

#include <unordered_set>
#include <vector>

#include "core/report/torch_compile.h"
#include "core/trace/python.h"

namespace vkc {

// What recordings have met that may matter to TorchDynamo, once for each call stack, in order. The
// rules that say whether it does are in `vkcompile._torch_compile`, and run only for a report.
struct TorchCompileLog {
  std::unordered_set<uint64_t> seen;
  std::vector<nb::object> sightings;

  std::vector<TorchCompileEntry> view() const;
};

}  // namespace vkc
