#pragma once

#include <string>

#include "core/report/report.h"

namespace vkc {

struct TextStyle {
  bool color = false;
  // Adds the recent bytecode, the library's frames, and where the segment began.
  bool verbose = false;
};

std::string to_text(const Report& report, TextStyle style = {});
std::string to_text(const BreakEntry& entry, TextStyle style = {});

std::string log_record(const BreakEntry& entry, bool verbose);
std::string log_record(const RecompileEntry& entry);

}  // namespace vkc
