#include "core/ops/eager.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

// A vector on the left is a row and on the right a column. The result does not keep that axis.
Value product(Value left, Value right) {
  require(left.dtype() == right.dtype() && left.dtype() != DType::Bool,
          "the dtypes differ or are bool");
  require(left.rank() > 0 && right.rank() > 0, "both tensors need a dimension");
  const bool is_row = left.rank() == 1;
  const bool is_column = right.rank() == 1;
  if (is_column) right = right.along(0, 2);
  Shape sizes = left.shape();
  if (right.rank() == 2) {
    // One tall matrix makes better tiles than a batch of short ones.
    const Sym inner = sizes.back();
    sizes.pop_back();
    const Value rows = left.reshape({element_count(sizes), inner});
    if (!is_column) sizes.push_back(right.size(1));
    return matmul(rows.widen(), right.widen()).reshape(sizes);
  }
  const Value value = matmul((is_row ? left.along(1, 2) : left).widen(), right.widen());
  return is_row ? value.reshape(without_axes(value.shape(), {value.rank() - 2})) : value;
}

// Eager keeps each factor for the other's gradient, unless it had to copy it to fold batches.
void save_factors(Builder& b, const Tensor& left, const Tensor& right) {
  const auto batch = [](const Tensor& x) {
    return Shape(x.sizes.begin(), x.sizes.end() - std::min(x.rank(), 2));
  };
  const auto is_kept = [&](const Tensor& x, const Tensor& other) {
    if (x.rank() <= 2) return true;
    if (other.rank() <= 2) return &x == &left && is_contiguous(x.sizes, x.strides);
    return equal_sizes(batch(x), batch(other)) &&
           view_strides(x, {element_count(batch(x)), x.sizes.end()[-2], x.sizes.back()});
  };
  if (needs_gradient(b, {right}) && is_kept(left, right)) b.save_for_backward(left);
  if (needs_gradient(b, {left}) && is_kept(right, left)) b.save_for_backward(right);
}

Value ranked_product(Builder& b, const Tensor& left, const Tensor& right, int left_rank,
                     int right_rank) {
  require(left.rank() == left_rank && right.rank() == right_rank,
          "a tensor has the wrong number of dimensions");
  require(left_rank < 3 || left.sizes[0] == right.sizes[0], "the batch sizes differ");
  return product(b.read(left), b.read(right));
}

Lowering plain_product(int left_rank, int right_rank) {
  return [=](Builder& b, Args a) -> Arg {
    return b.result(ranked_product(b, a[0], a[1], left_rank, right_rank), a[0].tensor().dtype);
  };
}

// beta * input + alpha * product. A beta of 0 ignores the input, NaN included.
Lowering biased_product(int left_rank, int right_rank) {
  return [=](Builder& b, Args a) -> Arg {
    const DType dtype = a[0].tensor().dtype;
    require(a[1].tensor().dtype == dtype, "the dtypes differ");
    cover_only(is_floating(dtype) || (dtype != DType::Bool && a[3].kind == Arg::Kind::Int &&
                                      a[4].kind == Arg::Kind::Int),
               "it has no kernel for integers with these scales");
    const auto scaled = [&](Value value, const Arg& scale) {
      return same(scale.integer, 1) ? value : value * b.checked_scalar(scale, value.dtype());
    };
    const Value product = ranked_product(b, a[1], a[2], left_rank, right_rank);
    cover_only(b.specialize(a[4]) != 0, "alpha is 0");
    const Value value = scaled(product, a[4]);
    const Value bias = b.read(a[0]).widen().broadcast_to(value.shape());
    return b.result(b.specialize(a[3]) == 0 ? value : value + scaled(bias, a[3]), dtype);
  };
}

Arg linear(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Tensor& weight = a[1];
  cover_only(weight.rank() == 2, "its weight is not a matrix");
  const Value value = product(b.read(x), b.read(weight).transpose_last());
  save_factors(b, x, weight);
  if (!a[2].given()) return b.result(value, x.dtype);
  const Tensor& bias = a[2];
  cover_only(bias.dtype == x.dtype && bias.rank() <= 1,
             "its bias is not a vector of the input's dtype");
  return b.result(value + b.read(bias).widen().broadcast_to(value.shape()), x.dtype);
}

Arg outer(Builder& b, Args a) {
  const Eager x(b, a[0]);
  require(x.rank() == 1 && a[1].tensor().rank() == 1, "it needs two vectors");
  return x.op("unsqueeze", 1) * a[1];
}

Arg scaled_outer(Builder& b, Args a) {
  const DType dtype = a[0].tensor().dtype;
  cover_only(is_floating(dtype) && a[1].tensor().dtype == dtype && a[2].tensor().dtype == dtype,
             "it has no kernel for integers or mixed dtypes");
  require(a[3].kind != Arg::Kind::Bool && a[4].kind != Arg::Kind::Bool, "beta or alpha is a bool");
  const Eager product = Eager(b, a[1]).op("outer", a[2]) * a[4];
  const Eager bias = Eager(b, a[0]).op("expand", product.tensor().sizes);
  return b.specialize(a[3]) == 0 ? product : bias * a[3] + product;
}

Arg sum_of_products(Builder& b, Args a) {
  const Eager left(b, a[1]);
  const Eager right(b, a[2]);
  require(left.rank() == 3 && right.rank() == 3 && left.size(0) == right.size(0) &&
              left.size(2) == right.size(1),
          "it needs two batches of matrices that fit");
  return call(b, "addmm",
              {a[0], left.op("transpose", 0, 1).op("flatten", 1), right.op("flatten", 0, 1)},
              {{"beta", a[3]}, {"alpha", a[4]}});
}

Arg cross_product(Builder& b, const Tensor& left, const Tensor& right, Sym dim) {
  require(left.rank() == right.rank() && left.dtype == right.dtype && left.dtype != DType::Bool,
          "the ranks or dtypes differ");
  const int axis = existing_axis(left, dim);
  require(left.sizes[axis] == 3 && right.sizes[axis] == 3,
          "the vectors do not have three elements");
  const auto turned = [&](const Tensor& x, int by) {
    const Value v = b.read(x).widen();
    return concat({v.slice(axis, by, 3 - by), v.slice(axis, 0, by)}, axis);
  };
  return b.result(turned(left, 1) * turned(right, 2) - turned(left, 2) * turned(right, 1),
                  left.dtype);
}

Arg kronecker(Builder& b, Args a) {
  const size_t rank = std::max(a[0].tensor().rank(), a[1].tensor().rank());
  const auto aligned = [&](const Tensor& x) { return joined(Shape(rank - x.rank(), 1), x.sizes); };
  const Shape outer = aligned(a[0]);
  const Shape inner = aligned(a[1]);
  Shape blocks, within, sizes;
  for (size_t axis = 0; axis < rank; ++axis) {
    blocks.insert(blocks.end(), {outer[axis], 1});
    within.insert(within.end(), {1, inner[axis]});
    sizes.push_back(outer[axis] * inner[axis]);
  }
  // These have the strides of views, but eager's backward does not notice changes to their bases.
  const auto spread = [&](const Tensor& x, const Shape& shape) {
    return Eager(b, b.result(b.read(x).reshape(shape), x.dtype, view_strides(x, shape).value()));
  };
  return (spread(a[0], blocks) * spread(a[1], within)).op("view", sizes);
}

Arg matrix_power(Builder& b, Args a) {
  Eager square(b, a[0]);
  require(square.rank() >= 2 && square.size(-1) == square.size(-2), "it needs square matrices");
  const int64_t exponent = a[1].integer.specialize();
  cover_only(exponent >= 0, "it has no kernel for inverses");
  const DType dtype = square.tensor().dtype;
  if (exponent == 1) return b.result(b.read(a[0]), dtype);
  if (exponent == 0) {
    const std::vector<Value> at = coordinates(b.graph(), square.tensor().sizes);
    return b.result(equal(at.back(), at.end()[-2]).broadcast_to(square.tensor().sizes), dtype);
  }
  std::optional<Eager> result;
  for (int64_t bits = exponent; bits > 0; bits /= 2) {
    if (bits % 2 == 1) result = result ? result->op("matmul", square) : square;
    if (bits > 1) square = square.op("matmul", square);
  }
  return result.value();
}

}  // namespace

void add_matrix_products(OpTable& table) {
  table.add("matmul|linalg_matmul(Tensor input, Tensor other)", AutocastLower | Out,
            [](Builder& b, Args a) -> Arg {
              const Value value = product(b.read(a[0]), b.read(a[1]));
              save_factors(b, a[0], a[1]);
              return b.result(value, a[0].tensor().dtype);
            });
  table.add("linear(Tensor input, Tensor weight, Tensor? bias=None)", AutocastLower, linear);
  constexpr unsigned plain = Out | KeepsFactors;
  table.add("dot(Tensor input, Tensor tensor)", plain, plain_product(1, 1));
  table.add("vdot(Tensor input, Tensor other)", plain, plain_product(1, 1));
  table.add("mv(Tensor input, Tensor vec)", plain, plain_product(2, 1));
  table.add("mm(Tensor input, Tensor mat2)", plain | AutocastLower, plain_product(2, 2));
  table.add("bmm(Tensor input, Tensor mat2)", plain | AutocastLower, plain_product(3, 3));
  table.add("outer|ger(Tensor input, Tensor vec2)", Out, outer);

  constexpr unsigned biased = InPlace | Out | KeepsLaterFactors;
  const std::string scales = ", *, Scalar beta=1, Scalar alpha=1)";
  table.add("addmv(Tensor input, Tensor mat, Tensor vec" + scales, biased, biased_product(2, 1));
  table.add("addmm(Tensor input, Tensor mat1, Tensor mat2" + scales, biased | AutocastLower,
            biased_product(2, 2));
  table.add("baddbmm(Tensor input, Tensor batch1, Tensor batch2" + scales, biased | AutocastLower,
            biased_product(3, 3));
  table.add("addbmm(Tensor input, Tensor batch1, Tensor batch2" + scales, biased | AutocastLower,
            sum_of_products);
  table.add("addr(Tensor input, Tensor vec1, Tensor vec2" + scales, biased, scaled_outer);

  table.add("linalg_cross(Tensor input, Tensor other, *, int dim=-1)", plain,
            [](Builder& b, Args a) { return cross_product(b, a[0], a[1], a[2].integer); });
  table.add("cross(Tensor input, Tensor other, int dim)", plain,
            [](Builder& b, Args a) { return cross_product(b, a[0], a[1], a[2].integer); });
  table.add("linalg_vecdot(Tensor x, Tensor y, *, int dim=-1)", Out | AutocastLower,
            [](Builder& b, Args a) {
              require(
                  is_floating(a[0].tensor().dtype) && a[1].tensor().dtype == a[0].tensor().dtype,
                  "it needs floating-point tensors of one dtype");
              const Eager x(b, a[0]);
              return x.rank() == 1 && a[1].tensor().rank() == 1 ? x.op("vdot", a[1])
                                                                : (x * a[1]).op("sum", a[2]);
            });
  table.add("kron(Tensor input, Tensor other)", Out, kronecker);
  table.add("matrix_power|linalg_matrix_power(Tensor input, int n)", Out, matrix_power);
  table.add("trace(Tensor input)", AutocastFloat, [](Builder& b, Args a) {
    const Tensor& x = a[0];
    require(x.rank() == 2 && x.dtype != DType::Bool, "it needs a matrix of numbers");
    return Eager(b, x).op("diagonal").op("sum");
  });
}

}  // namespace vkc::ops
