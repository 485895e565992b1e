#include "core/graph/polynomial.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>

namespace vkc {

std::optional<int64_t> combine(SymExpr::Kind kind, int64_t left, int64_t right) {
  using enum SymExpr::Kind;
  int64_t result = 0;
  if (kind == Min) return std::min(left, right);
  if (kind == Max) return std::max(left, right);
  if (kind == Sum || kind == Product) {
    const bool overflow = kind == Sum ? __builtin_add_overflow(left, right, &result)
                                      : __builtin_mul_overflow(left, right, &result);
    return overflow ? std::nullopt : std::optional(result);
  }
  if (right == 0) return std::nullopt;
  if (right == -1) return kind == Mod ? 0 : combine(Product, left, -1);
  const int64_t rest = left % right;
  const bool rounded_up = rest != 0 && (rest < 0) != (right < 0);
  if (kind == Mod) return rounded_up ? rest + right : rest;
  return left / right - (rounded_up ? 1 : 0);
}

namespace polynomial {
namespace {

using Kind = SymExpr::Kind;

bool newer(const SymExpr* a, const SymExpr* b) { return a->id > b->id; }

bool precedes(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, newer);
}

bool unbounded(int64_t end) { return end == INT64_MIN || end == INT64_MAX; }

int64_t saturated_product(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  const int64_t limit = (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  return unbounded(a) || unbounded(b) ? limit : combine(Kind::Product, a, b).value_or(limit);
}

}  // namespace

int64_t checked(Kind kind, int64_t left, int64_t right) {
  if (const auto result = combine(kind, left, right)) return *result;
  if (right == 0) throw std::domain_error("integer division by zero");
  throw std::overflow_error("integer does not fit in 64 bits");
}

Polynomial from(Sym value) {
  const SymExpr* expr = value.expr();
  if (expr == nullptr || expr->range.low == expr->range.high) {
    return value.hint() == 0 ? Polynomial{} : Polynomial{{value.hint(), {}}};
  }
  if (expr->replacement) return from(*expr->replacement);
  if (expr->kind != Kind::Terms) return {{1, {expr}}};

  const auto has_replaced_atom = [](const Term& term) {
    return std::ranges::any_of(term.atoms, [](const SymExpr* atom) {
      return atom->replacement || atom->range.low == atom->range.high;
    });
  };
  if (std::ranges::none_of(expr->terms, has_replaced_atom)) return expr->terms;
  Polynomial sum;
  for (const Term& term : expr->terms) {
    Polynomial product{{term.coefficient, {}}};
    for (const SymExpr* atom : term.atoms) product = multiply(product, from({atom, atom->hint}));
    sum = add(sum, product);
  }
  return sum;
}

Polynomial add(const Polynomial& a, const Polynomial& b) {
  Polynomial merged;
  std::ranges::merge(a, b, std::back_inserter(merged), precedes);
  Polynomial sum;
  for (Term& term : merged) {
    if (sum.empty() || sum.back().atoms != term.atoms) {
      sum.push_back(std::move(term));
      continue;
    }
    sum.back().coefficient = checked(Kind::Sum, sum.back().coefficient, term.coefficient);
    if (sum.back().coefficient == 0) sum.pop_back();
  }
  return sum;
}

Polynomial scale(Polynomial a, int64_t factor) {
  if (factor == 0) return {};
  for (Term& term : a) term.coefficient = checked(Kind::Product, term.coefficient, factor);
  return a;
}

Polynomial multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const Term& factor : a) {
    Polynomial row = scale(b, factor.coefficient);
    for (Term& term : row) {
      term.atoms.insert(term.atoms.end(), factor.atoms.begin(), factor.atoms.end());
      std::ranges::sort(term.atoms, newer);
    }
    product = add(product, row);
  }
  return product;
}

Division divide(Polynomial a, const Polynomial& b) {
  Division result;
  const Term& divisor = b.front();
  while (!a.empty()) {
    const Term& lead = a.front();
    if (checked(Kind::Mod, lead.coefficient, divisor.coefficient) != 0 ||
        !std::ranges::includes(lead.atoms, divisor.atoms, newer)) {
      result.remainder.push_back(lead);
      a.erase(a.begin());
      continue;
    }
    Term ratio{checked(Kind::FloorDiv, lead.coefficient, divisor.coefficient), {}};
    std::ranges::set_difference(lead.atoms, divisor.atoms, std::back_inserter(ratio.atoms), newer);
    a = add(a, scale(multiply({ratio}, b), -1));
    result.quotient.push_back(std::move(ratio));
  }
  return result;
}

int64_t take_constant(Polynomial& a) {
  if (a.empty() || !a.back().atoms.empty()) return 0;
  const int64_t constant = a.back().coefficient;
  a.pop_back();
  return constant;
}

int64_t hint(const Polynomial& a) {
  int64_t sum = 0;
  for (const Term& term : a) {
    int64_t product = term.coefficient;
    for (const SymExpr* atom : term.atoms) product = checked(Kind::Product, product, atom->hint);
    sum = checked(Kind::Sum, sum, product);
  }
  return sum;
}

Range add(Range a, Range b) {
  const auto end = [](int64_t x, int64_t y, int64_t limit) {
    return x == limit || y == limit ? limit : combine(Kind::Sum, x, y).value_or(limit);
  };
  return {end(a.low, b.low, INT64_MIN), end(a.high, b.high, INT64_MAX)};
}

Range multiply(Range a, Range b) {
  const auto [low, high] =
      std::minmax({saturated_product(a.low, b.low), saturated_product(a.low, b.high),
                   saturated_product(a.high, b.low), saturated_product(a.high, b.high)});
  return {low, high};
}

Range range(const Polynomial& a) {
  Range sum{0, 0};
  for (const Term& term : a) {
    Range product{term.coefficient, term.coefficient};
    for (const SymExpr* atom : term.atoms) product = multiply(product, atom->range);
    sum = add(sum, product);
  }
  return sum;
}

}  // namespace polynomial
}  // namespace vkc
