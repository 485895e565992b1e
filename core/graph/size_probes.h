#pragma once

#include <span>

#include "core/graph/sym.h"

namespace vkc {

// Learns how the sizes of an op's results depend on symbols, from trials with other values for
// them. What it finds is a guess, which every run has to check.
class SizeProbes {
 public:
  // `given` has every integer that the op gets: sizes, strides and arguments.
  SizeProbes(const Symbols& symbols, const Shape& given);

  bool is_constant() const { return variables_.empty(); }

  // Calls `attempt` with values near the traced ones, one symbol at a time. It returns false for
  // values that the op refuses. The result says whether enough were accepted to go by.
  template <typename Attempt>
  bool run(const Attempt& attempt) {
    for (const Sym variable : variables_) {
      int accepted = 0;
      for (const int64_t value : trial_values(variable)) {
        Bindings bindings = with(variable, value);
        if (!attempt(bindings)) continue;
        trials_.push_back(std::move(bindings));
        ++accepted;
      }
      if (accepted < kLeastTrials) return false;
    }
    return true;
  }

  // An expression that is `traced` now, and had the values `observed` in the accepted trials.
  std::optional<Sym> fit(int64_t traced, std::span<const int64_t> observed);
  bool explains(Sym value, int64_t traced, std::span<const int64_t> observed);

 private:
  static constexpr int kLeastTrials = 3;

  void collect(Sym value);
  std::vector<int64_t> trial_values(Sym variable) const;
  Bindings with(Sym variable, int64_t value) const;

  const Symbols& symbols_;
  Shape given_, variables_;
  int64_t largest_constant_ = 0;
  std::vector<Bindings> trials_;
};

}  // namespace vkc
