// Sums of products over named axes. Each is reduced to the batched product that eager uses, which
// decides the result's strides and what autocast does.

#include <algorithm>
#include <cctype>
#include <map>

#include "core/ops/eager.h"
#include "core/ops/families.h"

namespace vkc::ops {
namespace {

std::vector<int> concatenated(std::initializer_list<std::vector<int>> groups) {
  std::vector<int> all;
  for (const std::vector<int>& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

// Multiplies two tensors of one rank, and sums over `summed`, which stay with size 1.
Eager contract_pair(Eager left, Eager right, const std::vector<int>& summed) {
  if (summed.empty()) return left * right;
  std::vector<int> shared, of_left, of_right;
  for (int axis = 0; axis < left.rank(); ++axis) {
    if (std::ranges::count(summed, axis) != 0) continue;
    const bool in_left = left.size(axis) != 1;
    (in_left ? (right.size(axis) != 1 ? shared : of_left) : of_right).push_back(axis);
  }
  if (!of_left.empty() && !of_right.empty() && of_right.back() < of_left.front()) {
    std::swap(left, right);
    std::swap(of_left, of_right);
  }
  const auto as_batch = [&](const Eager& x, const std::vector<int>& rows,
                            const std::vector<int>& columns, const std::vector<int>& unit) {
    const Shape& sizes = x.tensor().sizes;
    return x.op("permute", concatenated({shared, rows, columns, unit}))
        .op("reshape", Shape{count_along(sizes, shared), count_along(sizes, rows),
                             count_along(sizes, columns)});
  };
  const Eager product = as_batch(left, of_left, summed, of_right)
                            .op("bmm", as_batch(right, summed, of_right, of_left));
  const std::vector<int> order = concatenated({shared, of_left, summed, of_right});
  Shape sizes;
  for (const int axis : order) {
    const bool is_summed = std::ranges::count(summed, axis) != 0;
    sizes.push_back(is_summed ? Sym(1) : broadcast({left.size(axis)}, {right.size(axis)})[0]);
  }
  return product.op("view", sizes).op("movedim", axis_range(0, left.rank()), order);
}

// A letter, or for an axis under an ellipsis its position from the ellipsis's end, below 0.
using Labels = std::vector<int>;

// `rank` is that of the operand, or less than 0 for a result whose ellipsis has `widest` axes.
Labels parse_term(std::string term, int rank, int widest = 0) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  require(std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; }),
          "a subscript is not a letter");
  Labels labels(term.begin(), term.end());
  const int covered = rank < 0 ? widest : rank - static_cast<int>(term.size());
  require(rank < 0 || covered == 0 || (covered > 0 && dots != std::string::npos),
          "the subscripts do not fit an operand");
  if (dots == std::string::npos) return labels;
  const Labels broadcast = axis_range(-covered, 0);
  labels.insert(labels.begin() + static_cast<ptrdiff_t>(dots), broadcast.begin(), broadcast.end());
  return labels;
}

struct Equation {
  Equation(std::string text, Args operands) {
    require(text.find(". ") == std::string::npos || text.find("... ") != std::string::npos,
            "an ellipsis is cut");
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    std::string rest = text.substr(0, arrow) + ",";
    require(std::ranges::count(rest, ',') == std::ssize(operands),
            "there is not one term for each operand");
    std::map<int, int> uses;
    for (const Tensor& x : operands) {
      terms.push_back(parse_term(rest.substr(0, rest.find(',')), x.rank()));
      rest.erase(0, rest.find(',') + 1);
      for (const int label : terms.back()) ++uses[label];
    }
    if (arrow != std::string::npos)
      order = parse_term(text.substr(arrow + 2), -1, uses.empty() ? 0 : -uses.begin()->first);
    for (const auto& [label, count] : uses) {
      if (arrow == std::string::npos && (label < 0 || count == 1)) order.push_back(label);
    }
    kept = static_cast<int>(order.size());
    for (const int label : order)
      require(uses.erase(label) == 1, "a subscript of the result is repeated or unknown");
    for (const auto& [label, count] : uses) order.push_back(label);
  }

  // `x` with one axis for each label of the equation.
  Eager aligned(Eager x, Labels labels) const {
    for (int axis = 0; axis < std::ssize(labels);) {
      const int first = static_cast<int>(std::ranges::find(labels, labels[axis]) - labels.begin());
      if (first == axis) {
        ++axis;
        continue;
      }
      require(x.size(first) == x.size(axis), "a repeated subscript has two sizes");
      x = x.op("diagonal", 0, first, axis).op("movedim", -1, first);
      labels.erase(labels.begin() + axis);
    }
    std::vector<int> axes;
    for (const int label : order) {
      axes.push_back(static_cast<int>(std::ranges::find(labels, label) - labels.begin()));
      if (axes.back() < std::ssize(labels)) continue;
      labels.push_back(label);
      x = x.op("unsqueeze", -1);
    }
    return x.op("permute", axes);
  }

  std::vector<Labels> terms;
  // The labels of the result, and then the summed ones.
  Labels order;
  int kept = 0;
};

// `path` lists the pairs of operands to contract. Each product joins the end of the operands.
Arg einsum(Builder& b, Args a) {
  const Equation equation(a[0].text, a[1].items);
  std::vector<Eager> operands;
  Shape sizes;
  for (size_t i = 0; i < equation.terms.size(); ++i) {
    operands.push_back(equation.aligned({b, a[1].items[i]}, equation.terms[i]));
    sizes = broadcast(sizes, operands.back().tensor().sizes);
  }
  const std::vector<int> summed = axis_range(equation.kept, static_cast<int>(sizes.size()));
  if (operands.size() == 1) return summed.empty() ? operands[0] : operands[0].op("sum", summed);
  Shape path = a[2].integers();
  require(!a[2].given() || path.size() == 2 * (operands.size() - 1),
          "the path has the wrong length");
  for (size_t step = 0; operands.size() > 1; step += 2) {
    const auto [i, j] = a[2].given()
                            ? std::minmax({path[step].specialize(), path[step + 1].specialize()})
                            : std::pair<int64_t, int64_t>(0, 1);
    require(i >= 0 && i < j && j < std::ssize(operands), "the path names no pair of operands");
    Eager left = operands[i];
    Eager right = operands[j];
    operands.erase(operands.begin() + j);
    operands.erase(operands.begin() + i);
    std::vector<int> both, of_left, of_right;
    for (const int axis : summed) {
      const auto has_axis = [&](const Eager& x) { return x.size(axis) != 1; };
      if (std::ranges::any_of(operands, has_axis) || (!has_axis(left) && !has_axis(right)))
        continue;
      (has_axis(left) ? (has_axis(right) ? both : of_left) : of_right).push_back(axis);
    }
    if (!of_left.empty()) left = left.op("sum", of_left, true);
    if (!of_right.empty()) right = right.op("sum", of_right, true);
    operands.insert(a[2].given() ? operands.end() : operands.begin(),
                    contract_pair(left, right, both));
  }
  return summed.empty() ? operands[0] : operands[0].op("squeeze", summed);
}

Arg tensordot(Builder& b, Args a) {
  Eager left(b, a[0]);
  Eager right(b, a[1]);
  require(a[2].items.size() == a[3].items.size() && left.tensor().dtype == right.tensor().dtype,
          "the lists of dimensions or the dtypes differ");
  cover_only(a[2].items.empty() || (left.rank() > 0 && right.rank() > 0),
             "a tensor has no dimensions");
  std::vector<int> of_left, of_right;
  for (size_t i = 0; i < a[2].items.size(); ++i) {
    const int l = of_left.emplace_back(wrap_axis(a[2].items[i].integer, left.rank()));
    const int r = of_right.emplace_back(wrap_axis(a[3].items[i].integer, right.rank()));
    if (left.size(l) == right.size(r)) continue;
    require(left.size(l) == 1 || right.size(r) == 1, "the contracted sizes differ");
    Eager& longer = left.size(l) == 1 ? right : left;
    longer = longer.op("sum", left.size(l) == 1 ? r : l, true).op("to", longer.tensor().dtype);
  }
  const Shape rows = without_axes(left.tensor().sizes, of_left);
  const Shape columns = without_axes(right.tensor().sizes, of_right);
  const Sym inner = count_along(left.tensor().sizes, of_left);
  const int count = static_cast<int>(of_left.size());
  left = left.op("movedim", of_left, axis_range(-count, 0))
             .op("reshape", Shape{element_count(rows), inner});
  right = right.op("movedim", of_right, axis_range(0, count))
              .op("reshape", Shape{inner, element_count(columns)});
  const Shape sizes = joined(rows, columns);
  if (left.size(0) != 1 || right.size(1) != 1) return left.op("mm", right).op("view", sizes);
  return left.op("view", Shape{-1}).op("dot", right.op("view", Shape{-1})).op("view", sizes);
}

Arg inner(Builder& b, Args a) {
  const Eager left(b, a[0]);
  const Eager right(b, a[1]);
  if (left.rank() == 0 || right.rank() == 0) return left * right;
  require(left.size(-1) == right.size(-1), "the last sizes differ");
  return left.op("tensordot", right, Shape{-1}, Shape{-1});
}

Arg bilinear(Builder& b, Args a) {
  const Tensor& left = a[0];
  const Tensor& right = a[1];
  const Tensor& weight = a[2];
  require(left.rank() > 0 && right.rank() == left.rank() && weight.rank() == 3,
          "a tensor has the wrong number of dimensions");
  const Shape batch(left.sizes.begin(), left.sizes.end() - 1);
  require(equal_sizes(left.sizes, joined(batch, {weight.sizes[1]})) &&
              equal_sizes(right.sizes, joined(batch, {weight.sizes[2]})),
          "the inputs do not fit the weight");
  cover_only(right.dtype == left.dtype && !b.modes().autocast_type(),
             "its dtypes differ, or autocast is on");
  const Eager forms = Eager(b, right)
                          .op("linear", Eager(b, weight).op("flatten", 0, 1))
                          .op("view", joined(batch, {weight.sizes[0], weight.sizes[1]}));
  const Eager value = (forms * Eager(b, left).op("unsqueeze", -2))
                          .op("sum", -1)
                          .op("to", left.dtype)
                          .op("contiguous");
  keep_contiguous_for(b, {Arg::Kind::Tuple, {left, right, weight}}, {left, right, weight});
  if (!a[3].given()) return value;
  require(a[3].tensor().dtype == left.dtype && equal_sizes(a[3].tensor().sizes, {weight.sizes[0]}),
          "the bias does not fit the weight");
  return value + a[3];
}

}  // namespace

void add_contractions(OpTable& table) {
  table.add("einsum(str equation, Tensor[] tensors, *, int[]? path=None)", einsum);
  table.add("tensordot(Tensor input, Tensor other, int[] dims_self, int[] dims_other)", Out,
            tensordot);
  table.add("inner(Tensor input, Tensor other)", Out, inner);
  table.add("bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None)", bilinear);
}

}  // namespace vkc::ops
