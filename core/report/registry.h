#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/report/break_kind.h"

namespace vkc {

struct BreakInfo {
  BreakKind kind;
  // The enumerator's name, by which the stand-ins know it.
  std::string_view name;
  std::string_view title;
  std::string_view explanation;
  std::vector<std::string_view> hints;
};

std::span<const BreakInfo> break_registry();
const BreakInfo& info(BreakKind kind);
// As in "VK0001".
std::string id(BreakKind kind);
// Its section of the manual.
std::string to_markdown(const BreakInfo& entry);

}  // namespace vkc
