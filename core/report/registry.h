#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/report/break_kind.h"

namespace vkc {

enum class Category : uint8_t { Fundamental, NotYetSupported, UserRequest, EngineBug };

struct BreakInfo {
  BreakKind kind;
  // The enumerator's name, by which the stand-ins know it.
  std::string_view name;
  std::string_view title;
  Category category;
  // TorchDynamo's id for the same cause. Empty where it has none.
  std::string_view gb_id;
  std::string_view explanation;
  std::vector<std::string_view> hints;
  // Programs that define `f(x)` for a vector `x`. The first has this break and the second has none.
  std::string_view example, fixed;
};

std::span<const BreakInfo> break_registry();
const BreakInfo& info(BreakKind kind);
// As in "VK0001".
std::string id(BreakKind kind);
// As in "not yet supported".
std::string_view name(Category category);
// Its section of the manual.
std::string to_markdown(const BreakInfo& entry);

}  // namespace vkc
