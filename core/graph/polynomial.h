#pragma once

#include "core/graph/sym_expr.h"

// Arithmetic on the normal form of symbolic integers. Overflow throws std::overflow_error.
namespace vkc::polynomial {

int64_t checked(SymExpr::Kind kind, int64_t left, int64_t right);

// Atoms that a guard made equal to something simpler are replaced.
Polynomial from(Sym value);
Polynomial add(const Polynomial& a, const Polynomial& b);
Polynomial scale(Polynomial a, int64_t factor);
Polynomial multiply(const Polynomial& a, const Polynomial& b);

struct Division {
  Polynomial quotient, remainder;
};
// a is quotient*b + remainder, and the leading term of b divides no term of the remainder.
Division divide(Polynomial a, const Polynomial& b);

// Removes the constant term and returns it.
int64_t take_constant(Polynomial& a);
int64_t hint(const Polynomial& a);

Range add(Range a, Range b);
Range multiply(Range a, Range b);
Range range(const Polynomial& a);

}  // namespace vkc::polynomial
