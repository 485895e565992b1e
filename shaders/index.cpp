#include "shaders/index.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>

namespace vkc {
namespace {

using Atom = Index::Atom;
using Kind = Atom::Kind;

bool is_leaf(const Atom& atom) { return atom.kind < Kind::Quotient; }

bool same_atom(const Atom& a, const Atom& b) {
  if (&a == &b) return true;
  if (a.kind != b.kind || a.id != b.id || a.complexity != b.complexity) return false;
  return same(a.size, b.size) && same(a.operand, b.operand);
}

Index from_atom(Atom atom) {
  if (same(atom.highest, 0)) return 0;
  atom.complexity = 1 + complexity(atom.operand);
  Index index;
  index.terms.push_back({std::make_shared<const Atom>(std::move(atom)), 1});
  return index;
}

// Keeps the products of nested views from overflowing.
Sym wrap(Sym number, bool& wrapped) {
  constexpr int64_t half = int64_t{1} << 31;
  if (number.hint() >= -half && number.hint() < half) return number;
  wrapped = true;
  return floor_mod(floor_mod(number, 2 * half) + half, 2 * half) - half;
}

enum class End : uint8_t { Lowest, Highest };

std::optional<Sym> bound(const Index& index, End end) {
  constexpr int64_t useless = int64_t{1} << 40;
  if (index.wrapped) return std::nullopt;
  Sym sum = index.constant;
  for (const auto& [atom, coefficient] : index.terms) {
    if (std::abs(coefficient.hint() * atom->highest.hint()) > useless) return std::nullopt;
    const bool rises = always_less_equal(0, coefficient);
    if (!rises && !always_less_equal(coefficient, 0)) return std::nullopt;
    if (rises == (end == End::Highest)) sum = sum + coefficient * atom->highest;
  }
  return sum;
}

bool at_least(const Index& index, Sym limit) {
  const std::optional<Sym> lowest = bound(index, End::Lowest);
  return lowest && always_less_equal(limit, *lowest);
}

bool at_most(const Index& index, Sym limit) {
  const std::optional<Sym> highest = bound(index, End::Highest);
  return highest && always_less_equal(*highest, limit);
}

const Atom* sole_atom(const Index& index) {
  const bool sole = index.terms.size() == 1 && same(index.terms[0].coefficient, 1);
  return sole && same(index.constant, 0) ? index.terms[0].atom.get() : nullptr;
}

// dividend = whole*divisor + rest, with a `rest` that 32 unsigned bits hold.
struct Multiples {
  Index whole, rest;
};

Multiples take_multiples(const Index& dividend, Sym divisor) {
  if (dividend.wrapped) return {0, dividend};
  Multiples parts;
  for (const auto& [atom, coefficient] : dividend.terms) {
    if (const std::optional<Sym> ratio = divide_exactly(coefficient, divisor)) {
      parts.whole.terms.push_back({atom, *ratio});
    } else {
      parts.rest.terms.push_back({atom, coefficient});
    }
  }
  if (dividend.constant.is_constant() && divisor.is_constant()) {
    parts.whole.constant = floor_div(dividend.constant, divisor);
  } else {
    parts.whole.constant = divide_exactly(dividend.constant, divisor).value_or(0);
  }
  parts.rest.constant = dividend.constant - parts.whole.constant * divisor;
  const bool not_negative = at_least(parts.rest, 0) || at_most(parts.whole, 0);
  const bool fits =
      at_least(parts.whole, 0) || sole_atom(parts.rest) || at_most(parts.rest, INT32_MAX);
  return not_negative && fits ? parts : Multiples{0, dividend};
}

Index quotient_atom(const Index& dividend, Sym divisor) {
  if (at_most(dividend, divisor - 1)) return 0;
  const Atom* inner = sole_atom(dividend);
  if (inner != nullptr && inner->kind == Kind::Quotient) {
    return divide(inner->operand, inner->size * divisor);
  }
  Sym highest = bound(dividend, End::Highest).value_or(INT32_MAX);
  if (highest.hint() > INT32_MAX) highest = INT32_MAX;
  highest = floor_div(highest, divisor);
  return from_atom(
      {.kind = Kind::Quotient, .operand = dividend, .size = divisor, .highest = highest});
}

// A proper factor of `divisor` that also divides `coefficient`.
std::optional<Sym> shared_factor(Sym coefficient, Sym divisor) {
  if (coefficient.hint() < 0) coefficient = -coefficient;
  const Sym factor = coefficient.is_constant() && divisor.is_constant()
                         ? std::gcd(coefficient.hint(), divisor.hint())
                         : coefficient;
  const bool proper = !same(factor, 1) && !same(factor, divisor) && always_less_equal(1, factor);
  return proper && divide_exactly(divisor, factor) ? std::optional(factor) : std::nullopt;
}

}  // namespace

Index leaf(Kind kind, int id, Sym extent) {
  return from_atom({.kind = kind, .id = id, .size = extent, .highest = extent - 1});
}

Index operator+(Index a, const Index& b) {
  a.wrapped |= b.wrapped;
  a.constant = wrap(a.constant + b.constant, a.wrapped);
  for (const Index::Term& term : b.terms) {
    const auto match = std::ranges::find_if(
        a.terms, [&](const Index::Term& other) { return same_atom(*other.atom, *term.atom); });
    if (match == a.terms.end()) {
      a.terms.push_back(term);
      continue;
    }
    match->coefficient = wrap(match->coefficient + term.coefficient, a.wrapped);
    if (same(match->coefficient, 0)) a.terms.erase(match);
  }
  return a;
}

Index operator-(const Index& a, const Index& b) { return a + b * -1; }

Index operator*(Index a, Sym factor) {
  if (same(factor, 0)) return 0;
  factor = wrap(factor, a.wrapped);
  a.constant = wrap(a.constant * factor, a.wrapped);
  for (Index::Term& term : a.terms) term.coefficient = wrap(term.coefficient * factor, a.wrapped);
  return a;
}

Index divide(const Index& dividend, Sym divisor) {
  if (same(divisor, 1)) return dividend;
  if (dividend.terms.empty()) return floor_div(dividend.constant, divisor);
  // x / (f*g) is (x / f) / g, which is simpler if the first step needs no division of its own.
  for (const Index::Term& term : dividend.terms) {
    const std::optional<Sym> factor = shared_factor(term.coefficient, divisor);
    if (!factor) continue;
    const auto [whole, rest] = take_multiples(dividend, *factor);
    if (rest.terms.size() == dividend.terms.size()) continue;
    const Index reduced = whole + quotient_atom(rest, *factor);
    if (complexity(reduced) <= complexity(dividend)) {
      return divide(reduced, floor_div(divisor, *factor));
    }
  }
  const auto [whole, rest] = take_multiples(dividend, divisor);
  return whole + quotient_atom(rest, divisor);
}

Index clamp(const Index& index, Sym extent) {
  if (always_within(index, extent)) return index;
  return from_atom({.kind = Kind::Clamp, .operand = index, .size = extent, .highest = extent - 1});
}

bool same_terms(const Index& a, const Index& b) {
  return std::ranges::is_permutation(
      a.terms, b.terms, [](const Index::Term& x, const Index::Term& y) {
        return same(x.coefficient, y.coefficient) && same_atom(*x.atom, *y.atom);
      });
}

bool same(const Index& a, const Index& b) {
  return same(a.constant, b.constant) && same_terms(a, b);
}

bool always_within(const Index& index, Sym extent) {
  return at_least(index, 0) && at_most(index, extent - 1);
}

bool never_within(const Index& index, Sym extent) {
  return at_most(index, -1) || at_least(index, extent);
}

bool is_multiple(const Index& index, int64_t factor) {
  return divide_exactly(index.constant, factor) &&
         std::ranges::all_of(index.terms, [&](const Index::Term& term) {
           return divide_exactly(term.coefficient, factor).has_value();
         });
}

int complexity(const Index& index) {
  int total = 0;
  for (const Index::Term& term : index.terms) total += term.atom->complexity;
  return total;
}

Index flatten(const Coordinates& at, const Shape& shape) {
  Index position;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + at[axis];
  return position;
}

Coordinates unflatten(const Index& position, const Shape& shape) {
  Coordinates at(shape.size());
  const auto outermost = static_cast<size_t>(
      std::ranges::find_if(shape, [](Sym size) { return !same(size, 1); }) - shape.begin());
  Index rest = position;
  Sym stride = 1;
  for (size_t axis = shape.size(); axis-- > outermost;) {
    if (same(shape[axis], 1)) continue;
    stride = stride * shape[axis];
    Index outer = axis == outermost ? Index() : divide(position, stride);
    at[axis] = rest - outer * shape[axis];
    rest = std::move(outer);
  }
  return at;
}

void for_each_leaf(const Index& index, const std::function<void(const Atom&)>& visit) {
  for (const Index::Term& term : index.terms) {
    if (is_leaf(*term.atom)) {
      visit(*term.atom);
    } else {
      for_each_leaf(term.atom->operand, visit);
    }
  }
}

Index substitute(const Index& index, const std::function<Index(const Atom&)>& replacement) {
  Index result = index.constant;
  result.wrapped = index.wrapped;
  for (const auto& [atom, coefficient] : index.terms) {
    Index value = is_leaf(*atom) ? replacement(*atom) : substitute(atom->operand, replacement);
    if (atom->kind == Kind::Quotient) value = divide(value, atom->size);
    if (atom->kind == Kind::Clamp) value = clamp(value, atom->size);
    result = std::move(result) + std::move(value) * coefficient;
  }
  return result;
}

}  // namespace vkc
