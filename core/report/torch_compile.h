#pragma once

#include <string>
#include <vector>

#include "core/report/graph_summary.h"

namespace vkc {

// A line on which TorchDynamo would end a graph.
struct TorchCompileEntry {
  SourceLine where;
  std::string function;
  std::string source;
  // It would not resume after the line: the rest of the function runs uncompiled.
  bool skips_function = false;
  // TorchDynamo's id for the cause, as in "GB0170".
  std::string gb_id;
  std::string reason;
  // The first is about the cause. A second says why the function cannot resume.
  std::vector<std::string> hints;
  // Differs from `where` if this line only calls the function that breaks.
  SourceLine cause;
};

}  // namespace vkc
