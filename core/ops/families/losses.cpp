#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

// The numbers that torch.nn.functional passes for "none", "mean" and "sum".
enum class Summary : uint8_t { None, Mean, Sum };

Summary summary_of(const Arg& reduction) {
  require(reduction.integer >= 0 && reduction.integer <= 2, "the reduction is unknown");
  return static_cast<Summary>(reduction.integer.specialize());
}

Arg summarize(Builder& b, Value losses, Args a, const Arg& reduction) {
  const Tensor& x = a[0];
  const Tensor& target = a[1];
  cover_only(target.dtype == x.dtype && equal_sizes(x.sizes, target.sizes),
             "its tensors differ in dtype or shape");
  switch (summary_of(reduction)) {
    case Summary::None:
      cover_only(is_contiguous(x.sizes, x.strides) && is_contiguous(x.sizes, target.strides),
                 "a tensor is not contiguous");
      return b.result(losses, x.dtype);
    case Summary::Mean: return b.result(total(losses) / losses.constant(x.count()), x.dtype);
    default: return b.result(total(losses), x.dtype);
  }
}

Value error(Builder& b, Args a) {
  cover_only(is_floating(a[0].tensor().dtype), "it has no kernel for integers");
  return b.read_floating(a[0]) - promoted(b, a[1], a[0].tensor().dtype);
}

// Arguments: input, target, weight, reduction, ignore_index.
Arg negative_log_likelihood(Builder& b, Args a, bool takes_logits) {
  const Tensor& x = a[0];
  const Tensor& target = a[1];
  cover_only(target.dtype == DType::I64 && !is_empty(x.sizes), "its targets are not class indices");
  require(x.rank() > 0, "the input needs a dimension of classes");
  const int axis = x.rank() == 1 ? 0 : 1;
  cover_only(equal_sizes(without_axes(x.sizes, {axis}), target.sizes),
             "the target has another shape");
  const Value scores = takes_logits ? log_softmax(b.read_floating(x), {axis}) : b.read_floating(x);

  const Value label = b.read(target);
  const Value counted = not_equal(label, b.scalar(a[4], DType::I64));
  b.check(~counted | ((label >= 0) & (label < label.constant(x.sizes[axis]))));
  std::vector<Value> indices = coordinates(b.graph(), target.sizes);
  indices.insert(indices.begin() + axis, label);
  Value weight = scores.constant(true);
  if (a[2].given()) {
    require(a[2].tensor().dtype == x.dtype && equal_sizes(a[2].tensor().sizes, {x.sizes[axis]}),
            "the weight does not fit the classes");
    cover_only(b.grad(a[2]) == Grad::No, "its weight requires a gradient");
    weight = b.read_floating(a[2]).gather({label});
  }
  const Value losses = where(counted, -scores.gather(indices) * weight, 0);
  switch (summary_of(a[3])) {
    case Summary::None: return b.result(losses, x.dtype);
    case Summary::Mean: return b.result(total(losses) / total(where(counted, weight, 0)), x.dtype);
    default: return b.result(total(losses), x.dtype);
  }
}

}  // namespace

void add_losses(OpTable& table) {
  table.add("mse_loss(Tensor input, Tensor target, int reduction=1)", AutocastFloat,
            [](Builder& b, Args a) {
              const Value difference = error(b, a);
              return summarize(b, difference * difference, a, a[2]);
            });
  table.add("l1_loss(Tensor input, Tensor target, int reduction=1)", AutocastFloat,
            [](Builder& b, Args a) { return summarize(b, abs(error(b, a)), a, a[2]); });
  table.add("smooth_l1_loss(Tensor input, Tensor target, int reduction=1, float beta=1.0)",
            AutocastFloat, [](Builder& b, Args a) {
              const double beta = b.specialize(a[3]);
              require(beta >= 0, "beta is negative");
              const Value distance = abs(error(b, a));
              return summarize(
                  b,
                  where(distance < beta, distance * distance * 0.5 / beta, distance - 0.5 * beta),
                  a, a[2]);
            });
  table.add(
      "binary_cross_entropy_with_logits(Tensor input, Tensor target, None weight=None, "
      "None pos_weight=None, int reduction=1)",
      AutocastFloat, [](Builder& b, Args a) {
        const Value x = b.read_floating(a[0]);
        const Value target = promoted(b, a[1], a[0].tensor().dtype);
        return summarize(b, (1 - target) * x - minimum(x, 0) + log1p(exp(-abs(x))), a, a[4]);
      });
  const std::string parameters =
      "(Tensor input, Tensor target, Tensor? weight=None, int reduction=1, int ignore_index=-100";
  table.add("nll_loss_nd" + parameters + ")", AutocastFloat,
            [](Builder& b, Args a) { return negative_log_likelihood(b, a, false); });
  table.add("cross_entropy_loss" + parameters + ", float label_smoothing=0.0)", AutocastFloat,
            [](Builder& b, Args a) {
              cover_only(b.specialize(a[5]) == 0, "it has no kernel for label smoothing");
              return negative_log_likelihood(b, a, true);
            });
}

}  // namespace vkc::ops
