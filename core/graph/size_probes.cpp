#include "core/graph/size_probes.h"

#include <algorithm>

#include "core/graph/sym_expr.h"

namespace vkc {
namespace {

// Four neighbouring values tell these apart.
constexpr int64_t kMaxDivisor = 4;
// Some ops take time in proportion to a size, even with no data.
constexpr int64_t kMaxFarValue = 4096;

bool contains(const Shape& values, Sym value) {
  return std::ranges::any_of(values, [&](Sym each) { return same(each, value); });
}

int64_t divide_down(int64_t a, int64_t b) { return floor_div(a, b).hint(); }

}  // namespace

SizeProbes::SizeProbes(const Symbols& symbols, const Shape& given) : symbols_(symbols) {
  for (Sym value : given) {
    value = resolve(value);
    if (value.is_constant()) {
      if (value.hint() < kMaxFarValue)
        largest_constant_ = std::max(largest_constant_, value.hint());
    } else if (!contains(given_, value)) {
      given_.push_back(value);
      collect(value);
    }
  }
}

void SizeProbes::collect(Sym value) {
  Shape waiting{value};
  std::unordered_set<const SymExpr*> seen;
  while (!waiting.empty()) {
    const Sym next = waiting.back();
    waiting.pop_back();
    const SymExpr* expr = next.expr();
    if (expr == nullptr || !seen.insert(expr).second) continue;
    if (expr->kind == SymExpr::Kind::Symbol && !contains(variables_, next)) {
      variables_.push_back(next);
    }
    waiting.insert(waiting.end(), {expr->left, expr->right});
    for (const Term& term : expr->terms) {
      for (const SymExpr* atom : term.atoms) waiting.emplace_back(atom, atom->hint);
    }
  }
}

// The far ones show up a size such as min(rows, columns).
std::vector<int64_t> SizeProbes::trial_values(Sym variable) const {
  const SymExpr& expr = *variable.expr();
  const int64_t now = variable.hint();
  if (expr.is_late || now > INT32_MAX || now < INT32_MIN) return {};
  int64_t far = largest_constant_;
  for (const Sym other : variables_) far = std::max(far, std::min(other.hint(), kMaxFarValue));
  std::vector<int64_t> values{now + 1, now + 2, now + 3, now - 1, now - 2, 2, far + 1};
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  std::erase_if(values, [&](int64_t value) {
    return value == now || value < expr.range.low || value > expr.range.high;
  });
  return values;
}

Bindings SizeProbes::with(Sym variable, int64_t value) const {
  Bindings bindings(symbols_);
  for (const Sym each : variables_)
    bindings.match(each, same(each, variable) ? value : each.hint());
  return bindings;
}

bool SizeProbes::explains(Sym value, int64_t traced, std::span<const int64_t> observed) {
  return value.hint() == traced &&
         std::ranges::equal(trials_, observed,
                            [&](Bindings& trial, int64_t seen) { return trial[value] == seen; });
}

// Tries scale * ((given + shift) // divisor) + offset.
std::optional<Sym> SizeProbes::fit(int64_t traced, std::span<const int64_t> observed) {
  const auto moved = std::ranges::find_if(observed, [&](int64_t seen) { return seen != traced; });
  if (moved == observed.end()) return traced;
  for (int64_t divisor = 1; divisor <= kMaxDivisor; ++divisor) {
    for (const Sym source : given_) {
      for (int64_t shift = 0; shift < divisor; ++shift) {
        const auto step = [&](Bindings& trial) {
          return divide_down(trial[source] + shift, divisor) -
                 divide_down(source.hint() + shift, divisor);
        };
        const int64_t run = step(trials_[moved - observed.begin()]);
        if (run == 0) continue;
        const int64_t scale = (*moved - traced) / run;
        const auto holds = [&](Bindings& trial, int64_t seen) {
          return seen - traced == scale * step(trial);
        };
        if (!std::ranges::equal(trials_, observed, holds)) continue;
        const Sym base = floor_div(source + shift, divisor);
        return ((base - base.hint()) * scale) + traced;
      }
    }
  }
  return std::nullopt;
}

}  // namespace vkc
