#include "core/report/text.h"

#include <format>

#include "core/report/registry.h"

namespace vkc {
namespace {

std::string at(const SourceLine& where) { return std::format("{}:{}", where.file, where.line); }

}  // namespace

std::string to_text(const BreakEntry& entry, TextStyle /*style*/) {
  const BreakInfo& kind = info(entry.kind);
  std::string text =
      std::format("break[{}]: {}: {}\n  --> {}\n   | {}\n  = why: {}\n", id(entry.kind), kind.title,
                  entry.reason, at(entry.place().where), entry.place().source, kind.explanation);
  for (std::string_view hint : kind.hints) text += std::format("  = hint: {}\n", hint);
  return text + std::format("  = count: {}\n", entry.count);
}

std::string to_text(const Report& report, TextStyle style) {
  std::string text;
  for (const BreakEntry& entry : report.breaks) text += to_text(entry, style) + "\n";
  for (const GraphEntry& graph : report.graphs) {
    for (const HostOp& op : graph.summary.host_ops) {
      text += std::format("host op {} at {}: {}\n", op.name, at(op.where), op.reason);
    }
  }
  for (const UncompiledEntry& entry : report.uncompiled) {
    text += std::format("uncompiled at {}: {}\n", at(entry.where), entry.reason);
  }
  for (const RecompileEntry& entry : report.recompiles) text += log_record(entry) + "\n";
  return text + std::format("{} graphs and {} breaks on {}\n", report.graphs.size(),
                            report.breaks.size(), report.device);
}

std::string log_record(const BreakEntry& entry, bool verbose) {
  return to_text(entry, {.verbose = verbose});
}

std::string log_record(const RecompileEntry& entry) {
  return std::format("Recompiling at {}: {}", at(entry.where), entry.guard);
}

}  // namespace vkc
