// How each primitive becomes part of a kernel's expression.

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "core/passes/kernel_draft.h"

namespace vkc {
namespace {

// Roughly the side of a contraction's tile: an operand is evaluated once for each tile beside it.
constexpr int64_t kTileSide = 32;

}  // namespace

struct KernelDraft::Expander {
  KernelDraft& draft;
  const Request& request;
  const Node& node;

  const Node& input_node(size_t position) const {
    return draft.context_.graph[node.inputs[position]];
  }
  ExprId input(size_t position, const Coordinates& at) const {
    return draft.request(node.inputs[position], at, request.usage);
  }
  ExprId within(const Index& index, Sym extent) const {
    return draft.add({expr::Within{index, extent}, DType::Bool});
  }
  Expr where(ExprId condition, ExprId a, ExprId b) const {
    return {prim::Where{}, node.dtype, {condition, a, b}};
  }
  Expr same_as(ExprId id) const { return {prim::Cast{}, node.dtype, {id}}; }

  template <typename Operation>
  Expr elementwise(Operation operation) const {
    Expr result{operation, node.dtype};
    for (size_t i = 0; i < node.inputs.size(); ++i) result.inputs.push_back(input(i, request.at));
    return result;
  }

  Expr operator()(const prim::Constant& p) const { return elementwise(p); }
  Expr operator()(const prim::Unary& p) const { return elementwise(p); }
  Expr operator()(const prim::Binary& p) const { return elementwise(p); }
  Expr operator()(const prim::Where& p) const { return elementwise(p); }
  Expr operator()(const prim::Cast& p) const { return elementwise(p); }
  Expr operator()(const prim::Iota&) const { return {expr::Position{request.at[0]}, node.dtype}; }

  Expr operator()(const prim::Load& p) const {
    const Layout layout{p.port, draft.context_.graph.ports()[p.port].strides};
    draft.storages_read_.insert(p.port);
    return {expr::Read{p.port, layout.offset(request.at)}, node.dtype};
  }

  // Only a pinned view is ever requested.
  template <typename View>
  Expr operator()(const View&) const {
    if (!is_view(node)) throw std::logic_error("this primitive cannot be part of another kernel");
    return same_as(input(0, through_view(draft.context_.graph, node, request.at)));
  }

  Expr operator()(const prim::Concat& p) const {
    std::optional<ExprId> result;
    Sym start = 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Sym size = input_node(i).shape[p.axis];
      const Index position = request.at[p.axis] - std::exchange(start, start + size);
      const bool is_last_hope = !result && i + 1 == node.inputs.size();
      if (never_within(position, size) && !is_last_hope) continue;
      Coordinates at = request.at;
      at[p.axis] = clamp(position, size);
      const ExprId part = input(i, at);
      result = result ? draft.add(where(within(position, size), part, *result)) : part;
    }
    return same_as(result.value_or(0));
  }

  Expr operator()(const prim::SliceUpdate& p) const {
    const Sym count = input_node(1).shape[p.axis];
    const int64_t step = same(count, 1) ? 1 : std::abs(p.step);
    const Sym reach = (count - 1) * step + 1;
    const Index distance = (request.at[p.axis] - resolve(p.start)) * (p.step < 0 ? -1 : 1);
    if (never_within(distance, reach)) return same_as(input(0, request.at));
    Coordinates at = request.at;
    at[p.axis] = divide(clamp(distance, reach), step);
    const ExprId part = input(1, at);
    if (step == 1 && always_within(distance, reach)) return same_as(part);
    const ExprId hit =
        step == 1 ? within(distance, reach) : within(distance - at[p.axis] * step, 1);
    return where(hit, part, input(0, request.at));
  }

  Expr operator()(const prim::Gather&) const {
    const Shape& extents = input_node(0).shape;
    Coordinates at;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      at.push_back(
          draft.coordinate(node.inputs[axis + 1], request.at, extents[axis], request.usage));
    }
    return same_as(input(0, at));
  }

  Expr operator()(const prim::Reduce& p) const {
    draft.arrange_rows_for(request);
    const Shape& shape = input_node(0).shape;
    std::vector<int> axes = p.axes;
    std::erase_if(axes, [&](int axis) { return same(shape[axis], 1); });
    Shape extents;
    for (const int axis : axes) extents.push_back(shape[axis]);
    const Variables over = draft.reduction_variables(extents);
    Coordinates at = request.at;
    for (size_t i = 0; i < axes.size(); ++i) {
      at[axes[i]] = leaf(Index::Atom::Kind::Variable, over[i], extents[i]);
    }
    auto& rows = std::get<loops::Rows>(draft.kernel_.loops);
    rows.reductions.insert(rows.reductions.begin(), request.expr);
    const Sym times = draft.kernel_.count(rows.rows) * element_count(extents);
    const ExprId element = draft.request(node.inputs[0], at, {static_cast<double>(times.hint())});
    return {expr::Reduce{p.op, over}, node.dtype, {element}};
  }

  Expr operator()(const prim::Matmul&) const {
    loops::Contraction nest{.dot = request.expr};
    const Shape shape = shape_of_part();
    const size_t rank = shape.size();
    Coordinates result = draft.new_variables({shape.begin(), shape.end() - 2}, nest.batch);
    result.push_back(draft.new_variable(shape[rank - 2], nest.rows));
    result.push_back(draft.new_variable(shape[rank - 1], nest.columns));
    Coordinates left = result, right = result;
    left[rank - 1] = right[rank - 2] = draft.new_variable(input_node(0).shape.back(), nest.depth);
    arrange(nest, result);
    return {expr::Dot{},
            node.dtype,
            {operand(0, left, nest, nest.rows, nest.columns),
             operand(1, right, nest, nest.columns, nest.rows)}};
  }

  // Groups are the batch, filters the rows, and output pixels the columns.
  Expr operator()(const prim::Conv& p) const {
    loops::Contraction nest{.dot = request.expr};
    const Shape &image = input_node(0).shape, &weight = input_node(1).shape;
    const Sym filters = floor_div(weight[0], p.groups);
    const Index group = draft.new_variable(p.groups, nest.batch);
    const Index filter = group * filters + draft.new_variable(filters, nest.rows);
    Shape pixels = shape_of_part(), window = weight;
    pixels[1] = window[0] = 1;
    Coordinates result = draft.new_variables(pixels, nest.columns);
    Coordinates tap = draft.new_variables(window, nest.depth);
    result[1] = tap[0] = filter;
    arrange(nest, result);

    Coordinates source{result[0], group * weight[1] + tap[1]};
    std::vector<ExprId> inside;
    for (size_t axis = 2; axis < image.size(); ++axis) {
      const Index position = result[axis] * p.stride[axis - 2] + tap[axis] * p.dilation[axis - 2] -
                             p.padding[axis - 2];
      const bool is_padded = p.padding[axis - 2] != 0;
      if (is_padded) inside.push_back(within(position, image[axis]));
      source.push_back(is_padded ? clamp(position, image[axis]) : position);
    }
    ExprId pixel = operand(0, source, nest, nest.columns, nest.rows);
    for (const ExprId condition : inside) {
      pixel = draft.add(where(condition, pixel, draft.add({prim::Constant{Sym(0)}, node.dtype})));
    }
    return {expr::Dot{}, node.dtype, {operand(1, tap, nest, nest.rows, nest.columns), pixel}};
  }

  // A contraction that was split has one more axis than its inputs.
  Shape shape_of_part() const {
    return {node.shape.end() - std::ssize(input_node(0).shape), node.shape.end()};
  }

  void arrange(loops::Contraction& nest, Coordinates result) const {
    if (result.size() < node.shape.size()) {
      result.insert(result.begin(), draft.new_variable(node.shape[0], nest.parts));
    }
    draft.definitions_ = draft.invert(request, result).value_or(Coordinates());
    draft.kernel_.loops = nest;
  }

  ExprId operand(size_t position, const Coordinates& at, const loops::Contraction& nest,
                 const Variables& own, const Variables& other) const {
    const auto count = [&](const Variables& variables) {
      return draft.kernel_.count(variables).hint();
    };
    const int64_t tiles = (count(other) + kTileSide - 1) / kTileSide;
    const double times = static_cast<double>(count(nest.batch) * count(own) * count(nest.depth)) *
                         static_cast<double>(tiles);
    return draft.request(node.inputs[position], at, {times, true});
  }
};

void KernelDraft::take_in(const Request& request) {
  const Node& node = context_.graph[request.node];
  cost_ += own_cost(node);
  Expr result = std::visit(Expander{*this, request, node}, node.primitive);
  kernel_.exprs[request.expr] = std::move(result);
}

}  // namespace vkc
