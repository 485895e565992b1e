#include "core/report/sarif.h"

#include <nlohmann/json.hpp>
#include <ranges>

#include "core/report/off_device.h"
#include "core/report/registry.h"

namespace vkc {
namespace {

using Json = nlohmann::ordered_json;

Json text(std::string_view content) { return {{"text", content}}; }

// Brackets would start a link, and braces a placeholder.
Json message(std::string_view content) {
  std::string escaped;
  for (const char character : content) {
    if (character == '[' || character == ']' || character == '\\') escaped += '\\';
    if (character == '{' || character == '}') escaped += character;
    escaped += character;
  }
  return text(escaped);
}

Json rule(const BreakInfo& kind) {
  std::string hints;
  for (const std::string_view hint : kind.hints)
    hints.append(hints.empty() ? "" : " ").append(hint);
  return {{"id", id(kind.kind)},
          {"name", kind.name},
          {"shortDescription", text(kind.title)},
          {"fullDescription", text(kind.explanation)},
          {"help", {{"text", hints}, {"markdown", to_markdown(kind)}}},
          {"properties", {{"category", name(kind.category)}}}};
}

Json location(const StackEntry& frame, const UriOf& uri_of) {
  const std::string uri = uri_of(frame.where.file);
  if (uri.empty() || frame.where.line < 1) {
    return {{"message", message(frame.where.file + ":" + std::to_string(frame.where.line))}};
  }
  Json region = {{"startLine", frame.where.line}};
  if (frame.end_column > frame.column) {
    region.update({{"startColumn", frame.column + 1}, {"endColumn", frame.end_column + 1}});
  }
  Json found;
  found["physicalLocation"] = {{"artifactLocation", {{"uri", uri}}}, {"region", region}};
  if (!frame.attempt.empty()) found["message"] = message("while " + frame.attempt);
  return found;
}

Json result(std::string_view rule_id, std::string_view content, const StackEntry& place,
            const UriOf& uri_of) {
  return {{"ruleId", rule_id},
          {"level", "note"},
          {"message", message(content)},
          {"locations", Json::array({location(place, uri_of)})}};
}

Json break_result(const BreakEntry& entry, const UriOf& uri_of) {
  Json frames = Json::array();
  for (const StackEntry& frame : std::views::reverse(entry.stack)) {
    frames.push_back({{"location", location(frame, uri_of)}});
  }
  const std::string content = std::string(info(entry.kind).title) + ": " + entry.reason;
  Json found = result(id(entry.kind), content, entry.place(), uri_of);
  found["level"] = "warning";
  found["stacks"][0]["frames"] = frames;
  found["occurrenceCount"] = std::max<int64_t>(entry.count, 1);
  found["properties"] = {{"seconds", entry.seconds}, {"read_backs", entry.read_backs}};
  return found;
}

}  // namespace

std::string to_sarif(const Report& report, const UriOf& uri_of) {
  Json rules = Json::array();
  Json results = Json::array();
  for (const BreakInfo& kind : break_registry()) rules.push_back(rule(kind));
  for (const BreakEntry& entry : report.breaks) results.push_back(break_result(entry, uri_of));

  const auto add_rule = [&](std::string_view rule_id, std::string_view title) {
    rules.push_back({{"id", rule_id}, {"shortDescription", text(title)}});
    return [&, rule_id](const std::string& content, const SourceLine& where) {
      results.push_back(result(rule_id, content, {.where = where}, uri_of));
    };
  };
  const auto host = add_rule("host", "Tensor work that runs off the device");
  for (const HostOp& op : distinct_host_ops(report)) host(op.name + ": " + op.reason, op.where);
  for (const HostGraphs& graphs : host_graphs(report)) host(graphs.reason, graphs.where);
  const auto uncompiled = add_rule("uncompiled", "Code that runs with no capture");
  for (const UncompiledEntry& entry : report.uncompiled) uncompiled(entry.reason, entry.where);
  const auto recompile = add_rule("recompile", "Code traced again because a guard failed");
  for (const RecompileEntry& entry : report.recompiles) recompile(entry.guard, entry.where);

  Json run;
  run["tool"]["driver"] = {{"name", "vkcompile"}, {"version", VKCOMPILE_VERSION}, {"rules", rules}};
  run["columnKind"] = "unicodeCodePoints";
  run["results"] = results;
  const Json log = {{"$schema",
                     "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/"
                     "sarif-schema-2.1.0.json"},
                    {"version", "2.1.0"},
                    {"runs", Json::array({run})}};
  return log.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace vkc
