#include "core/trace/torch_compile_log.h"

namespace vkc {

std::vector<TorchCompileEntry> TorchCompileLog::view() const {
  nb::list all;
  for (const nb::object& sighting : sightings) all.append(sighting);
  std::vector<TorchCompileEntry> entries;
  for (nb::handle row : nb::handle(known<"torch_compile.view">())(all)) {
    const auto text = [&](const char* name) { return utf8(row.attr(name)); };
    const auto number = [&](const char* name) { return nb::cast<int>(row.attr(name)); };
    TorchCompileEntry entry{.where = {text("file"), number("line")},
                            .function = text("function"),
                            .source = text("source"),
                            .skips_function = nb::cast<bool>(row.attr("skips_function")),
                            .gb_id = text("gb_id"),
                            .reason = text("reason"),
                            .cause = {text("cause_file"), number("cause_line")}};
    for (nb::handle hint : row.attr("hints")) entry.hints.push_back(utf8(hint));
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace vkc
