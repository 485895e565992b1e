#include <cmath>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

// The axes that one call reduces, and whether its result keeps them.
struct Reduction {
  Reduction(const Tensor& input, const Arg& dim, const Arg& keepdim)
      : input(&input), axes(wrap_axes(dim, input.rank())), keeps_axes(keepdim.flag()) {}

  Sym count() const { return count_along(input->sizes, axes); }
  void require_elements() const { require(count() != 0, "it reduces over no elements"); }
  const Tensor& result(Builder& b, Value value, DType dtype) const {
    return b.result(keeps_axes ? value : value.reshape(without_axes(input->sizes, axes)), dtype);
  }

  const Tensor* input;
  std::vector<int> axes;
  bool keeps_axes;
};

using Reducer = std::function<Arg(Builder&, const Reduction&, const Arg& dtype)>;

// Adds the form that reduces everything, and the one that takes `dim`.
void add_reduction(OpTable& table, const std::string& name, const std::string& dim,
                   const std::string& options, unsigned traits, const Reducer& reducer) {
  const auto dtype = [has_dtype = !options.empty()](Args a) {
    return has_dtype ? a.back() : Arg();
  };
  table.add(name + "(Tensor input" + options + ")", traits,
            [=](Builder& b, Args a) { return reducer(b, {a[0], {}, {}}, dtype(a)); });
  table.add(name + "(Tensor input, " + dim + ", bool keepdim=False" + options + ")", traits,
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

void add_extremes(OpTable& table, const std::string& name, ReduceOp value, ReduceOp position) {
  table.add(name + "(Tensor input)",
            [=](Builder& b, Args a) -> Arg { return extreme(b, {a[0], {}, {}}, value); });
  table.add(name + "(Tensor input, int dim, bool keepdim=False)", [=](Builder& b, Args a) {
    const Reduction r(a[0], a[1], a[2]);
    return Arg::named_tuple(name, {extreme(b, r, value), extreme(b, r, position)});
  });
  table.add("a" + name + "(Tensor input, int[1] dim=[], bool keepdim=False)",
            [=](Builder& b, Args a) -> Arg { return extreme(b, {a[0], a[1], a[2]}, value); });
  table.add("arg" + name + "(Tensor input, int? dim=None, bool keepdim=False)",
            [=](Builder& b, Args a) -> Arg {
              require(a[0].tensor().dtype != DType::Bool, "it is not defined for bool tensors");
              return extreme(b, {a[0], a[1], a[2]}, position);
            });
}

void add_quantifier(OpTable& table, const std::string& name, ReduceOp op) {
  table.add(name + "(Tensor input, int[1]? dim=None, bool keepdim=False)",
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
  const Value deviation = x - mean(x, r.axes);
  const Value variance =
      (deviation * deviation).reduce(ReduceOp::Sum, r.axes) / (x.constant(r.count()) - lost);
  return r.result(b, takes_root ? sqrt(variance) : variance, r.input->dtype);
}

void add_spread(OpTable& table, const std::string& name, bool takes_root) {
  const auto along_dim = [=](Builder& b, Args a) {
    return spread(b, {a[0], a[1], a[3]}, a[2], takes_root);
  };
  table.add(
      name + "(Tensor input, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)",
      along_dim);
  table.add(name + "(Tensor input, int[1]? dim, bool unbiased=True, bool keepdim=False)",
            along_dim);
  table.add(name + "(Tensor input, bool unbiased)",
            [=](Builder& b, Args a) { return spread(b, {a[0], {}, {}}, a[1], takes_root); });
}

Arg logsumexp(Builder& b, Args a) {
  const Reduction r(a[0], a[1], a[2]);
  cover_only(!a[1].integers().empty() && !is_empty(r.input->sizes), "it reduces over nothing");
  const DType dtype = floating(b, r.input->dtype);
  const Value x = promoted(b, a[0], dtype);
  const Value peak = x.reduce(ReduceOp::Max, r.axes);
  const Value shift = where(equal(abs(peak), infinity), 0, peak);
  return r.result(b, log(exp(x - shift).reduce(ReduceOp::Sum, r.axes)) + shift, dtype);
}

Arg norm(Builder& b, Args a) {
  const Reduction r(a[0], a[2], a[3]);
  const DType dtype = a[4].dtype_or(r.input->dtype);
  require(is_floating(r.input->dtype) && promote(r.input->dtype, dtype) == dtype,
          "it needs a floating-point tensor, and a dtype at least as wide");
  cover_only(!is_empty(r.input->sizes), "it reduces over nothing");
  const double order = a[1].given() ? b.specialize(a[1]) : 2;
  return r.result(b, vector_norm(promoted(b, a[0], dtype), order, r.axes), dtype);
}

}  // namespace

void add_reductions(OpTable& table) {
  const std::string dtype = ", *, DType? dtype=None";
  add_reduction(table, "sum", "int[1]? dim", dtype, Plain, accumulate(ReduceOp::Sum));
  add_reduction(table, "prod", "int dim", dtype, AutocastFloat, accumulate(ReduceOp::Product));
  add_reduction(table, "mean", "int[1]? dim", dtype, Plain, average);
  add_extremes(table, "max", ReduceOp::Max, ReduceOp::ArgMax);
  add_extremes(table, "min", ReduceOp::Min, ReduceOp::ArgMin);
  add_quantifier(table, "any", ReduceOp::Max);
  add_quantifier(table, "all", ReduceOp::Min);
  add_spread(table, "var", false);
  add_spread(table, "std", true);
  table.add("count_nonzero(Tensor input, int[1]? dim=None)", [](Builder& b, Args a) -> Arg {
    const Reduction r(a[0], a[1], {});
    return r.result(b, b.operand(a[0], DType::Bool).cast(DType::I64).reduce(ReduceOp::Sum, r.axes),
                    DType::I64);
  });
  table.add("logsumexp|special_logsumexp(Tensor input, int[1] dim, bool keepdim=False)", logsumexp);
  table.add("linalg_vector_norm(Tensor x, float ord=2, int[1]? dim=None, bool keepdim=False" +
                dtype + ")",
            Out, norm);
  table.add("linalg_norm(Tensor input, float? ord=None, int[1]? dim=None, bool keepdim=False" +
                dtype + ")",
            [](Builder& b, Args a) {
              const size_t axes = a[2].given() ? a[2].integers().size() : a[0].tensor().rank();
              const bool is_vector = axes == 1 || (!a[1].given() && (axes == 2 || !a[2].given()));
              cover_only(is_vector, "it has no kernel for matrix norms");
              return norm(b, a);
            });
}

}  // namespace vkc::ops
