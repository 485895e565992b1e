#include "core/ops/eager.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

// Gives each head of the keys or values to `heads / its own count` consecutive query heads.
Value share_heads(Value x, Sym heads) {
  require(x.rank() >= 3, "grouped queries need a dimension of heads");
  const int axis = x.rank() - 3;
  require(floor_mod(heads, x.size(axis)) == 0, "the key heads do not divide the query heads");
  return repeated(x, axis, floor_div(heads, x.size(axis)), true);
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
    if ((b.grad(mask) != Grad::No && b.requires_grad(mask)) ||
        (mask.rank() != 2 && mask.rank() != rank))
      return false;
  }
  return b.modes().flash_attention_enabled();
}

Arg attention(Builder& b, Args a) {
  const Tensor& query = a[0];
  for (const Tensor* x : {a[0].pointer, a[1].pointer, a[2].pointer}) {
    require(x->dtype == query.dtype && x->rank() >= 2, "it needs matrices of one dtype");
    cover_only(!is_empty(x->sizes), "a tensor is empty");
  }
  const bool drops = b.specialize(a[4]) != 0;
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
  const Value shares = exp(scores - where(blind, 0, peak));
  Value weights = as_softmax_of(shares / where(blind, 1, sum(shares, {last})), scores, {last});
  if (drops) {
    const Tensor& kept = b.result(weights, weights.dtype());
    b.storages()[kept.storage].is_resident =
        b.is_resident(query) || b.is_resident(a[1]) || b.is_resident(a[2]);
    weights = b.read(Eager(b, kept).op("dropout", a[4], true).tensor());
  }
  const Value value = matmul(weights, v);
  const bool differentiated = needs_gradient(b, a);
  const bool matters = differentiated || !is_contiguous(query.sizes, query.strides);
  if (drops || !matters || !eager_fuses_attention(b, a)) return b.result(value, query.dtype);
  const Tensor& result = b.result(value, query.dtype, copy_strides(query));
  for (const Tensor* x : {a[0].pointer, a[1].pointer, a[2].pointer, &result})
    b.save_for_backward(*x);
  return result;
}

}  // namespace

void add_attention(OpTable& table) {
  table.add(
      "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, "
      "Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False, *, "
      "float? scale=None, bool enable_gqa=False)",
      AutocastLower, attention);
}

}  // namespace vkc::ops
