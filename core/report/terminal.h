#pragma once

#include <string>
#include <string_view>

#include "core/report/report.h"

namespace vkc {

// UTF-8 text with tabs as spaces, and with escapes for whatever could steer a terminal.
std::string printable(std::string_view text);

// What goes under `printable(frame.source)` to mark the frame's expression. Empty if unknown.
std::string carets(const StackEntry& frame);

}  // namespace vkc
