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

// What one run of a graph moves between the host and the device, on average.
struct Copies {
  SourceLine where;
  int64_t bytes_to_device = 0, bytes_to_host = 0;

  int64_t bytes() const { return bytes_to_device + bytes_to_host; }
};

// One for each graph that copies anything, the largest first.
std::vector<Copies> copies(const Report& report);
std::vector<HostGraphs> host_graphs(const Report& report);
// One for each op and line, however many graphs have it.
std::vector<HostOp> distinct_host_ops(const Report& report);

}  // namespace vkc
