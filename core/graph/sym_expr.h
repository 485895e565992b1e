#pragma once

// The representation behind sym.h. Only core/graph includes this.

#include <deque>
#include <unordered_set>

#include "core/graph/sym.h"

namespace vkc {

// Inclusive. The ends of int64 stand for "unbounded".
struct Range {
  int64_t low = INT64_MIN, high = INT64_MAX;
};

struct Term {
  int64_t coefficient;
  std::vector<const SymExpr*> atoms;  // newest first; none in the constant term
  bool operator==(const Term&) const = default;
};

// Terms in descending graded lexicographic order, so the constant comes last.
using Polynomial = std::vector<Term>;

struct SymExpr {
  // Every kind but Terms is an atom. Sum and Product wrap polynomials too large to multiply out.
  enum class Kind : uint8_t { Symbol, Terms, FloorDiv, Mod, Min, Max, Sum, Product };

  Kind kind;
  Polynomial terms;
  Sym left, right;  // a symbol's number is its `left`

  Symbols::State* owner = nullptr;
  size_t id = 0;  // larger than that of any operand
  int64_t hint = 0;
  bool is_late = false;

  // What guards have established. It is no part of the expression's identity.
  mutable Range range;
  mutable Range guarded;
  mutable std::vector<int64_t> excluded;
  mutable std::optional<Sym> replacement;
  mutable bool has_guard = false;
};

struct Symbols::State {
  struct Hash {
    size_t operator()(const SymExpr* expr) const;
  };
  struct Equal {
    bool operator()(const SymExpr* a, const SymExpr* b) const;
  };

  std::deque<SymExpr> expressions;
  std::unordered_set<const SymExpr*, Hash, Equal> interned;
  std::vector<const SymExpr*> guarded;
  int64_t symbol_count = 0;
  int real_count = 0;
  std::vector<Real> guarded_reals;
  std::unordered_set<int> late_reals;
  bool has_specialized = false;
};

// `left` and `right` combined as `kind` says, or nothing on overflow or division by zero.
std::optional<int64_t> combine(SymExpr::Kind kind, int64_t left, int64_t right);

// The guards on one expression, as text.
std::string describe_guard(const SymExpr& expr);
std::string describe_guard(Real input);

}  // namespace vkc
