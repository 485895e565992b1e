#include <cmath>

#include "core/ops/eager.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/reduction.h"

namespace vkc::ops {
namespace {

using Reducer = std::function<Arg(Builder&, const Reduction&, const Arg& dtype)>;

// Adds the form that reduces everything, and the one that takes `dim`.
void add_reduction(OpTable& table, const std::string& name, const std::string& dim,
                   const std::string& options, unsigned traits, const Reducer& reducer) {
  const auto dtype = [has_dtype = !options.empty()](Args a) {
    return has_dtype ? a.back() : Arg();
  };
  table.add(name + "(Tensor input" + options + ")", traits,
            [=](Builder& b, Args a) { return reducer(b, {a[0], {}, {}}, dtype(a)); });
  table.add(name + "(Tensor input, " + dim + ", bool keepdim=False" + options + ")", traits | Out,
            [=](Builder& b, Args a) { return reducer(b, {a[0], a[1], a[2]}, dtype(a)); });
}

Reducer accumulate(ReduceOp op) {
  return [op](Builder& b, const Reduction& r, const Arg& requested) -> Arg {
    const DType dtype =
        requested.dtype_or(is_floating(r.input->dtype) ? r.input->dtype : DType::I64);
    cover_only(dtype != DType::Bool, "it has no kernel for a bool result");
    return r.result(b, promoted(b, *r.input, dtype).reduce(op, r.axes), dtype);
  };
}

Arg sum_of_numbers(Builder& b, Args a) {
  const Reduction r(a[0], a[1], a[2]);
  if (!is_floating(r.input->dtype)) return accumulate(ReduceOp::Sum)(b, r, a[3]);
  const DType dtype = a[3].dtype_or(r.input->dtype);
  cover_only(is_floating(dtype), "it has no kernel for an integer result");
  const Value x = promoted(b, a[0], dtype);
  return r.result(b, sum(where(is_nan(x), 0, x), r.axes), dtype);
}

Arg mean_of_numbers(Builder& b, Args a) {
  const Eager x(b, a[0]);
  require(is_floating(x.tensor().dtype) && is_floating(a[3].dtype_or(DType::F32)),
          "it needs a floating-point dtype");
  const Eager count = x.op("isnan").op("logical_not").op("sum", a[1], a[2]);
  return Eager(b, call(b, "nansum", {a[0], a[1], a[2]}, {{"dtype", a[3]}})) / count;
}

Arg sum_to_size(Builder& b, Args a) {
  const Tensor& x = a[0];
  const Shape sizes = a[1].integers();
  const int added = x.rank() - static_cast<int>(sizes.size());
  require(added >= 0, "there are more sizes than dimensions");
  if (sizes.empty()) return call(b, "sum", {x});
  std::vector<int> axes = axis_range(0, added);
  for (int axis = added; axis < x.rank(); ++axis) {
    if (sizes[axis - added] == x.sizes[axis]) continue;
    require(sizes[axis - added] == 1, "the sizes cannot be expanded to the tensor's");
    axes.push_back(axis);
  }
  return axes.empty() ? Arg(x) : Eager(b, x).op("sum", axes, true).op("view", sizes);
}

Arg average(Builder& b, const Reduction& r, const Arg& requested) {
  const DType dtype = requested.dtype_or(r.input->dtype);
  require(is_floating(dtype), "it needs a floating-point dtype");
  return r.result(b, mean(promoted(b, *r.input, compute_type(dtype)), r.axes), dtype);
}

const Tensor& extreme(Builder& b, const Reduction& r, ReduceOp op) {
  r.require_elements();
  const bool finds_position = op == ReduceOp::ArgMin || op == ReduceOp::ArgMax;
  const Value value = promoted(b, *r.input, r.input->dtype).reduce(op, r.axes);
  return r.result(b, value, finds_position ? DType::I64 : r.input->dtype);
}

Arg extreme_and_position(Builder& b, const Reduction& r, ReduceOp op, ReduceOp position_op) {
  r.require_elements();
  const Value x = promoted(b, *r.input, r.input->dtype);
  const Value position = x.reduce(position_op, r.axes);
  const Value value =
      r.axes.empty() ? x : selected_at(x.reduce(op, r.axes), x, r.axes[0], position);
  return Arg::named_tuple(op == ReduceOp::Max ? "max" : "min",
                          {r.result(b, value, r.input->dtype), r.result(b, position, DType::I64)});
}

void add_extremes(OpTable& table, const std::string& name, ReduceOp value, ReduceOp position) {
  table.add(name + "(Tensor input)", Out | KeepsFirst | KeepsResult,
            [=](Builder& b, Args a) -> Arg { return extreme(b, {a[0], {}, {}}, value); });
  table.add(name + "(Tensor input, int dim, bool keepdim=False)", KeepsIndices,
            [=](Builder& b, Args a) {
              return extreme_and_position(b, {a[0], a[1], a[2]}, value, position);
            });
  table.add("a" + name + "(Tensor input, int[1] dim=[], bool keepdim=False)",
            Out | KeepsFirst | KeepsResult,
            [=](Builder& b, Args a) -> Arg { return extreme(b, {a[0], a[1], a[2]}, value); });
  table.add("arg" + name + "(Tensor input, int? dim=None, bool keepdim=False)", Out,
            [=](Builder& b, Args a) -> Arg {
              require(a[0].tensor().dtype != DType::Bool, "it is not defined for bool tensors");
              return extreme(b, {a[0], a[1], a[2]}, position);
            });
}

void add_quantifier(OpTable& table, const std::string& name, ReduceOp op) {
  table.add(name + "(Tensor input, int[1]? dim=None, bool keepdim=False)", Out,
            [op](Builder& b, Args a) -> Arg {
              const Tensor& x = a[0];
              Reduction r(x, a[1], a[2]);
              // Unlike the other reductions, these take an empty list to mean no axis.
              if (a[1].is_sequence() && a[1].items.empty()) r.axes.clear();
              const Value truth = b.operand(x, DType::Bool);
              const Value none_true = truth.cast(DType::I32).reduce(ReduceOp::Sum, r.axes);
              const Value value = r.count() == 0 ? equal(none_true, op == ReduceOp::Min ? 0 : 1)
                                                 : truth.reduce(op, r.axes);
              return r.result(b, value, x.dtype == DType::U8 ? DType::U8 : DType::Bool);
            });
}

Arg spread(Builder& b, const Reduction& r, const Arg& correction, bool takes_root) {
  const Value x = b.read_floating(*r.input);
  const double lost = correction.given() ? b.specialize(correction) : 1;
  require(r.count() > 0 && std::abs(lost) < 0x1p62 &&
              r.count() > static_cast<int64_t>(std::floor(lost)),
          "it warns that there are no degrees of freedom");
  // The deviations add up to 0, so the mean has no part in the gradient.
  const Value deviation = x - detach(mean(x, r.axes));
  const Value variance =
      (deviation * deviation).reduce(ReduceOp::Sum, r.axes) / (x.constant(r.count()) - lost);
  if (!takes_root) return r.result(b, variance, r.input->dtype);
  const Value root = sqrt(variance);
  return r.result(b, with_slope(root, variance, where(equal(root, 0), 0, 0.5 / root)),
                  r.input->dtype);
}

void add_spread(OpTable& table, const std::string& name, bool takes_root, bool with_mean) {
  const auto lower = [=](Builder& b, const Reduction& r, const Arg& correction) {
    const Arg result = spread(b, r, correction, takes_root);
    if (takes_root) b.save_for_backward(result);
    return with_mean ? Arg(Arg::Kind::Tuple, {result, average(b, r, {})}) : result;
  };
  const auto along_dim = [=](Builder& b, Args a) { return lower(b, {a[0], a[1], a[3]}, a[2]); };
  const unsigned traits = KeepsFirst | (with_mean ? Plain : Out);
  table.add(
      name + "(Tensor input, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)",
      traits, along_dim);
  table.add(name + "(Tensor input, int[1]? dim, bool unbiased=True, bool keepdim=False)", traits,
            along_dim);
  table.add(name + "(Tensor input, bool unbiased)", KeepsFirst,
            [=](Builder& b, Args a) { return lower(b, {a[0], {}, {}}, a[1]); });
}

Arg logsumexp(Builder& b, Args a) {
  const Reduction r(a[0], a[1], a[2]);
  cover_only((!a[1].integers().empty() || r.input->rank() == 0) && !is_empty(r.input->sizes),
             "it reduces over nothing");
  const DType dtype = floating(b, r.input->dtype);
  const Value x = promoted(b, a[0], dtype);
  const Value peak = x.reduce(ReduceOp::Max, r.axes);
  const Value shift = where(equal(abs(peak), infinity), 0, peak);
  const Value value = log(sum(exp(x - shift), r.axes)) + shift;
  return r.result(b, with_gradient(value, sum(x * detach(exp(x - value)), r.axes)), dtype);
}

}  // namespace

void add_reductions(OpTable& table) {
  const std::string dtype = ", *, DType? dtype=None";
  add_reduction(table, "sum", "int[1]? dim", dtype, Plain, accumulate(ReduceOp::Sum));
  add_reduction(table, "prod", "int dim", dtype, AutocastFloat | KeepsFirst | KeepsResult,
                accumulate(ReduceOp::Product));
  add_reduction(table, "mean", "int[1]? dim", dtype, Plain, average);
  add_extremes(table, "max", ReduceOp::Max, ReduceOp::ArgMax);
  add_extremes(table, "min", ReduceOp::Min, ReduceOp::ArgMin);
  add_quantifier(table, "any", ReduceOp::Max);
  add_quantifier(table, "all", ReduceOp::Min);
  table.add("aminmax(Tensor input, *, int? dim=None, bool keepdim=False)", KeepsFirst | KeepsResult,
            [](Builder& b, Args a) {
              const Reduction r(a[0], a[1], a[2]);
              return Arg::named_tuple("aminmax",
                                      {extreme(b, r, ReduceOp::Min), extreme(b, r, ReduceOp::Max)});
            });
  add_spread(table, "var", false, false);
  add_spread(table, "std", true, false);
  add_spread(table, "var_mean", false, true);
  add_spread(table, "std_mean", true, true);
  const std::string any_axes = "(Tensor input, int[1]? dim=None, bool keepdim=False" + dtype + ")";
  table.add("nansum" + any_axes, Out | KeepsFirst, sum_of_numbers);
  table.add("nanmean" + any_axes, Out, mean_of_numbers);
  table.add("sum_to_size(Tensor self, int[] size)", sum_to_size);
  table.add("count_nonzero(Tensor input, int[1]? dim=None)", [](Builder& b, Args a) -> Arg {
    const Reduction r(a[0], a[1], {});
    return r.result(b, b.operand(a[0], DType::Bool).cast(DType::I64).reduce(ReduceOp::Sum, r.axes),
                    DType::I64);
  });
  table.add("logsumexp|special_logsumexp(Tensor input, int[1] dim, bool keepdim=False)",
            Out | KeepsFirst | KeepsResult, logsumexp);
}

}  // namespace vkc::ops
