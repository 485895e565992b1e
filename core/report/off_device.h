#pragma once

#include <string>
#include <vector>

#include "core/report/report.h"

namespace vkc {

// The graphs that the host ran whole for one reason.
struct HostGraphs {
  std::string reason;
  // The first line of the first of them.
  SourceLine where;
  int count = 0;
};

std::vector<HostGraphs> host_graphs(const Report& report);
// One for each op and line, however many graphs have it.
std::vector<HostOp> distinct_host_ops(const Report& report);

}  // namespace vkc
