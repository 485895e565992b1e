#include "core/report/off_device.h"

#include <algorithm>
#include <set>

namespace vkc {

std::vector<Copies> copies(const Report& report) {
  std::vector<Copies> found;
  for (const auto& [summary, runs] : report.graphs) {
    if (runs == 0 || summary.lines.empty()) continue;
    const Copies each{summary.lines[0], summary.counters->bytes_to_device / runs,
                      summary.counters->bytes_to_host / runs};
    if (each.bytes() > 0) found.push_back(each);
  }
  std::ranges::stable_sort(found, std::greater(), &Copies::bytes);
  return found;
}

std::vector<HostGraphs> host_graphs(const Report& report) {
  std::vector<HostGraphs> groups;
  for (const auto& [summary, runs] : report.graphs) {
    if (summary.host_reason.empty()) continue;
    const auto found = std::ranges::find(groups, summary.host_reason, &HostGraphs::reason);
    if (found != groups.end()) {
      ++found->count;
    } else {
      groups.push_back(
          {summary.host_reason, summary.lines.empty() ? SourceLine{} : summary.lines[0], 1});
    }
  }
  return groups;
}

std::vector<HostOp> distinct_host_ops(const Report& report) {
  std::vector<HostOp> ops;
  std::set<std::tuple<SourceLine, std::string, std::string>> seen;
  for (const GraphEntry& graph : report.graphs) {
    for (const HostOp& op : graph.summary.host_ops) {
      if (seen.emplace(op.where, op.name, op.reason).second) ops.push_back(op);
    }
  }
  return ops;
}

}  // namespace vkc
