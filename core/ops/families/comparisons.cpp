// Ops that compare elements, and ops that choose between them.

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace vkc::ops {
namespace {

void add_comparison(OpTable& table, const std::string& names, Value (*compare)(Term, Term)) {
  table.add(names + "(Tensor input, Operand other)", InPlace, [compare](Builder& b, Args a) -> Arg {
    const DType dtype = result_type(b, {a[0], a[1]});
    const Value value = compare(promoted(b, a[0], dtype), promoted(b, a[1], dtype));
    return elementwise(b, value, DType::Bool, {a[0], a[1]}, dtype);
  });
}

void add_logical(OpTable& table, const std::string& name, BinaryOp op) {
  table.add(
      name + "(Tensor input, Tensor other)", InPlace | NoGrad, [op](Builder& b, Args a) -> Arg {
        const DType dtype = result_type(b, {a[0], a[1]});
        const auto truth = [&](const Arg& arg) { return b.operand(arg, dtype).cast(DType::Bool); };
        return elementwise(b, binary(op, truth(a[0]), truth(a[1])), DType::Bool, {a[0], a[1]},
                           dtype);
      });
}

Lowering extreme(BinaryOp op) {
  return [op](Builder& b, Args a) -> Arg {
    const DType dtype = result_type(b, {a[0], a[1]});
    const Value value = binary(op, promoted(b, a[0], dtype), promoted(b, a[1], dtype));
    return elementwise(b, value, dtype, {a[0], a[1]});
  };
}

Arg clamp(Builder& b, const Arg& input, const Arg& low, const Arg& high) {
  require(low.given() || high.given(), "it needs a min or a max");
  const DType dtype = result_type(b, {input, low, high});
  cover_only(dtype != DType::Bool, "it has no kernel for bool tensors");
  const auto bound = [&](const Arg& arg) {
    return arg.is_scalar() ? b.checked_scalar(arg, dtype).widen() : promoted(b, arg, dtype);
  };
  Value value = promoted(b, input, dtype);
  if (low.given()) value = maximum(value, bound(low));
  if (high.given()) value = minimum(value, bound(high));
  if (low.is_tensor() || high.is_tensor()) return elementwise(b, value, dtype, {input, low, high});
  return elementwise(b, value, dtype, {input});
}

Arg choose(Builder& b, const Arg& condition, const Arg& yes, const Arg& no) {
  require(condition.tensor().dtype == DType::Bool, "the condition is not a bool tensor");
  const DType dtype = result_type(b, {yes, no});
  const auto branch = [&](const Arg& arg) {
    if (arg.is_tensor()) return b.operand(arg, dtype);
    return b.checked_scalar(arg, is_floating(dtype) ? compute_type(dtype) : dtype).cast(dtype);
  };
  const Value value = where(b.read(condition), branch(yes), branch(no));
  const std::vector<Layout> layouts{promoted_layout(condition, DType::Bool),
                                    promoted_layout(yes, dtype), promoted_layout(no, dtype)};
  return b.result(value, dtype, elementwise_strides(value.shape(), layouts));
}

Arg masked_fill(Builder& b, Args a) {
  const Tensor& x = a[0];
  require(a[1].tensor().dtype == DType::Bool, "the mask is not a bool tensor");
  if (a[2].is_tensor()) {
    require(a[2].tensor().rank() == 0, "the value has dimensions");
    cover_only(promote(a[2].tensor().dtype, x.dtype) == x.dtype, "the value may not fit the dtype");
  }
  const Value filler =
      a[2].is_tensor() ? b.operand(a[2], x.dtype) : b.checked_scalar(a[2], x.dtype);
  return b.result(where(b.read(a[1]), filler, b.read(x)), x.dtype);
}

}  // namespace

void add_comparisons(OpTable& table) {
  add_comparison(table, "eq", equal);
  add_comparison(table, "ne|not_equal", not_equal);
  add_comparison(table, "lt|less", operator<);
  add_comparison(table, "le|less_equal", operator<=);
  add_comparison(table, "gt|greater", operator>);
  add_comparison(table, "ge|greater_equal", operator>=);
  add_logical(table, "logical_and", BinaryOp::And);
  add_logical(table, "logical_or", BinaryOp::Or);
  add_logical(table, "logical_xor", BinaryOp::Xor);
  table.add("maximum|max(Tensor input, Tensor other)", extreme(BinaryOp::Max));
  table.add("minimum|min(Tensor input, Tensor other)", extreme(BinaryOp::Min));

  const auto both_bounds = [](Builder& b, Args a) { return clamp(b, a[0], a[1], a[2]); };
  table.add("clamp|clip(Tensor input, Scalar? min=None, Scalar? max=None)", InPlace, both_bounds);
  table.add("clamp|clip(Tensor input, Tensor? min=None, Tensor? max=None)", InPlace, both_bounds);
  table.add("clamp_min(Tensor input, Operand min)", InPlace,
            [](Builder& b, Args a) { return clamp(b, a[0], a[1], {}); });
  table.add("clamp_max(Tensor input, Operand max)", InPlace,
            [](Builder& b, Args a) { return clamp(b, a[0], {}, a[1]); });

  table.add("where(Tensor condition, Operand input, Operand other)",
            [](Builder& b, Args a) { return choose(b, a[0], a[1], a[2]); });
  table.add("where(Tensor condition)", [](Builder&, Args) -> Arg {
    throw Refusal{BreakKind::DataDependentShape, "the result's size depends on the condition"};
  });
  table.add("Tensor.where(Tensor self, Tensor condition, Operand other)",
            [](Builder& b, Args a) { return choose(b, a[1], a[0], a[2]); });
  table.add("masked_fill(Tensor input, Tensor mask, Operand value)", InPlace, masked_fill);
}

}  // namespace vkc::ops
