#include <algorithm>
#include <bit>
#include <format>

#include "core/graph/sym_expr.h"

namespace vkc {
namespace {

using Kind = SymExpr::Kind;

template <typename Visit>
void for_each_operand(const SymExpr& expr, Visit visit) {
  for (const Sym operand : {expr.left, expr.right}) {
    if (!operand.is_constant()) visit(*operand.expr());
  }
  for (const Term& term : expr.terms) {
    for (const SymExpr* atom : term.atoms) visit(*atom);
  }
}

bool admits(const SymExpr& expr, int64_t value) {
  return value >= expr.guarded.low && value <= expr.guarded.high &&
         std::ranges::find(expr.excluded, value) == expr.excluded.end();
}

bool same_bits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

}  // namespace

Bindings::Bindings(const Symbols& symbols)
    : state_(&symbols.state()),
      values_(symbols.state().expressions.size()),
      known_(values_.size()),
      reals_(symbols.state().real_count) {}

bool Bindings::match(Sym expected, int64_t value) {
  const SymExpr* expr = expected.expr();
  if (expr == nullptr) return expected.hint() == value;
  if (expr->id >= values_.size()) grow();
  if (expr->kind == Kind::Symbol && !known_[expr->id]) {
    values_[expr->id] = value;
    known_[expr->id] = true;
    return true;
  }
  if (evaluate(*expr)) return values_[expr->id] == value;
  deferred_.emplace_back(expected, value);
  return true;
}

void Bindings::bind(Real input, double value) {
  if (input.is_constant()) return;
  if (static_cast<size_t>(input.input) >= reals_.size()) grow();
  reals_[input.input] = value;
}

void Bindings::bind(Sym late_symbol, int64_t value) {
  const size_t id = late_symbol.expr()->id;
  if (id >= values_.size()) grow();
  values_[id] = value;
  known_[id] = true;
}

int64_t Bindings::operator[](Sym value) {
  const SymExpr* expr = value.expr();
  if (expr == nullptr) return value.hint();
  if (expr->id >= values_.size()) grow();
  if (!evaluate(*expr)) failed_ = true;
  return values_[expr->id];
}

double Bindings::operator[](Real value) const {
  return value.is_constant() ? value.hint : reals_.at(value.input);
}

void Bindings::grow() {
  values_.resize(state_->expressions.size());
  known_.resize(values_.size());
  reals_.resize(state_->real_count);
}

// An explicit stack, because a loop in the traced program can nest expressions without limit.
bool Bindings::evaluate(const SymExpr& expr) {
  if (known_[expr.id]) return true;
  std::vector<const SymExpr*> waiting;
  for (const SymExpr* next = &expr;;) {
    if (next->kind == Kind::Symbol) return false;
    const SymExpr* missing = nullptr;
    for_each_operand(*next, [&](const SymExpr& operand) {
      if (!known_[operand.id]) missing = &operand;
    });
    if (missing != nullptr) {
      waiting.push_back(std::exchange(next, missing));
      continue;
    }
    values_[next->id] = apply(*next);
    known_[next->id] = true;
    if (waiting.empty()) return true;
    next = waiting.back();
    waiting.pop_back();
  }
}

int64_t Bindings::apply(const SymExpr& expr) {
  bool valid = true;
  const auto step = [&](Kind kind, int64_t left, int64_t right) {
    const std::optional<int64_t> result = combine(kind, left, right);
    valid = valid && result.has_value();
    return result.value_or(0);
  };
  const auto known = [&](Sym value) {
    return value.is_constant() ? value.hint() : values_[value.expr()->id];
  };
  int64_t result = 0;
  if (expr.kind != Kind::Terms) result = step(expr.kind, known(expr.left), known(expr.right));
  for (const Term& term : expr.terms) {
    int64_t product = term.coefficient;
    for (const SymExpr* atom : term.atoms) {
      product = step(Kind::Product, product, values_[atom->id]);
    }
    result = step(Kind::Sum, result, product);
  }
  failed_ = failed_ || !valid;
  return valid ? result : 0;
}

bool Bindings::guards_hold() {
  const Symbols::State& state = *state_;
  grow();
  for (const SymExpr& expr : state.expressions) {
    if (expr.is_late) continue;
    if (!evaluate(expr) || (expr.has_guard && !admits(expr, values_[expr.id]))) return false;
  }
  for (const auto& [expected, value] : deferred_) {
    if ((*this)[expected] != value) return false;
  }
  return !failed_ && std::ranges::all_of(state.guarded_reals, [&](Real input) {
    return same_bits(reals_[input.input], input.hint);
  });
}

std::string Bindings::failed_guard() {
  if (guards_hold()) return {};
  const Symbols::State& state = *state_;
  for (const SymExpr& expr : state.expressions) {
    if (!known_[expr.id] && expr.kind == Kind::Symbol && !expr.is_late) {
      return std::format("{} has no value", to_string(Sym(&expr, expr.hint)));
    }
  }
  for (const SymExpr* expr : state.guarded) {
    const int64_t value = (*this)[Sym(expr, expr->hint)];
    if (!admits(*expr, value)) return std::format("{} (got {})", describe_guard(*expr), value);
  }
  for (const auto& [expected, value] : deferred_) {
    const int64_t actual = (*this)[expected];
    if (actual != value)
      return std::format("{} == {} (got {})", to_string(expected), value, actual);
  }
  for (const Real input : state.guarded_reals) {
    const double value = reals_[input.input];
    if (!same_bits(value, input.hint)) {
      return std::format("{} (got {})", describe_guard(input), value);
    }
  }
  return "integer arithmetic overflows 64 bits or divides by zero";
}

}  // namespace vkc
