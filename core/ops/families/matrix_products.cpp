#include <limits>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace vkc::ops {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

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
Lowering biased_product(int rank) {
  return [=](Builder& b, Args a) -> Arg {
    const DType dtype = a[0].tensor().dtype;
    require(a[1].tensor().dtype == dtype, "the dtypes differ");
    cover_only(is_floating(dtype), "it has no kernel for integers");
    const auto scaled = [&](Value value, const Arg& scale) {
      return same(scale.integer, 1) ? value : value * b.checked_scalar(scale, value.dtype());
    };
    cover_only(b.specialize(a[4]) != 0, "alpha is 0");
    const Value value = scaled(ranked_product(b, a[1], a[2], rank, rank), a[4]);
    const Value bias = b.read(a[0]).widen().broadcast_to(value.shape());
    return b.result(b.specialize(a[3]) == 0 ? value : value + scaled(bias, a[3]), dtype);
  };
}

Arg linear(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Tensor& weight = a[1];
  cover_only(weight.rank() == 2, "its weight is not a matrix");
  const Value value = product(b.read(x), b.read(weight).transpose_last());
  if (!a[2].given()) return b.result(value, x.dtype);
  const Tensor& bias = a[2];
  cover_only(bias.dtype == x.dtype && bias.rank() <= 1,
             "its bias is not a vector of the input's dtype");
  return b.result(value + b.read(bias).widen().broadcast_to(value.shape()), x.dtype);
}

Arg outer(Builder& b, Args a) {
  require(a[0].tensor().rank() == 1 && a[1].tensor().rank() == 1, "it needs two vectors");
  const DType dtype = result_type(b, {a[0], a[1]});
  const Value value = promoted(b, a[0], dtype).along(0, 2) * promoted(b, a[1], dtype);
  return b.result(value, dtype);
}

// Gives each head of the keys or values to `heads / its own count` consecutive query heads.
Value share_heads(Value x, Sym heads) {
  require(x.rank() >= 3, "grouped queries need a dimension of heads");
  const int axis = x.rank() - 3;
  Shape sizes = x.shape();
  require(floor_mod(heads, sizes[axis]) == 0, "the key heads do not divide the query heads");
  Shape grouped = sizes;
  grouped.insert(grouped.begin() + axis + 1, 1);
  x = x.reshape(grouped);
  grouped[axis + 1] = floor_div(heads, sizes[axis]);
  sizes[axis] = heads;
  return x.broadcast_to(grouped).reshape(sizes);
}

// Eager's fused kernel lays the result out like the query. Its general one makes it contiguous.
bool eager_fuses_attention(Builder& b, Args a) {
  const Tensor& query = a[0];
  const int rank = query.rank();
  for (const Tensor* x : {a[0].pointer, a[1].pointer, a[2].pointer}) {
    if (x->rank() != rank || (rank != 3 && rank != 4)) return false;
    if (x->strides.back() != 1 || x->sizes.back() != query.sizes.back()) return false;
    if (rank == 4 && x->sizes[0] != query.sizes[0]) return false;
    const Sym heads = x->sizes[rank - 3];
    if (heads != a[1].tensor().sizes[rank - 3] && x != &query) return false;
    if (heads != query.sizes[rank - 3] && heads != 1 && !a[7].flag()) return false;
  }
  if (a[3].given()) {
    const Tensor& mask = a[3];
    if (b.requires_grad(mask) || (mask.rank() != 2 && mask.rank() != rank)) return false;
  }
  return b.modes().flash_attention_enabled();
}

Arg attention(Builder& b, Args a) {
  const Tensor& query = a[0];
  for (const Tensor* x : {a[0].pointer, a[1].pointer, a[2].pointer}) {
    require(x->dtype == query.dtype && x->rank() >= 2, "it needs matrices of one dtype");
    cover_only(!is_empty(x->sizes), "a tensor is empty");
  }
  cover_only(b.specialize(a[4]) == 0, "it draws from PyTorch's random generator");
  const Value q = b.read_floating(query);
  Value k = b.read_floating(a[1]);
  Value v = b.read_floating(a[2]);
  if (a[7].flag()) {
    require(q.rank() >= 3, "grouped queries need a dimension of heads");
    k = share_heads(k, q.size(q.rank() - 3));
    v = share_heads(v, q.size(q.rank() - 3));
  }
  const Value scale =
      a[6].given() ? b.scalar(a[6], q.dtype()) : rsqrt(q.constant(query.sizes.back()));
  Value scores = matmul(q, k.transpose_last()) * scale;
  const int last = scores.rank() - 1;
  if (a[5].flag()) {
    require(!a[3].given(), "it takes a mask or is_causal, not both");
    const Value row = iota(b.graph(), scores.size(last - 1)).along(0, 2);
    scores = where(iota(b.graph(), scores.size(last)) <= row, scores, -infinity);
  } else if (a[3].given()) {
    const Tensor& mask = a[3];
    require(mask.dtype == DType::Bool || mask.dtype == DType::F32 || mask.dtype == query.dtype,
            "the mask must be bool, float32 or of the query's dtype");
    cover_only(mask.rank() >= 2, "its mask is not a matrix");
    const Value given = b.read(mask).broadcast_to(scores.shape());
    scores = scores + (mask.dtype == DType::Bool ? where(given, q.constant(false), -infinity)
                                                 : given.cast(q.dtype()));
  }
  // A row with every key masked attends to nothing.
  const Value peak = scores.reduce(ReduceOp::Max, {last});
  const Value blind = equal(peak, -infinity);
  const Value weights = exp(scores - where(blind, 0, peak));
  const Value value = matmul(weights / where(blind, 1, weights.reduce(ReduceOp::Sum, {last})), v);
  if (is_contiguous(query.sizes, query.strides) || !eager_fuses_attention(b, a))
    return b.result(value, query.dtype);
  return b.result(value, query.dtype, copy_strides(query));
}

}  // namespace

void add_matrix_products(OpTable& table) {
  table.add("matmul|linalg_matmul(Tensor input, Tensor other)", AutocastLower,
            [](Builder& b, Args a) -> Arg {
              return b.result(product(b.read(a[0]), b.read(a[1])), a[0].tensor().dtype);
            });
  table.add("dot(Tensor input, Tensor tensor)", plain_product(1, 1));
  table.add("mv(Tensor input, Tensor vec)", plain_product(2, 1));
  table.add("mm(Tensor input, Tensor mat2)", AutocastLower, plain_product(2, 2));
  table.add("bmm(Tensor input, Tensor mat2)", AutocastLower, plain_product(3, 3));
  table.add("addmm(Tensor input, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1)",
            AutocastLower, biased_product(2));
  table.add("baddbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1)",
            AutocastLower, biased_product(3));
  table.add("linear(Tensor input, Tensor weight, Tensor? bias=None)", AutocastLower, linear);
  table.add("outer|ger(Tensor input, Tensor vec2)", outer);
  table.add(
      "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, "
      "Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False, *, "
      "float? scale=None, bool enable_gqa=False)",
      AutocastLower, attention);
}

}  // namespace vkc::ops
