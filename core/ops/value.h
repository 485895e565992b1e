#pragma once

// Arithmetic on graph nodes, with broadcasting, so that a lowering reads as its formula.

#include <optional>
#include <vector>

#include "core/graph/graph.h"

namespace vkc::ops {

class Value {
 public:
  Value(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  Graph& graph() const { return *graph_; }
  NodeId id() const { return id_; }
  DType dtype() const { return (*graph_)[id_].dtype; }
  Shape shape() const { return (*graph_)[id_].shape; }
  Sym size(int axis) const { return (*graph_)[id_].shape[axis]; }
  int rank() const { return static_cast<int>((*graph_)[id_].shape.size()); }

  Value cast(DType dtype) const;
  // In the type that arithmetic on it is done in.
  Value widen() const { return cast(compute_type(dtype())); }
  Value reshape(Shape shape) const;
  Value permute(std::vector<int> order) const;
  Value transpose_last() const;
  Value broadcast_to(const Shape& shape) const;
  // A vector, as a value of rank `rank` that varies along `axis` only.
  Value along(int axis, int rank) const;
  Value slice(int axis, Sym start, Sym count, int64_t step = 1) const;
  Value with_slice(Value part, int axis, Sym start, int64_t step = 1) const;
  // `indices` has one entry for each axis. They are broadcast together.
  Value gather(const std::vector<Value>& indices) const;
  Value scatter(const std::vector<Value>& indices, Value updates) const;
  Value scatter_reduce(const std::vector<Value>& indices, Value updates, ReduceOp op) const;
  Value scatter_add(const std::vector<Value>& indices, Value updates) const {
    return scatter_reduce(indices, updates, ReduceOp::Sum);
  }
  Value scan(ReduceOp op, int axis) const;
  Value argsort(int axis, bool descending) const;
  Value reduce(ReduceOp op, std::vector<int> axes) const;
  Value unary(UnaryOp op) const { return {*graph_, graph_->unary(op, id_)}; }
  // A scalar of this value's type.
  Value constant(Number number) const { return {*graph_, graph_->constant(number, dtype())}; }

 private:
  Graph* graph_;
  NodeId id_;
};

// A value, or a literal that takes the type of the value beside it.
struct Term {
  Term(Value value) : value(value) {}         // NOLINT(google-explicit-constructor)
  Term(double literal) : literal(literal) {}  // NOLINT(google-explicit-constructor)
  Value beside(const Term& other) const;

  std::optional<Value> value;
  double literal = 0;
};

Value binary(BinaryOp op, Term a, Term b);
Value where(Value condition, Term a, Term b);
Value concat(const std::vector<Value>& parts, int axis);
// Broadcasts the batch axes.
Value matmul(Value a, Value b);
// The adjoint of a convolution in its input, whose spatial sizes were `result_sizes`.
Value conv_transposed(Value x, Value weight, const prim::Conv& window, const Shape& result_sizes);
// Passes no gradient on.
Value detach(Value x);
// Computes `value`, and differentiates `surrogate` in its place. The surrogate is never computed.
Value with_gradient(Value value, Value surrogate);
Value iota(Graph& graph, Sym count);
// For each axis of `shape`, the position along it.
std::vector<Value> coordinates(Graph& graph, const Shape& shape);

inline Value operator+(Term a, Term b) { return binary(BinaryOp::Add, a, b); }
inline Value operator-(Term a, Term b) { return binary(BinaryOp::Sub, a, b); }
inline Value operator*(Term a, Term b) { return binary(BinaryOp::Mul, a, b); }
inline Value operator/(Term a, Term b) { return binary(BinaryOp::Div, a, b); }
inline Value operator&(Term a, Term b) { return binary(BinaryOp::And, a, b); }
inline Value operator|(Term a, Term b) { return binary(BinaryOp::Or, a, b); }
inline Value operator^(Term a, Term b) { return binary(BinaryOp::Xor, a, b); }
inline Value operator<(Term a, Term b) { return binary(BinaryOp::Less, a, b); }
inline Value operator<=(Term a, Term b) { return binary(BinaryOp::LessEqual, a, b); }
inline Value operator>(Term a, Term b) { return b < a; }
inline Value operator>=(Term a, Term b) { return b <= a; }
inline Value equal(Term a, Term b) { return binary(BinaryOp::Equal, a, b); }
inline Value not_equal(Term a, Term b) { return binary(BinaryOp::NotEqual, a, b); }
inline Value minimum(Term a, Term b) { return binary(BinaryOp::Min, a, b); }
inline Value maximum(Term a, Term b) { return binary(BinaryOp::Max, a, b); }
inline Value operator-(Value x) { return x.unary(UnaryOp::Neg); }
inline Value operator~(Value x) { return x.unary(UnaryOp::Not); }
inline Value abs(Value x) { return x.unary(UnaryOp::Abs); }
inline Value exp(Value x) { return x.unary(UnaryOp::Exp); }
inline Value expm1(Value x) { return x.unary(UnaryOp::Expm1); }
inline Value log(Value x) { return x.unary(UnaryOp::Log); }
inline Value log1p(Value x) { return x.unary(UnaryOp::Log1p); }
inline Value sqrt(Value x) { return x.unary(UnaryOp::Sqrt); }
inline Value rsqrt(Value x) { return x.unary(UnaryOp::Rsqrt); }
inline Value tanh(Value x) { return x.unary(UnaryOp::Tanh); }
inline Value is_nan(Value x) { return x.unary(UnaryOp::IsNan); }

}  // namespace vkc::ops
