#include "core/autodiff/partition.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace vkc::autodiff {

std::vector<Part> partition(std::span<const ops::Derivation> derivations,
                            const std::unordered_map<NodeId, int>& escaping) {
  constexpr int kOwnPart = -1;
  struct Use {
    int part;
    int stage;
  };
  std::unordered_map<NodeId, Use> uses;
  for (const auto& [value, stage] : escaping) uses[value] = {kOwnPart, stage};

  std::vector<Part> parts;
  for (const ops::Derivation& derivation : std::views::reverse(derivations)) {
    const auto found = uses.find(derivation.result);
    if (found == uses.end()) continue;
    Use use = found->second;
    if (use.part == kOwnPart) {
      use.part = static_cast<int>(parts.size());
      parts.push_back({.stage = use.stage});
    }
    parts[use.part].derivations.push_back(&derivation);
    for (const NodeId source : derivation.sources) {
      Use& earlier = uses.try_emplace(source, use).first->second;
      earlier = {earlier.part == use.part ? use.part : kOwnPart,
                 std::min(earlier.stage, use.stage)};
    }
  }

  std::ranges::reverse(parts);
  for (Part& part : parts) {
    std::ranges::reverse(part.derivations);
    std::unordered_set<NodeId> seen;
    for (const ops::Derivation* derivation : part.derivations) {
      for (const NodeId source : derivation->sources) {
        if (seen.insert(source).second) part.inputs.push_back(source);
      }
      seen.insert(derivation->result);
    }
  }
  return parts;
}

}  // namespace vkc::autodiff
