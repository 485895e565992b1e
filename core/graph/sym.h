#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace vkc {

class Symbols;
struct SymExpr;

// An integer that may differ between runs of a graph: a constant, or an expression over symbols.
//
// Comparing two of them answers for the run being traced and, unless the answer holds for every
// run, records it as a guard in their `Symbols`. Code written for plain integers is therefore
// right for symbolic ones. Use `same` to ask without adding a guard.
class Sym {
 public:
  Sym(int64_t constant = 0) : hint_(constant) {}  // NOLINT(google-explicit-constructor)
  Sym(const SymExpr* expr, int64_t hint) : expr_(expr), hint_(hint) {}

  bool is_constant() const { return expr_ == nullptr; }
  // The value in the run being traced. Only choices that are right for any value may rest on it.
  int64_t hint() const { return hint_; }
  // The value, guarded to stay so.
  int64_t specialize() const;
  const SymExpr* expr() const { return expr_; }

 private:
  const SymExpr* expr_ = nullptr;
  int64_t hint_;
};

// Expressions are kept in a normal form, so that a*b and b*a are the same and (a*b*4)/(b*2) is a*2.
// These throw std::overflow_error past 64 bits. Division rounds down, as Python's does; it guards
// that the divisor is not 0, and throws std::domain_error if it is.
Sym operator+(Sym a, Sym b);
Sym operator-(Sym a, Sym b);
Sym operator-(Sym a);
Sym operator*(Sym a, Sym b);
Sym floor_div(Sym a, Sym b);
Sym ceil_div(Sym a, Sym b);
Sym floor_mod(Sym a, Sym b);
Sym min(Sym a, Sym b);
Sym max(Sym a, Sym b);

// Each records no more than its own answer: `a <= b` does not tell less from equal.
bool operator==(Sym a, Sym b);
bool operator<(Sym a, Sym b);
inline bool operator>(Sym a, Sym b) { return b < a; }
inline bool operator<=(Sym a, Sym b) { return !(b < a); }
inline bool operator>=(Sym a, Sym b) { return !(a < b); }

inline bool same(Sym a, Sym b) { return a.expr() == b.expr() && a.hint() == b.hint(); }
std::string to_string(Sym value);

// These add no guard, and answer for every run that the guards so far admit.
// `value` with the equalities that guards have established put in.
Sym resolve(Sym value);
bool always_less_equal(Sym a, Sym b);
// The q for which a is q*b, if the normal form shows one.
std::optional<Sym> divide_exactly(Sym a, Sym b);

// `scale*core + offset`. Values that differ only in such constants have the same `core`.
struct Affine {
  Sym core;
  int64_t scale, offset;
};
Affine split_constants(Sym value);

using Shape = std::vector<Sym>;
Sym element_count(const Shape& shape);
std::string to_string(const Shape& shape);

// A Python float: a constant, or input number `input` of a graph.
struct Real {
  double hint = 0;
  int input = -1;
  bool is_constant() const { return input < 0; }
};

// Thrown by arithmetic or a guard on a late symbol, whose value no trace can know.
struct NeedsValue {};

// The symbols of one segment, the expressions made from them, and the guards on those. Copies share
// all of these.
class Symbols {
 public:
  Symbols();

  // A new symbol. It is guarded to be at least `lowest`, which then settles comparisons for free.
  Sym new_integer(int64_t hint, int64_t lowest = INT64_MIN);
  Real new_real(double hint);
  // These get their values while the graph runs, and can only be passed to kernels.
  Sym new_late_integer();
  Real new_late_real();
  // The value, guarded to keep its bits.
  double specialize(Real value);
  // Whether `Sym::specialize` has fixed a value that comparisons had left open.
  bool has_specialized() const;

  // Every guard, as text.
  std::vector<std::string> guards() const;

  struct State;
  State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

// The values of a segment's symbols in one run. Cheap to make when there are no symbols.
class Bindings {
 public:
  explicit Bindings(const Symbols& symbols);

  // Gives a symbol its value on first use. For a constant, a compound expression or a symbol that
  // has a value, says whether `value` agrees.
  bool match(Sym expected, int64_t value);
  void bind(Real input, double value);
  void bind(Sym late_symbol, int64_t value);

  // Overflow and division by zero give 0, and make `guards_hold` false.
  int64_t operator[](Sym value);
  double operator[](Real value) const;

  // Call once every symbol has its value. Also false if any expression made so far overflows.
  bool guards_hold();
  // The first guard that does not hold, with the values that it saw.
  std::string failed_guard();

 private:
  void grow();
  // False if a symbol that `expr` needs has no value yet.
  bool evaluate(const SymExpr& expr);
  int64_t apply(const SymExpr& expr);

  const Symbols::State* state_;
  // Compound expressions that were matched before their symbols had values.
  std::vector<std::pair<Sym, int64_t>> deferred_;
  std::vector<int64_t> values_;
  std::vector<bool> known_;
  std::vector<double> reals_;
  bool failed_ = false;
};

}  // namespace vkc
