#pragma once

#include <compare>
#include <string>
#include <vector>

namespace vkc {

struct SourceLine {
  std::string file;
  int line = 0;
  auto operator<=>(const SourceLine&) const = default;
};

struct HostOp {
  std::string name;
  SourceLine where;
  std::string reason;
};

// What the report says of one graph.
struct GraphSummary {
  int ops = 0;
  int kernels = 0;
  // Why the host runs the whole graph although a device was asked for. Usually empty.
  std::string host_reason;
  std::vector<HostOp> host_ops;
  std::vector<SourceLine> lines;
};

}  // namespace vkc
