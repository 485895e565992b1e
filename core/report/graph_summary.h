#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <memory>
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

// What a graph adds to as it runs.
struct GraphCounters {
  std::atomic<int> backward_kernels = 0;
  std::atomic<int64_t> backward_runs = 0;
  // In all runs, forward and backward: the bytes of host tensors that kernels read and wrote.
  std::atomic<int64_t> bytes_to_device = 0, bytes_to_host = 0;
  // Why the host ran the whole graph in some run. A literal.
  std::atomic<const char*> host_reason = nullptr;
};

// What the report says of one graph.
struct GraphSummary {
  int ops = 0;
  int kernels = 0;
  // Why the host runs the whole graph although a device was asked for. Usually empty.
  std::string host_reason;
  std::vector<HostOp> host_ops;
  std::vector<SourceLine> lines;
  // The branches of `cond` and the parts of `while_loop`. The fields above include theirs.
  int subgraphs = 0;
  std::shared_ptr<GraphCounters> counters = std::make_shared<GraphCounters>();
};

}  // namespace vkc
