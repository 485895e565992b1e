#include "core/report/json.h"

#include <nlohmann/json.hpp>

#include "core/report/registry.h"

namespace vkc {

using Json = nlohmann::ordered_json;

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by argument-dependent lookup
void to_json(Json& json, const SourceLine& where) {
  json = {{"file", where.file}, {"line", where.line}};
}

void to_json(Json& json, const HostOp& op) {
  json = op.where;
  json.update({{"name", op.name}, {"reason", op.reason}});
}

void to_json(Json& json, const GraphEntry& graph) {
  const GraphCounters& counters = *graph.summary.counters;
  json = {{"ops", graph.summary.ops},
          {"kernels", graph.summary.kernels},
          {"runs", graph.runs},
          {"subgraphs", graph.summary.subgraphs},
          {"backward_kernels", counters.backward_kernels.load()},
          {"backward_runs", counters.backward_runs.load()},
          {"bytes_to_device", counters.bytes_to_device.load()},
          {"bytes_to_host", counters.bytes_to_host.load()},
          {"host_reason", graph.summary.host_reason},
          {"host_ops", graph.summary.host_ops},
          {"lines", graph.summary.lines}};
}

void to_json(Json& json, const StackEntry& entry) {
  json = entry.where;
  json.update({{"function", entry.function},
               {"source", entry.source},
               {"column", entry.column},
               {"end_column", entry.end_column},
               {"attempt", entry.attempt},
               {"is_library", entry.is_library},
               {"segment_began", entry.segment_began}});
}

void to_json(Json& json, const BytecodeEntry& entry) {
  json = {{"name", entry.name},
          {"argument", entry.argument},
          {"line", entry.line},
          {"stack", entry.stack}};
}

void to_json(Json& json, const BreakEntry& entry) {
  const BreakInfo& kind = info(entry.kind);
  json = {{"id", id(entry.kind)},
          {"file", entry.place().where.file},
          {"line", entry.place().where.line},
          {"title", kind.title},
          {"category", name(kind.category)},
          {"gb_id", kind.gb_id.empty() ? Json() : Json(kind.gb_id)},
          {"reason", entry.reason},
          {"explanation", kind.explanation},
          {"hints", kind.hints},
          {"stack", entry.stack},
          {"stack_index", entry.reported},
          {"bytecode", entry.bytecode},
          {"count", entry.count},
          {"seconds", entry.seconds},
          {"read_backs", entry.read_backs}};
}

void to_json(Json& json, const UncompiledEntry& entry) {
  json = entry.where;
  json.update({{"reason", entry.reason}, {"count", entry.count}});
}

void to_json(Json& json, const RecompileEntry& entry) {
  json = entry.where;
  json.update({{"guard", entry.guard}, {"past_limit", entry.past_limit}, {"count", entry.count}});
}

void to_json(Json& json, const TorchCompileEntry& entry) {
  json = entry.where;
  json.update({{"function", entry.function},
               {"source", entry.source},
               {"effect", entry.skips_function ? "skips_function" : "break"},
               {"gb_id", entry.gb_id},
               {"reason", entry.reason},
               {"hints", entry.hints},
               {"cause", entry.cause}});
}
// NOLINTEND(misc-use-internal-linkage)

// Users store these, so a field is never removed or given another meaning. report.schema.json in
// the Python package describes each.
std::string to_json(const Report& report) {
  const Json json = {{"version", 1},
                     {"vkcompile", VKCOMPILE_VERSION},
                     {"device", report.device},
                     {"graphs", report.graphs},
                     {"breaks", report.breaks},
                     {"uncompiled", report.uncompiled},
                     {"recompiles", report.recompiles},
                     {"torch_compile", report.torch_compile}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace vkc
