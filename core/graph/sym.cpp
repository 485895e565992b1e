#include "core/graph/sym.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "core/graph/polynomial.h"

namespace vkc {
namespace {

using Kind = SymExpr::Kind;
using polynomial::checked;
using polynomial::from;

// Larger results stay unexpanded, so that a loop of arithmetic costs the same in every turn.
constexpr size_t max_terms = 32;
constexpr size_t max_degree = 16;

bool both_constant(Sym a, Sym b) { return a.is_constant() && b.is_constant(); }

Range intersect(Range a, Range b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }

Range range_of(Sym value) {
  if (value.is_constant()) return {value.hint(), value.hint()};
  return intersect(value.expr()->range, polynomial::range(from(value)));
}

bool is_late(const SymExpr* expr) { return expr != nullptr && expr->is_late; }

Sym intern(Symbols::State& state, SymExpr expr) {
  const auto has_late_atom = [](const Term& term) {
    return std::ranges::any_of(term.atoms, is_late);
  };
  if (is_late(expr.left.expr()) || is_late(expr.right.expr()) ||
      std::ranges::any_of(expr.terms, has_late_atom)) {
    throw NeedsValue{};
  }
  auto found = state.interned.find(&expr);
  if (found == state.interned.end()) {
    expr.owner = &state;
    expr.id = state.expressions.size();
    found = state.interned.insert(&state.expressions.emplace_back(std::move(expr))).first;
  }
  return {*found, (*found)->hint};
}

Sym to_sym(Polynomial terms) {
  const int64_t hint = polynomial::hint(terms);
  if (terms.empty() || terms[0].atoms.empty()) return hint;
  const SymExpr* atom = terms[0].atoms[0];
  if (terms.size() == 1 && terms[0].coefficient == 1 && terms[0].atoms.size() == 1) {
    return {atom, hint};
  }
  const Range range = polynomial::range(terms);
  return intern(*atom->owner,
                {.kind = Kind::Terms, .terms = std::move(terms), .hint = hint, .range = range});
}

Range atom_range(Kind kind, Range a, Range b) {
  switch (kind) {
    case Kind::Sum: return polynomial::add(a, b);
    case Kind::Product: return polynomial::multiply(a, b);
    case Kind::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kind::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Kind::Mod: return b.low > 0 ? Range{0, b.high - 1} : Range{};
    default: break;
  }
  if (b.low <= 0) return {};
  return {a.low == INT64_MIN ? a.low : checked(kind, a.low, a.low < 0 ? b.low : b.high),
          a.high == INT64_MAX ? a.high : checked(kind, a.high, a.high < 0 ? b.high : b.low)};
}

Sym make_atom(Kind kind, Sym a, Sym b) {
  const int64_t hint = checked(kind, a.hint(), b.hint());
  if (both_constant(a, b)) return hint;
  const bool commutes = kind != Kind::FloorDiv && kind != Kind::Mod;
  if (commutes && (a.is_constant() || (!b.is_constant() && b.expr()->id < a.expr()->id))) {
    std::swap(a, b);
  }
  const Range range = atom_range(kind, range_of(a), range_of(b));
  return intern(*(a.is_constant() ? b : a).expr()->owner,
                {.kind = kind, .left = a, .right = b, .hint = hint, .range = range});
}

void mark_guarded(const SymExpr& expr) {
  if (expr.is_late) throw NeedsValue{};
  if (!expr.has_guard) expr.owner->guarded.push_back(&expr);
  expr.has_guard = true;
}

// Once `expr` has one value, its newest atom can be written in terms of the older ones.
void solve_for_newest_atom(const SymExpr& expr) {
  if (expr.kind != Kind::Terms) return;
  const auto newest = std::ranges::max_element(
      expr.terms, {}, [](const Term& term) { return term.atoms.empty() ? 0 : term.atoms[0]->id; });
  const SymExpr* atom = newest->atoms[0];
  const auto uses = std::ranges::count_if(
      expr.terms, [&](const Term& term) { return !term.atoms.empty() && term.atoms[0] == atom; });
  const int64_t sign = newest->coefficient;
  if (uses != 1 || newest->atoms.size() != 1 || (sign != 1 && sign != -1)) return;
  if (atom->replacement) return;
  Polynomial rest = expr.terms;
  rest.erase(rest.begin() + (newest - expr.terms.begin()));
  rest = polynomial::add(polynomial::scale(rest, -1), from(expr.hint));
  atom->replacement = to_sym(polynomial::scale(rest, sign));
}

void require(Sym value, Range wanted) {
  const Range known = range_of(value);
  if (known.low >= wanted.low && known.high <= wanted.high) return;
  const SymExpr& expr = *value.expr();
  mark_guarded(expr);
  expr.guarded = intersect(expr.guarded, wanted);
  expr.range = intersect(known, wanted);
  if (expr.range.low == expr.range.high) solve_for_newest_atom(expr);
}

void exclude(Sym value, int64_t unwanted) {
  const Range known = range_of(value);
  if (unwanted < known.low || unwanted > known.high) return;
  if (unwanted == known.low) return require(value, {.low = unwanted + 1});
  if (unwanted == known.high) return require(value, {.high = unwanted - 1});
  const SymExpr& expr = *value.expr();
  mark_guarded(expr);
  if (std::ranges::count(expr.excluded, unwanted) == 0) expr.excluded.push_back(unwanted);
}

// All comparisons of the same unknowns share one `core`, so their guards merge into one range.
Affine difference(Sym a, Sym b) {
  Polynomial terms = polynomial::add(from(a), polynomial::scale(from(b), -1));
  const int64_t offset = polynomial::take_constant(terms);
  if (terms.empty()) return {0, 1, offset};
  int64_t scale = 0;
  for (const Term& term : terms) {
    scale = std::gcd(scale, checked(Kind::Product, term.coefficient, -1));
  }
  if (terms[0].coefficient < 0) scale = -scale;
  for (Term& term : terms) term.coefficient /= scale;
  return {to_sym(std::move(terms)), scale, offset};
}

// The values of `core` for which the difference is at most `limit`.
Range at_most(const Affine& d, int64_t limit) {
  const int64_t room = checked(Kind::Sum, limit, checked(Kind::Product, d.offset, -1));
  if (d.scale > 0) return {.high = checked(Kind::FloorDiv, room, d.scale)};
  return {.low = checked(Kind::Product, checked(Kind::FloorDiv, room, -d.scale), -1)};
}

// A difference past 64 bits has no normal form, so both sides are pinned instead.
template <typename Record>
void guard_comparison(Sym a, Sym b, Record record) {
  try {
    record();
  } catch (const std::overflow_error&) {
    a.specialize();
    b.specialize();
  }
}

Sym divide(Kind kind, Sym a, Sym b) {
  checked(kind, a.hint(), b.hint());
  if (!b.is_constant()) exclude(resolve(b), 0);
  const Polynomial divisor = from(b);
  auto [quotient, remainder] = polynomial::divide(from(a), divisor);
  if (divisor.size() > 1 && !remainder.empty()) return make_atom(kind, resolve(a), resolve(b));
  b = resolve(b);
  if (b.is_constant()) {
    const int64_t constant = polynomial::take_constant(remainder);
    quotient = polynomial::add(quotient, from(checked(Kind::FloorDiv, constant, b.hint())));
    remainder = polynomial::add(remainder, from(checked(Kind::Mod, constant, b.hint())));
  }
  const Sym rest = to_sym(remainder);
  const bool is_reduced =
      remainder.empty() || (always_less_equal(0, rest) && always_less_equal(rest, b - 1));
  if (kind == Kind::Mod) return is_reduced ? rest : make_atom(kind, rest, b);
  return to_sym(quotient) + (is_reduced ? 0 : make_atom(kind, rest, b));
}

}  // namespace

size_t Symbols::State::Hash::operator()(const SymExpr* expr) const {
  auto hash = static_cast<uint64_t>(expr->kind);
  const auto mix = [&](uint64_t part) { hash = (hash ^ part ^ (hash >> 29)) * 0x9E3779B97F4A7C15; };
  for (const Sym operand : {expr->left, expr->right}) {
    mix(operand.is_constant() ? operand.hint() : operand.expr()->id);
  }
  for (const Term& term : expr->terms) {
    mix(term.coefficient);
    for (const SymExpr* atom : term.atoms) mix(atom->id);
  }
  return hash;
}

bool Symbols::State::Equal::operator()(const SymExpr* a, const SymExpr* b) const {
  return a->kind == b->kind && same(a->left, b->left) && same(a->right, b->right) &&
         a->terms == b->terms;
}

int64_t Sym::specialize() const {
  if (is_constant()) return hint_;
  if (!resolve(*this).is_constant()) expr_->owner->has_specialized = true;
  require(*this, {hint_, hint_});
  return hint_;
}

Sym resolve(Sym value) { return value.is_constant() ? value : to_sym(from(value)); }

Sym operator+(Sym a, Sym b) {
  const int64_t hint = checked(Kind::Sum, a.hint(), b.hint());
  if (both_constant(a, b)) return hint;
  Polynomial sum = polynomial::add(from(a), from(b));
  return sum.size() > max_terms ? make_atom(Kind::Sum, a, b) : to_sym(std::move(sum));
}

Sym operator-(Sym a, Sym b) {
  int64_t hint = 0;
  if (both_constant(a, b) && !__builtin_sub_overflow(a.hint(), b.hint(), &hint)) return hint;
  return a + -b;
}

Sym operator-(Sym a) { return a * -1; }

Sym operator*(Sym a, Sym b) {
  const int64_t hint = checked(Kind::Product, a.hint(), b.hint());
  if (both_constant(a, b)) return hint;
  Polynomial product = polynomial::multiply(from(a), from(b));
  if (product.size() > max_terms || (!product.empty() && product[0].atoms.size() > max_degree)) {
    return make_atom(Kind::Product, a, b);
  }
  return to_sym(std::move(product));
}

Sym floor_div(Sym a, Sym b) {
  if (both_constant(a, b)) return checked(Kind::FloorDiv, a.hint(), b.hint());
  return divide(Kind::FloorDiv, a, b);
}

Sym floor_mod(Sym a, Sym b) {
  if (both_constant(a, b)) return checked(Kind::Mod, a.hint(), b.hint());
  return divide(Kind::Mod, a, b);
}

Sym ceil_div(Sym a, Sym b) {
  if (both_constant(a, b) || !always_less_equal(1, b)) return -floor_div(-a, b);
  return floor_div(a - 1, b) + 1;
}

Sym min(Sym a, Sym b) {
  if (always_less_equal(a, b)) return a;
  return always_less_equal(b, a) ? b : make_atom(Kind::Min, resolve(a), resolve(b));
}

Sym max(Sym a, Sym b) {
  if (always_less_equal(a, b)) return b;
  return always_less_equal(b, a) ? a : make_atom(Kind::Max, resolve(a), resolve(b));
}

bool always_less_equal(Sym a, Sym b) {
  if (a.hint() > b.hint()) return false;
  if (same(a, b) || range_of(a).high <= range_of(b).low) return true;
  const auto picks = [](Sym choice, Kind kind, Sym operand) {
    const SymExpr* expr = choice.expr();
    return expr && expr->kind == kind && (same(expr->left, operand) || same(expr->right, operand));
  };
  if (picks(a, Kind::Min, b) || picks(b, Kind::Max, a)) return true;
  try {
    const Affine d = difference(a, b);
    const Range known = range_of(d.core), wanted = at_most(d, 0);
    return known.low >= wanted.low && known.high <= wanted.high;
  } catch (const std::overflow_error&) {
    return false;
  }
}

std::optional<Sym> divide_exactly(Sym a, Sym b) {
  if (b.hint() == 0 || checked(Kind::Mod, a.hint(), b.hint()) != 0) return std::nullopt;
  if (both_constant(a, b)) return floor_div(a, b);
  auto [quotient, remainder] = polynomial::divide(from(a), from(b));
  if (!remainder.empty()) return std::nullopt;
  return to_sym(std::move(quotient));
}

Affine split_constants(Sym value) { return difference(value, 0); }

bool operator==(Sym a, Sym b) {
  const bool equal = a.hint() == b.hint();
  if (a.expr() == b.expr()) return equal;
  const Range left = range_of(a), right = range_of(b);
  if (left.high < right.low || right.high < left.low) return false;
  guard_comparison(a, b, [&] {
    const Affine d = difference(a, b);
    if (equal) {
      if (!d.core.is_constant()) require(d.core, {d.core.hint(), d.core.hint()});
    } else if (!d.core.is_constant() && checked(Kind::Mod, d.offset, d.scale) == 0) {
      exclude(d.core, checked(Kind::FloorDiv, d.offset, -d.scale));
    }
  });
  return equal;
}

bool operator<(Sym a, Sym b) {
  const bool less = a.hint() < b.hint();
  if (a.expr() == b.expr() || range_of(a).high < range_of(b).low || always_less_equal(b, a)) {
    return less;
  }
  guard_comparison(a, b, [&] {
    const Affine d = less ? difference(a, b) : difference(b, a);
    require(d.core, at_most(d, less ? -1 : 0));
  });
  return less;
}

Sym element_count(const Shape& shape) {
  Sym count = 1;
  if (std::ranges::any_of(shape, [](Sym size) { return same(size, 0); })) return 0;
  for (const Sym size : shape) count = count * size;
  return count;
}

Symbols::Symbols() : state_(std::make_shared<State>()) {}

Sym Symbols::new_integer(int64_t hint, int64_t lowest) {
  if (hint < lowest) throw std::logic_error("a symbol's value is below its lower bound");
  const Sym symbol =
      intern(*state_, {.kind = Kind::Symbol, .left = state_->symbol_count++, .hint = hint});
  require(symbol, {.low = lowest});
  return symbol;
}

Real Symbols::new_real(double hint) { return {hint, state_->real_count++}; }

// The hints are values that no op treats specially.
Sym Symbols::new_late_integer() {
  return intern(*state_,
                {.kind = Kind::Symbol, .left = state_->symbol_count++, .hint = 5, .is_late = true});
}

Real Symbols::new_late_real() {
  state_->late_reals.insert(state_->real_count);
  return new_real(0.3);
}

bool Symbols::has_specialized() const { return state_->has_specialized; }

double Symbols::specialize(Real value) {
  if (state_->late_reals.contains(value.input)) throw NeedsValue{};
  auto& guarded = state_->guarded_reals;
  if (!value.is_constant() && std::ranges::count(guarded, value.input, &Real::input) == 0) {
    guarded.push_back(value);
  }
  return value.hint;
}

std::vector<std::string> Symbols::guards() const {
  std::vector<std::string> texts;
  texts.reserve(state_->guarded.size() + state_->guarded_reals.size());
  for (const SymExpr* expr : state_->guarded) texts.push_back(describe_guard(*expr));
  for (const Real input : state_->guarded_reals) texts.push_back(describe_guard(input));
  return texts;
}

}  // namespace vkc
