// Ops that compare elements, and ops that choose between them.

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

void add_comparison(OpTable& table, const std::string& names, Value (*compare)(Term, Term)) {
  table.add(names + "(Tensor input, Operand other)", InPlace | Out,
            [compare](Builder& b, Args a) -> Arg {
              const DType dtype = result_type(b, {a[0], a[1]});
              const Value value = compare(promoted(b, a[0], dtype), promoted(b, a[1], dtype));
              return elementwise(b, value, DType::Bool, {a[0], a[1]}, dtype);
            });
}

void add_logical(OpTable& table, const std::string& name, BinaryOp op) {
  table.add(name + "(Tensor input, Tensor other)", InPlace | Out | NoGrad,
            [op](Builder& b, Args a) -> Arg {
              const DType dtype = result_type(b, {a[0], a[1]});
              const auto truth = [&](const Arg& arg) {
                return b.operand(arg, dtype).cast(DType::Bool);
              };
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

// NaN loses to a number.
Lowering extreme_of_numbers(BinaryOp op) {
  return [op](Builder& b, Args a) -> Arg {
    const DType dtype = result_type(b, {a[0], a[1]});
    if (!is_floating(dtype)) return extreme(op)(b, a);
    const Value x = promoted(b, a[0], dtype);
    const Value y = promoted(b, a[1], dtype);
    const Value value = where(is_nan(y), x, where(is_nan(x), y, binary(op, x, y)));
    return elementwise(b, value, dtype, {a[0], a[1]});
  };
}

Arg is_close(Builder& b, Args a) {
  const DType dtype = a[0].tensor().dtype;
  require(a[1].tensor().dtype == dtype, "the dtypes differ");
  require(b.specialize(a[2]) >= 0 && b.specialize(a[3]) >= 0, "a tolerance is negative");
  const DType real = floating(b, dtype);
  const auto rounded = [&](Value value) { return value.cast(real).widen(); };
  const Value x = promoted(b, a[0], real);
  const Value y = promoted(b, a[1], real);
  const Value error = abs(rounded(x - y));
  const Value allowed =
      rounded(rounded(b.scalar(a[3], x.dtype())) + abs(rounded(y * b.scalar(a[2], x.dtype()))));
  Value close = equal(promoted(b, a[0], dtype), promoted(b, a[1], dtype)) |
                ((error < infinity) & (error <= allowed));
  if (a[4].flag()) close = close | (is_nan(x) & is_nan(y));
  return elementwise(b, close, DType::Bool, {a[0], a[1]}, dtype);
}

Arg heaviside(Builder& b, Args a) {
  const DType dtype = a[0].tensor().dtype;
  require(a[1].tensor().dtype == dtype, "the dtypes differ");
  const Value x = promoted(b, a[0], dtype);
  return elementwise(b, where(equal(x, 0), b.read(a[1]), (x > 0).cast(dtype)), dtype, {a[0], a[1]});
}

Arg clamp(Builder& b, const Arg& input, const Arg& low, const Arg& high) {
  require(low.given() || high.given(), "it needs a min or a max");
  const DType dtype = result_type(b, {input, low, high});
  cover_only(dtype != DType::Bool, "it has no kernel for bool tensors");
  const auto bound = [&](const Arg& arg) {
    return arg.is_scalar() ? b.checked_scalar(arg, dtype).widen() : promoted(b, arg, dtype);
  };
  const Value x = promoted(b, input, dtype);
  Value value = x;
  Value is_inside = b.constant(true, DType::Bool);
  if (low.given()) {
    value = maximum(value, bound(low));
    is_inside = x > bound(low);
  }
  if (high.given()) {
    value = minimum(value, bound(high));
    is_inside = is_inside & (x < bound(high));
  }
  if (low.is_tensor() && high.is_tensor()) {
    // Where the bounds meet, they do not share the gradient.
    const Value pinned = where(x < bound(low), bound(low), where(x > bound(high), bound(high), x));
    value = with_gradient(value, where(equal(bound(low), bound(high)), pinned, value));
  }
  if (low.is_tensor() || high.is_tensor()) return elementwise(b, value, dtype, {input, low, high});
  return elementwise(b, passing_where(is_inside, value, x), dtype, {input});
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
  table.add(
      "isclose(Tensor input, Tensor other, float rtol=1e-5, float atol=1e-8, bool equal_nan=False)",
      is_close);
  table.add("heaviside(Tensor input, Tensor values)", InPlace | Out | HostGradient, heaviside);

  constexpr unsigned choice = Out | KeepsFirst | KeepsSecond | KeepsThird;
  table.add("maximum|max(Tensor input, Tensor other)", choice, extreme(BinaryOp::Max));
  table.add("minimum|min(Tensor input, Tensor other)", choice, extreme(BinaryOp::Min));
  table.add("fmax(Tensor input, Tensor other)", choice, extreme_of_numbers(BinaryOp::Max));
  table.add("fmin(Tensor input, Tensor other)", choice, extreme_of_numbers(BinaryOp::Min));
  const auto both_bounds = [](Builder& b, Args a) { return clamp(b, a[0], a[1], a[2]); };
  table.add("clamp|clip(Tensor input, Scalar? min=None, Scalar? max=None)", InPlace | choice,
            both_bounds);
  table.add("clamp|clip(Tensor input, Tensor? min=None, Tensor? max=None)", InPlace | choice,
            both_bounds);
  table.add("clamp_min(Tensor input, Operand min)", InPlace | choice,
            [](Builder& b, Args a) { return clamp(b, a[0], a[1], {}); });
  table.add("clamp_max(Tensor input, Operand max)", InPlace | choice,
            [](Builder& b, Args a) { return clamp(b, a[0], {}, a[1]); });

  table.add("where(Tensor condition, Operand input, Operand other)", KeepsFirst,
            [](Builder& b, Args a) { return choose(b, a[0], a[1], a[2]); });
  table.add("where(Tensor condition)", [](Builder&, Args) -> Arg {
    throw Refusal{BreakKind::DataDependentShape, "the result's size depends on the condition"};
  });
  table.add("Tensor.where(Tensor self, Tensor condition, Operand other)", KeepsSecond,
            [](Builder& b, Args a) { return choose(b, a[1], a[0], a[2]); });
  table.add("masked_fill(Tensor input, Tensor mask, Operand value)", InPlace | KeepsSecond,
            masked_fill);
}

}  // namespace vkc::ops
