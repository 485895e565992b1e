#pragma once

// Functions of values that several families share, each with eager's derivative.

#include <limits>

#include "core/ops/value.h"

namespace vkc::ops {

constexpr double infinity = std::numeric_limits<double>::infinity();

// `value`, whose derivative in `x` is taken to be `slope`.
inline Value with_slope(Value value, Value x, Value slope) {
  return with_gradient(value, x * detach(slope));
}
// `value`, which passes its gradient to `x` where `condition` holds, and exactly 0 elsewhere.
inline Value passing_where(Value condition, Value value, Value x) {
  return with_gradient(value, where(condition, x, 0));
}

inline Value power(Term base, Term exponent) { return binary(BinaryOp::Pow, base, exponent); }
inline Value floor(Value x) { return x.unary(UnaryOp::Floor); }
Value sign(Value x);
// True for negative numbers and -0.
Value sign_bit(Value x);
Value sigmoid(Value x);
Value log_sigmoid(Value x);
Value relu(Value x);
// Has no gradient at the bounds.
Value clip(Value x, Term low, Term high);
// `x * logarithm`, but 0 where `x` is 0 and the logarithm's argument `y` is not NaN.
Value times_log(Value x, Value y, Value logarithm);

// The sum of all elements, with no axes.
Value total(Value x);
// These keep the reduced axes, with size 1.
inline Value sum(Value x, const std::vector<int>& axes) { return x.reduce(ReduceOp::Sum, axes); }
Value mean(Value x, const std::vector<int>& axes);
Value vector_norm(Value x, double order, const std::vector<int>& axes);
// The extreme `value` along `axis`, with all of its gradient going to the element at `position`.
Value selected_at(Value value, Value x, int axis, Value position);

Value softmax(Value x, const std::vector<int>& axes);
// `weights`, with the gradient of a softmax of `x`.
Value as_softmax_of(Value weights, Value x, const std::vector<int>& axes);
Value log_softmax(Value x, const std::vector<int>& axes);

// Eager takes a tensor with no axes as a vector of one element wherever an axis is named.
inline Value with_an_axis(Value x) { return x.rank() == 0 ? x.reshape({1}) : x; }
// The elements of `x` that `index`, of the same rank, names along `axis`.
Value take_along(Value x, int axis, Value index);
// The slices of `x` along `axis` that `index` names, with the index's axes in place of that one.
Value take_slices(Value x, int axis, Value index);
// `times` copies along `axis`: of the whole axis, or of each element in turn.
Value repeated(Value x, int axis, Sym times, bool each_element);
// Adds `filler` at both ends of `axis`. A negative width removes elements.
Value padded(Value x, int axis, Sym front, Sym back, Value filler);

}  // namespace vkc::ops
