// The derivative of each primitive. Kinks and ties are as in PyTorch.

#include "core/autodiff/derivatives.h"

#include <numbers>

#include "core/ops/formulas.h"
#include "core/ops/layout.h"

namespace vkc::autodiff {
namespace {

using ops::Value;

Value flipped(Value x, int axis) { return x.slice(axis, x.size(axis) - 1, x.size(axis), -1); }

Value sum_from_end(Value x, int axis) {
  return flipped(flipped(x, axis).scan(ReduceOp::Sum, axis), axis);
}

Value is_same(Value a, Value b) { return equal(a, b) | (is_nan(a) & is_nan(b)); }

class Rule {
 public:
  Rule(const Site& site, size_t which, Value gradient) : site_(site), which_(which), g_(gradient) {}

  Value operator()(const prim::Unary& unary) const {
    switch (unary.op) {
      case UnaryOp::Neg: return -g_;
      case UnaryOp::Abs: return g_ * ops::sign(x());
      case UnaryOp::Exp: return g_ * result();
      case UnaryOp::Expm1: return g_ * (result() + 1);
      case UnaryOp::Log: return g_ / x();
      case UnaryOp::Log1p: return g_ / (x() + 1);
      case UnaryOp::Sqrt: return g_ / (2 * result());
      case UnaryOp::Rsqrt: return -0.5 * g_ * (result() * result() * result());
      case UnaryOp::Sin: return g_ * x().unary(UnaryOp::Cos);
      case UnaryOp::Cos: return -g_ * x().unary(UnaryOp::Sin);
      case UnaryOp::Tanh: return g_ * (1 - result() * result());
      case UnaryOp::Erf: return g_ * (2 * std::numbers::inv_sqrtpi * exp(-x() * x()));
      default: throw NoDerivative{};
    }
  }

  Value operator()(const prim::Binary& binary) const {
    const bool first = which_ == 0;
    switch (binary.op) {
      case BinaryOp::Add: return g_;
      case BinaryOp::Sub: return first ? g_ : -g_;
      case BinaryOp::Mul: return g_ * other();
      case BinaryOp::Div: return first ? g_ / y() : -g_ * (x() / y() / y());
      case BinaryOp::Rem: return first ? g_ : -g_ * (x() / y()).unary(UnaryOp::Trunc);
      case BinaryOp::Pow:
        if (first) return where(equal(y(), 0), 0, g_ * (y() * ops::power(x(), y() - 1)));
        return g_ * where(equal(x(), 0) & (y() >= 0), 0, result() * log(x()));
      case BinaryOp::Atan2: {
        const Value squares = x() * x() + y() * y();
        return g_ * (first ? y() : -x()) * where(equal(squares, 0), 0, 1 / squares);
      }
      case BinaryOp::Min: return unless_beaten(own() > other());
      case BinaryOp::Max: return unless_beaten(own() < other());
      default: throw NoDerivative{};
    }
  }

  Value operator()(const prim::Where&) const {
    return which_ == 1 ? where(x(), g_, 0) : where(x(), 0, g_);
  }
  Value operator()(const prim::WithGradient&) const { return g_; }
  // A gradient overflows its narrow type as in eager, which loss scaling relies on.
  Value operator()(const prim::Cast&) const { return g_.cast(input(0).dtype).widen(); }
  Value operator()(const prim::Reshape&) const { return g_.reshape(input(0).shape); }

  Value operator()(const prim::Permute& permute) const {
    std::vector<int> inverse(permute.order.size());
    for (int axis = 0; axis < g_.rank(); ++axis) inverse[permute.order[axis]] = axis;
    return g_.permute(std::move(inverse));
  }

  Value operator()(const prim::Expand&) const {
    std::vector<int> grown;
    for (int axis = 0; axis < g_.rank(); ++axis) {
      if (same(resolve(input(0).shape[axis]), 1)) grown.push_back(axis);
    }
    return ops::sum(g_, grown);
  }

  Value operator()(const prim::Slice& slice) const {
    return zeros_like(0).with_slice(g_, slice.axis, slice.start, slice.step);
  }

  Value operator()(const prim::SliceUpdate& update) const {
    if (which_ == 0) return g_.with_slice(zeros_like(1), update.axis, update.start, update.step);
    return g_.slice(update.axis, update.start, input(1).shape[update.axis], update.step);
  }

  Value operator()(const prim::Concat& concat) const {
    Sym start = 0;
    for (size_t i = 0; i < which_; ++i) start = start + input(i).shape[concat.axis];
    return g_.slice(concat.axis, start, input(which_).shape[concat.axis]);
  }

  Value operator()(const prim::Gather&) const {
    return zeros_like(0).scatter_add(inputs_from(1), g_);
  }

  Value operator()(const prim::Scatter& scatter) const {
    if (which_ == 0 && scatter.op == ReduceOp::Sum) return g_;
    if (scatter.op == ReduceOp::Product) throw NoDerivative{};
    const std::vector<Value> places = inputs_from(2);
    if (!scatter.op) return which_ == 0 ? g_.scatter(places, zeros_like(1)) : at(places, g_);
    if (scatter.op == ReduceOp::Sum) return at(places, g_);
    const Value target_wins = is_same(x(), result());
    const Value update_wins = is_same(y(), result().gather(places));
    const Value share =
        g_ / target_wins.cast(g_.dtype()).scatter_add(places, update_wins.cast(g_.dtype()));
    return which_ == 0 ? where(target_wins, share, 0) : where(update_wins, at(places, share), 0);
  }

  Value operator()(const prim::Reduce& reduce) const {
    if (reduce.op == ReduceOp::Sum) return g_.broadcast_to(input(0).shape);
    if (reduce.op != ReduceOp::Product) {
      const Value wins = is_same(x(), result());
      return where(wins, g_ / ops::sum(wins.cast(g_.dtype()), reduce.axes), 0);
    }
    const Value is_zero = equal(x(), 0);
    const Value factor = where(is_zero, 1, x());
    const Value other_zeros =
        ops::sum(is_zero.cast(DType::I32), reduce.axes) - is_zero.cast(DType::I32);
    return g_ * where(other_zeros > 0, 0, factor.reduce(ReduceOp::Product, reduce.axes) / factor);
  }

  Value operator()(const prim::Scan& scan) const {
    if (scan.op == ReduceOp::Sum) return sum_from_end(g_, scan.axis);
    if (scan.op != ReduceOp::Product) throw NoDerivative{};
    const Value is_zero = equal(x(), 0);
    const Value zeros_so_far = is_zero.cast(DType::I32).scan(ReduceOp::Sum, scan.axis);
    const Value is_first_zero = is_zero & equal(zeros_so_far, 1);
    const Value without_it = where(is_first_zero, 1, x()).scan(ReduceOp::Product, scan.axis);
    return where(equal(zeros_so_far, 0), sum_from_end(g_ * result(), scan.axis) / x(),
                 where(is_first_zero, sum_from_end(g_ * without_it, scan.axis), 0));
  }

  Value operator()(const prim::Matmul&) const {
    return which_ == 0 ? matmul(g_, y().transpose_last()) : matmul(x().transpose_last(), g_);
  }

  Value operator()(const prim::Conv& window) const {
    const Shape& sizes = input(which_).shape;
    const Shape spatial(sizes.begin() + 2, sizes.end());
    if (which_ == 0) return conv_transposed(g_, y(), window, spatial);
    // The weight's gradient is a convolution too, with the batch as channels and the gradient as
    // its window.
    const Shape& image = input(0).shape;
    const Shape pixels(image.begin() + 2, image.end());
    const Value by_channel = x().reshape(ops::joined({image[0], window.groups, sizes[1]}, pixels));
    std::vector<int> reverse_three = ops::axis_range(0, by_channel.rank());
    std::swap(reverse_three[0], reverse_three[2]);
    std::vector<int> swap_two = ops::axis_range(0, g_.rank());
    std::swap(swap_two[0], swap_two[1]);
    const Value images = by_channel.permute(reverse_three)
                             .reshape(ops::joined({sizes[1], image[0] * window.groups}, pixels));
    const prim::Conv swapped{window.dilation, window.padding, window.stride, window.groups};
    Graph& graph = g_.graph();
    Value sums(graph, graph.conv(images.id(), g_.permute(swap_two).id(), swapped));
    for (int axis = 2; axis < sums.rank(); ++axis) sums = sums.slice(axis, 0, sizes[axis]);
    return sums.permute(swap_two);
  }

  template <typename Other>
  Value operator()(const Other&) const {
    throw NoDerivative{};
  }

 private:
  Value x() const { return site_.input(0); }
  Value y() const { return site_.input(1); }
  Value own() const { return site_.input(which_); }
  Value other() const { return site_.input(1 - which_); }
  Value result() const { return site_.result(); }
  const Node& input(size_t which) const { return site_.forward[site_.node.inputs[which]]; }
  Value zeros_like(size_t which) const { return zeros(g_.graph(), g_.dtype(), input(which).shape); }

  std::vector<Value> inputs_from(size_t first) const {
    std::vector<Value> values;
    for (size_t i = first; i < site_.node.inputs.size(); ++i) values.push_back(site_.input(i));
    return values;
  }

  Value unless_beaten(Value is_beaten) const {
    return where(is_beaten, 0, where(equal(x(), y()), g_ * 0.5, g_));
  }

  // An update that was dropped for being out of range gets nothing.
  Value at(const std::vector<Value>& places, Value whole) const {
    Value found = whole.gather(places).broadcast_to(input(1).shape);
    for (int axis = 0; axis < whole.rank(); ++axis) {
      const Value place = places[axis];
      found = where((place >= 0) & (place < place.constant(whole.size(axis))), found, 0);
    }
    return found;
  }

  const Site& site_;
  size_t which_;
  Value g_;
};

}  // namespace

bool is_differentiable(const Graph& graph, const Node& node, size_t which) {
  if (!is_floating(node.dtype) || !is_floating(graph[node.inputs[which]].dtype)) return false;
  if (node.is<prim::WithGradient>()) return which == 1;
  const auto* unary = std::get_if<prim::Unary>(&node.primitive);
  return unary == nullptr || unary->op < UnaryOp::Floor;
}

ops::Value pull_back(const Site& site, size_t which, ops::Value gradient) {
  return std::visit(Rule(site, which, gradient), site.node.primitive);
}

ops::Value zeros(Graph& graph, DType dtype, const Shape& shape) {
  return Value(graph, graph.constant(Sym(0), dtype)).broadcast_to(shape);
}

}  // namespace vkc::autodiff
