#include "core/passes/growth.h"

#include <algorithm>
#include <cmath>

#include "core/graph/sym_expr.h"

namespace vkc {
namespace {

constexpr double kLongSequence = 4096;
constexpr int kDeepest = 8;

double at_least_one(int64_t number) { return std::max(static_cast<double>(number), 1.0); }

double grown(Sym size, int depth);

double grown(const Polynomial& terms, int depth) {
  double sum = 0;
  for (const Term& term : terms) {
    double product = static_cast<double>(term.coefficient), factor = 1;
    for (const SymExpr* atom : term.atoms) {
      product *= at_least_one(atom->hint);
      factor = std::max(factor, grown(Sym(atom, atom->hint), depth) / at_least_one(atom->hint));
    }
    sum += product * (product > 0 ? factor : 1);
  }
  return sum;
}

double grown(Sym size, int depth) {
  const SymExpr* expr = size.expr();
  if (expr == nullptr || depth == kDeepest) return static_cast<double>(size.hint());
  using Kind = SymExpr::Kind;
  if (expr->kind == Kind::Symbol) return std::max(2 * at_least_one(size.hint()), kLongSequence);
  if (expr->kind == Kind::Terms) return grown(expr->terms, depth + 1);
  const double left = grown(expr->left, depth + 1), right = grown(expr->right, depth + 1);
  const double left_now = at_least_one(expr->left.hint()),
               right_now = at_least_one(expr->right.hint());
  switch (expr->kind) {
    case Kind::FloorDiv: return std::floor(left / right_now);
    case Kind::Mod: return right;
    case Kind::Min: return std::min(left, right);
    case Kind::Max: return std::max(left, right);
    case Kind::Sum: return left + right;
    default: return std::max(left * right_now, left_now * right);
  }
}

}  // namespace

bool stays_within(Sym size, int64_t limit) {
  return size.hint() <= limit && grown(resolve(size), 0) <= static_cast<double>(limit) &&
         size <= limit;
}

int64_t room_for(Sym size, int64_t unit) {
  while (unit <= INT32_MAX && !stays_within(size, unit)) unit *= 2;
  return unit;
}

}  // namespace vkc
