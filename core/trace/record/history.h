#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

namespace vkc {

// The sizes and integers that earlier traces of one place have seen.
class History {
 public:
  // Notes the value read from `source`, and says whether it has ever been another.
  bool varies(uint64_t source, int64_t value) {
    std::optional<int64_t>& seen = seen_.try_emplace(source, value).first->second;
    if (seen != value) seen.reset();
    return !seen.has_value();
  }

  // Sizes to make symbolic at first sight, in the trace that is about to begin.
  struct Foresight {
    // Those that were marked as dynamic earlier in this call.
    std::vector<int64_t> marked;
    // Tensors whose first size came from data, as that of `nonzero` does.
    std::vector<const void*> counted;
  } foresight;
  // A graph with subgraphs has failed here, so `cond` and `while_loop` are traced as plain code.
  bool decides_in_python = false;

 private:
  std::unordered_map<uint64_t, std::optional<int64_t>> seen_;
};

}  // namespace vkc
