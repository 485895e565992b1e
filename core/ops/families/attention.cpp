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
  if (drops || !matters || !eager_fuses_attention(b, a)) {
    const bool uses_values_as_they_are =
        v.dtype() == query.dtype && identical(without_axes(a[2].tensor().sizes, {last - 1}),
                                              without_axes(value.shape(), {last - 1}));
    if (uses_values_as_they_are)
      keep_contiguous_for(b, {Arg::Kind::Tuple, {a[0], a[1], a[3]}}, {a[2]});
    return b.result(value, query.dtype);
  }
  const Tensor& result = b.result(value, query.dtype, copy_strides(query));
  const bool keeps_mask = a[3].given() && a[3].tensor().dtype != DType::Bool;
  keep_for(b, {Arg::Kind::Tuple, a}, {a[0], a[1], a[2], keeps_mask ? a[3] : Arg(), result});
  return result;
}

// What nn.MultiheadAttention calls for inference. Its mask hides the places that are not 0.
Arg multi_head_attention(Builder& b, Args a) {
  const Tensor& query = a[0];
  const Sym width = a[3].integer;
  const Sym heads = a[4].integer;
  require(query.rank() == 3 && query.sizes[2] == width && heads > 0 &&
              floor_mod(width, heads) == 0 &&
              equal_sizes(a[5].tensor().sizes, {width * 3, width}) &&
              equal_sizes(a[6].tensor().sizes, {width * 3}),
          "the query or the weights do not fit the heads");
  cover_only(!is_empty(query.sizes) && !b.modes().autocast_type(),
             "its query is empty, or autocast is on");
  const Shape by_head{query.sizes[0], query.sizes[1], heads, floor_div(width, heads)};
  const auto project = [&](int which) {
    require(equal_sizes(a[which].tensor().sizes, query.sizes),
            "query, key and value differ in shape");
    const auto third = [&](const Arg& all) {
      return Eager(b, all).op("narrow", 0, width * which, width);
    };
    return b.read_floating(Eager(b, a[which]).op("linear", third(a[5]), third(a[6])).tensor())
        .reshape(by_head)
        .permute({0, 2, 1, 3});
  };
  const Value q = project(0);
  Value scores = matmul(q, project(1).transpose_last()) * rsqrt(q.constant(by_head[3]));
  if (a[9].given()) {
    const Tensor& mask = a[9];
    const bool hides_padding = a[12].given() && a[12].integer == 1;
    cover_only(
        a[12].given() &&
            equal_sizes(mask.sizes, hides_padding ? Shape{by_head[0], by_head[1]} : scores.shape()),
        "its mask has an unusual shape");
    const Value hidden = b.operand(mask, DType::Bool);
    scores = where(hides_padding ? hidden.reshape({by_head[0], 1, 1, by_head[1]}) : hidden,
                   -infinity, scores);
  }
  const Value weights = softmax(scores, {3});
  const Value mixed = matmul(weights, project(2)).permute({0, 2, 1, 3}).reshape(query.sizes);
  const Arg result = call(b, "linear", {b.result(mixed, query.dtype), a[7], a[8]});
  if (!a[10].flag()) return {Arg::Kind::Tuple, {result, {}}};
  const Eager shown(b, b.result(weights, query.dtype));
  return {Arg::Kind::Tuple, {result, a[11].flag() ? shown.op("mean", 1) : shown}};
}

// What nn.TransformerEncoderLayer calls for inference.
Arg encoder_layer(Builder& b, Args a) {
  const auto attend = [&](const Eager& x) {
    return x.op("_native_multi_head_attention", x, x, a[1], a[2], a[3], a[4], a[5], a[6], a[18],
                false, true, a[19])[0];
  };
  const auto feed_forward = [&](const Eager& x) {
    return x.op("linear", a[14], a[15])
        .op(a[7].flag() ? "gelu" : "relu")
        .op("linear", a[16], a[17]);
  };
  const auto residual = [&](const Eager& x, const auto& block, size_t weight) {
    const auto norm = [&](const Eager& y) {
      return y.op("layer_norm", Shape{a[1].integer}, a[weight], a[weight + 1], a[9]);
    };
    return a[8].flag() ? block(norm(x)) + x : norm(block(x) + x);
  };
  return residual(residual({b, a[0]}, attend, 10), feed_forward, 12);
}

}  // namespace

void add_attention(OpTable& table) {
  table.add(
      "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, "
      "Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False, *, "
      "float? scale=None, bool enable_gqa=False)",
      AutocastLower, attention);
  const std::string projections =
      "int embed_dim, int num_heads, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, "
      "Tensor proj_bias, ";
  table.add("_native_multi_head_attention(Tensor query, Tensor key, Tensor value, " + projections +
                "Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True, int? "
                "mask_type=None)",
            HostGradient, multi_head_attention);
  table.add(
      "_transformer_encoder_layer_fwd(Tensor src, " + projections +
          "bool use_gelu, bool norm_first, float eps, Tensor norm_weight_1, Tensor norm_bias_1, "
          "Tensor norm_weight_2, Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1, "
          "Tensor ffn_weight_2, Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None)",
      HostGradient, encoder_layer);
}

}  // namespace vkc::ops
