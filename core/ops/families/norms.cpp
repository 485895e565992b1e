// Norms and distances.

#include <cmath>

#include "core/ops/eager.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/reduction.h"

namespace vkc::ops {
namespace {

// Arguments, here and in the next two: input, order, dim, keepdim, dtype.
Arg norm_of_vectors(Builder& b, Args a) {
  const Reduction r(a[0], a[2], a[3]);
  const DType dtype = a[4].dtype_or(r.input->dtype);
  require(is_floating(r.input->dtype) && promote(r.input->dtype, dtype) == dtype,
          "it needs a floating-point tensor, and a dtype at least as wide");
  const double order = a[1].given() ? b.specialize(a[1]) : 2;
  require((order >= 0 && order < infinity) || r.count() != 0, "it reduces over no elements");
  cover_only(order != 0 || !needs_gradient(b, a), "it has no gradient");
  return r.result(b, vector_norm(promoted(b, a[0], dtype), order, r.axes), dtype);
}

Eager norm(Builder& b, const Arg& x, const Arg& order, const Arg& dim, bool keepdim,
           const Arg& dtype = {}) {
  return {
      b, call(b, "linalg_vector_norm", {x, order, dim, Arg::boolean(keepdim)}, {{"dtype", dtype}})};
}

Arg norm_of_matrices(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Arg dims = a[2].given() ? a[2] : Arg(Arg::Kind::Tuple, {Sym(-2), Sym(-1)});
  require(x.rank() >= 2 && wrap_axes(dims, x.rank()).size() == 2 && dims.items.size() == 2,
          "it needs two dimensions");
  if (a[1].text == "fro") return norm(b, x, Sym(2), dims, a[3].flag(), a[4]);
  const double order = a[1].is_scalar() ? b.specialize(a[1]) : 2;
  cover_only(std::abs(order) == 1 || std::isinf(order), "it has no kernel for singular values");
  cover_only(!is_empty(x.sizes), "a tensor is empty");
  const Eager sums = norm(b, x, Sym(1), dims.items[std::isinf(order) ? 1 : 0], true, a[4]);
  return sums.op(order > 0 ? "amax" : "amin", dims, a[3]);
}

Arg norm_of_either(Builder& b, Args a) {
  const size_t axes = a[2].given() ? a[2].integers().size() : a[0].tensor().rank();
  require(axes == 1 || axes == 2 || (!a[1].given() && !a[2].given()),
          "it needs one or two dimensions");
  if (a[1].given() && axes == 2) return norm_of_matrices(b, a);
  require(a[1].kind != Arg::Kind::Text, "the order is for matrices");
  return norm(b, a[0], a[1].given() ? a[1] : Sym(2), a[2], a[3].flag(), a[4]);
}

Arg cosine_similarity(Builder& b, Args a) {
  const DType dtype = result_type(b, {a[0], a[1]});
  require(is_floating(dtype) && b.specialize(a[3]) >= 0,
          "it needs floating-point tensors and eps >= 0");
  const Shape sizes = broadcast(a[0].tensor().sizes, a[1].tensor().sizes);
  const auto unit = [&](const Arg& arg) {
    const Eager x = Eager(b, arg)
                        .op("to", is_floating(arg.tensor().dtype) ? arg.tensor().dtype : dtype)
                        .op("expand", sizes);
    const Arg length = norm(b, x, Sym(2), a[2], true);
    const Value exact = b.read_floating(length);
    const Value floored = with_gradient(maximum(exact, b.scalar(a[3], exact.dtype())), exact);
    return x / b.result(floored, length.tensor().dtype);
  };
  return (unit(a[0]) * unit(a[1])).op("sum", a[2]);
}

Arg renorm(Builder& b, Args a) {
  const Tensor& input = a[0];
  const double order = b.specialize(a[1]);
  const double limit = b.specialize(a[3]);
  require(order > 0 && limit >= 0 && input.rank() > 1, "it needs a matrix, p > 0 and maxnorm >= 0");
  cover_only(!is_empty(input.sizes), "a tensor is empty");
  std::vector<int> axes = axis_range(0, input.rank());
  axes.erase(axes.begin() + wrap_axis(a[2].integer, input.rank()));
  const Value x = b.read_floating(input);
  const Value length = vector_norm(x, order, axes);
  return b.result(x * where(length > limit, limit / (length + 1e-7), 1), input.dtype);
}

Arg all_distances(Builder& b, Args a) {
  const Tensor& left = a[0];
  const Tensor& right = a[1];
  const double order = b.specialize(a[2]);
  require(left.rank() >= 2 && right.rank() >= 2 && left.sizes.back() == right.sizes.back() &&
              order >= 0,
          "it needs matrices of one width, and p >= 0");
  cover_only(left.dtype == right.dtype && byte_size(left.dtype) >= 4 && !is_empty(left.sizes) &&
                 !is_empty(right.sizes),
             "it has no kernel for these dtypes or for empty tensors");
  const int64_t mode = a[3].integer.specialize();
  require(mode >= 0 && mode <= 2, "compute_mode is unknown");
  if (left.rank() == right.rank() && equal_sizes({left.sizes.begin(), left.sizes.end() - 2},
                                                 {right.sizes.begin(), right.sizes.end() - 2}))
    keep_contiguous_for(b, {Arg::Kind::Tuple, a}, {left, right});
  const auto is_tall = [](const Tensor& x) { return x.sizes[x.rank() - 2] > 25; };
  if (order == 2 && (mode == 1 || (mode == 0 && (is_tall(left) || is_tall(right))))) {
    const Value x = b.read_floating(left);
    const Value y = b.read_floating(right).transpose_last();
    const Value squares =
        sum(x * x, {x.rank() - 1}) + sum(y * y, {y.rank() - 2}) - matmul(x, y) * 2;
    const Value root = sqrt(maximum(squares, 0));
    return b.result(with_slope(root, squares, where(equal(root, 0), 0, 0.5 / root)), left.dtype);
  }
  cover_only(order < infinity || !needs_gradient(b, a), "its gradient has no kernel");
  Value gaps = b.read_floating(Eager(b, left).op("unsqueeze", -2).tensor()) -
               b.read_floating(Eager(b, right).op("unsqueeze", -3).tensor());
  if (order == infinity) gaps = where(is_nan(gaps), 0, gaps);
  const std::vector<int> last{gaps.rank() - 1};
  return b.result(vector_norm(gaps, order, last).reshape(without_axes(gaps.shape(), last)),
                  left.dtype);
}

}  // namespace

void add_norms(OpTable& table) {
  const std::string rest = ", int[1]? dim=None, bool keepdim=False, *, DType? dtype=None)";
  table.add("linalg_vector_norm(Tensor x, float ord=2" + rest, Out | KeepsFirst | KeepsResult,
            norm_of_vectors);
  table.add("linalg_matrix_norm(Tensor input, float ord" + rest, Out, norm_of_matrices);
  table.add("linalg_matrix_norm(Tensor input, str ord='fro'" + rest, Out, norm_of_matrices);
  table.add("linalg_norm(Tensor input, float? ord=None" + rest, Out, norm_of_either);
  table.add("linalg_norm(Tensor input, str ord" + rest, Out, norm_of_either);
  table.add("dist(Tensor input, Tensor other, float p=2)", KeepsFirst | KeepsSecond,
            [](Builder& b, Args a) { return norm(b, Eager(b, a[0]) - a[1], a[2], {}, false); });
  table.add(
      "pairwise_distance(Tensor x1, Tensor x2, float p=2, float eps=1e-6, bool keepdim=False)",
      [](Builder& b, Args a) {
        const Eager gaps = Eager(b, a[0]) - a[1] + Real{b.specialize(a[3])};
        return norm(b, gaps, a[2], Sym(-1), a[4].flag());
      });
  table.add("cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-8)",
            cosine_similarity);
  table.add("cdist(Tensor x1, Tensor x2, float p=2, int? compute_mode=None)",
            AutocastFloat | KeepsResult, all_distances);
  table.add("renorm(Tensor input, float p, int dim, float maxnorm)", InPlace | Out | KeepsFirst,
            renorm);
}

}  // namespace vkc::ops
