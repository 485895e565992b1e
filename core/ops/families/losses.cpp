#include <numbers>

#include "core/ops/eager.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/positions.h"

namespace vkc::ops {
namespace {

// The numbers that torch.nn.functional passes for "none", "mean" and "sum".
enum class Summary : uint8_t { None, Mean, Sum };

Summary summary_of(const Arg& reduction) {
  require(reduction.integer >= 0 && reduction.integer <= 2, "the reduction is unknown");
  return static_cast<Summary>(reduction.integer.specialize());
}

Arg summarize(const Eager& losses, const Arg& reduction) {
  const Summary summary = summary_of(reduction);
  return summary == Summary::None ? losses : losses.op(summary == Summary::Mean ? "mean" : "sum");
}

// For a loss that is a formula of the elements of input and target.
struct Pair {
  Pair(Builder& b, Args a) : x(b.read_floating(a[0])), target(b.read_floating(a[1])) {
    cover_only(a[0].tensor().dtype == a[1].tensor().dtype, "its dtypes differ");
  }
  Value x, target;
};

Arg summarize(Builder& b, Value losses, Operands layout, const Arg& reduction) {
  const DType dtype = layout.begin()->get().tensor().dtype;
  const bool is_reduced = summary_of(reduction) != Summary::None;
  const Arg result = summarize(
      {b, elementwise(b, losses, is_reduced ? losses.dtype() : dtype, layout, dtype)}, reduction);
  return Eager(b, result).op("to", dtype);
}

Value huber(Value error, double width) {
  const Value size = abs(error);
  return with_slope(where(size < width, error * error * 0.5, (size - 0.5 * width) * width), error,
                    clip(error, -width, width));
}

Value weighted(Builder& b, Value losses, const Arg& weight, DType dtype) {
  if (!weight.given()) return losses;
  cover_only(weight.tensor().dtype == dtype && !needs_gradient(b, {weight}),
             "a weight has another dtype or needs a gradient");
  return losses * b.read_floating(weight).broadcast_to(losses.shape());
}

Arg binary_cross_entropy(Builder& b, Args a) {
  const auto [p, target] = Pair(b, a);
  require(equal_sizes(p.shape(), target.shape()), "the target has another shape");
  b.check((p >= 0) & (p <= 1) & (target >= 0) & (target <= 1));
  const Value losses = (target - 1) * maximum(log1p(-p), -100) - target * maximum(log(p), -100);
  const Value linear =
      p * detach((p - target) / maximum((1 - p) * p, 1e-12)) + target * detach(log1p(-p) - log(p));
  return summarize(b, weighted(b, with_gradient(losses, linear), a[2], a[0].tensor().dtype), {a[0]},
                   a[3]);
}

Arg binary_cross_entropy_with_logits(Builder& b, Args a) {
  const auto [x, target] = Pair(b, a);
  const DType dtype = a[0].tensor().dtype;
  require(equal_sizes(x.shape(), target.shape()), "the target has another shape");
  Value surprise = -log_sigmoid(x);
  const Value ones = x.constant(true).broadcast_to(x.shape());
  if (a[3].given()) surprise = surprise * ((weighted(b, ones, a[3], dtype) - 1) * target + 1);
  return summarize(b, weighted(b, (1 - target) * x + surprise, a[2], dtype), {a[1]}, a[4]);
}

// Arguments: input, target, weight, reduction, ignore_index.
struct Classification {
  Classification(Builder& b, Args a)
      : x(b.read_floating(a[0])), axis(x.rank() == 1 ? 0 : 1), weights(x.constant(true)) {
    require(x.rank() > 0, "the input needs a dimension of classes");
    cover_only(x.size(axis) != 0, "there are no classes");
    if (!a[2].given()) return;
    require(a[2].tensor().dtype == a[0].tensor().dtype &&
                equal_sizes(a[2].tensor().sizes, {x.size(axis)}),
            "the weight does not fit the classes");
    cover_only(b.grad(a[2]) == Grad::No, "its weight requires a gradient");
    weights = b.read_floating(a[2]).along(axis, x.rank());
  }

  // `losses` keeps the axis of classes.
  Arg summarize(Builder& b, Args a, Value losses, Value count) const {
    const DType dtype = a[0].tensor().dtype;
    switch (summary_of(a[3])) {
      case Summary::None: return b.result(losses.reshape(without_axes(x.shape(), {axis})), dtype);
      case Summary::Mean: return b.result(total(losses) / count, dtype);
      default: return b.result(total(losses), dtype);
    }
  }

  Value x;
  int axis;
  Value weights;
};

Arg loss_of_labels(Builder& b, Args a, bool takes_logits, double smoothing) {
  const Classification c(b, a);
  const Tensor& target = a[1];
  Shape sizes = c.x.shape();
  cover_only(target.dtype == DType::I64 && equal_sizes(without_axes(sizes, {c.axis}), target.sizes),
             "its targets are not one int64 label for each sample");
  const Sym classes = std::exchange(sizes[c.axis], 1);
  const Value label = b.read(target).reshape(sizes);
  const Value counted = not_equal(label, b.scalar(a[4], DType::I64));
  b.check(~counted | ((label >= 0) & (label < label.constant(classes))));

  keep_contiguous_for(b, a[0], {takes_logits ? Arg() : a[0], target, a[2]});
  const Value scores = takes_logits ? log_softmax(c.x, {c.axis}) : c.x;
  const Value weight = a[2].given() ? c.weights.reshape({classes}).gather({label}) : c.weights;
  // As a mask, the label gives a gradient that is elementwise.
  const Value is_label = equal(iota(b.graph(), classes).along(c.axis, c.x.rank()), label);
  const Value linear = takes_logits ? c.x * (is_label.cast(c.x.dtype()) - detach(exp(scores)))
                                    : where(is_label, c.x, 0);
  Value losses = -with_gradient(take_along(scores, c.axis, label), sum(linear, {c.axis})) * weight;
  if (smoothing > 0)
    losses = losses * (1 - smoothing) - mean(scores * c.weights, {c.axis}) * smoothing;
  const Value count = total(where(counted, weight, 0));
  return c.summarize(b, a, where(counted, losses, 0), count);
}

Arg cross_entropy(Builder& b, Args a) {
  const double smoothing = b.specialize(a[5]);
  require(smoothing <= 1, "label_smoothing is above 1");
  const Tensor& target = a[1];
  if (target.rank() != a[0].tensor().rank()) return loss_of_labels(b, a, true, smoothing);
  const Classification c(b, a);
  cover_only(target.dtype == a[0].tensor().dtype && equal_sizes(target.sizes, c.x.shape()),
             "its target has another dtype or shape");
  require(a[4].integer < 0, "probabilities cannot be ignored");
  Value shares = b.read_floating(target);
  keep_for(b, a[0], {smoothing > 0 ? Arg() : a[1]});
  keep_for(b, {Arg::Kind::Tuple, a}, {a[2]});
  if (smoothing > 0)
    shares = shares * (1 - smoothing) + smoothing / shares.constant(c.x.size(c.axis));
  const Value losses = -sum(log_softmax(c.x, {c.axis}) * shares * c.weights, {c.axis});
  return c.summarize(b, a, losses, losses.constant(element_count(losses.shape())));
}

Arg multi_margin(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Tensor& target = a[1];
  const double order = b.specialize(a[2]);
  require((order == 1 || order == 2) && input.rank() <= 2 && target.rank() <= 1 &&
              target.dtype == DType::I64,
          "it needs a matrix, int64 labels and p of 1 or 2");
  cover_only(byte_size(input.dtype) > 2 && !is_empty(input.sizes),
             "it has no kernel for narrow dtypes or empty tensors");
  const Sym classes = input.rank() == 0 ? Sym(1) : input.sizes.back();
  require(input.count() == target.count() * classes, "the target has another shape");
  const Value x = b.read_floating(input).reshape({target.count(), classes});
  const Value label = positions(b, target, classes, false).reshape({target.count(), 1});
  const Value gap = b.scalar(a[3], x.dtype()) - take_along(x, 1, label) + x;
  const Value excess = where(gap > 0, gap, 0);
  Value losses = mean(
      where(equal(iota(b.graph(), classes), label), 0, order == 1 ? excess : excess * excess), {1});
  if (a[4].given()) {
    require(equal_sizes(a[4].tensor().sizes, {classes}), "the weight does not fit the classes");
    losses =
        losses *
        weighted(b, x.constant(true).broadcast_to({classes}), a[4], input.dtype).gather({label});
  }
  return summarize({b, b.result(losses.reshape(target.sizes), input.dtype)}, a[5]);
}

Arg kl_divergence(Builder& b, Args a) {
  const Eager x(b, a[0]);
  const Eager target(b, a[1]);
  require(is_floating(x.tensor().dtype) && is_floating(target.tensor().dtype),
          "it needs floating-point tensors");
  return summarize(
      a[3].flag() ? target.op("exp") * (target - x) : target.op("xlogy", target) - target * x,
      a[2]);
}

Arg poisson(Builder& b, Args a) {
  const Eager x(b, a[0]);
  const Eager target(b, a[1]);
  Eager losses = a[2].flag() ? x.op("exp") - target * x
                             : x - target * (x + Real{b.specialize(a[4])}).op("log");
  if (a[3].flag()) {
    const Eager stirling =
        target * target.op("log") - target + (target * (2 * std::numbers::pi)).op("log") * 0.5;
    losses = losses.op("add_", stirling.op("masked_fill", target.op("le", 1), 0));
  }
  return summarize(losses, a[5]);
}

// Autograd gives no gradient, rather than zeros, to a tensor that is only compared.
Eager labels(Builder& b, const Arg& target) {
  cover_only(!needs_gradient(b, {target}), "its target needs a gradient");
  return {b, target};
}

Eager chosen(Builder& b, const Eager& condition, const Eager& value) {
  return condition.op("where", value, call(b, "zeros_like", {value}));
}

Arg hinge_embedding(Builder& b, Args a) {
  const Eager x(b, a[0]);
  const Eager target = labels(b, a[1]);
  const Eager shortfall = x.op("rsub", Real{b.specialize(a[2])}).op("clamp_min", 0);
  return summarize(chosen(b, target.op("ne", 1), shortfall) + chosen(b, target.op("ne", -1), x),
                   a[3]);
}

Arg cosine_embedding(Builder& b, Args a) {
  const Eager x(b, a[0]);
  const Eager y(b, a[1]);
  const Eager target = labels(b, a[2]);
  const int axis = target.rank();
  require(axis <= 1 && x.rank() == axis + 1 && y.rank() == axis + 1,
          "the target does not fit the inputs");
  const auto square = [&](const Eager& v) { return (v * v).op("sum", axis) + 1e-12; };
  const Eager cosine = (x * y).op("sum", axis) / (square(x) * square(y)).op("sqrt");
  const Eager excess = (cosine - Real{b.specialize(a[3])}).op("clamp_min", 0);
  return summarize(
      chosen(b, target.op("eq", 1), cosine.op("rsub", 1)) + chosen(b, target.op("eq", -1), excess),
      a[4]);
}

Arg margin_ranking(Builder& b, Args a) {
  const Eager target(b, a[2]);
  require(a[0].tensor().rank() == target.rank() && a[1].tensor().rank() == target.rank(),
          "the numbers of dimensions differ");
  return summarize(
      (-target * (Eager(b, a[0]) - a[1]) + Real{b.specialize(a[3])}).op("clamp_min", 0), a[4]);
}

Arg triplet_margin(Builder& b, Args a) {
  const int rank = a[0].tensor().rank();
  require(a[1].tensor().rank() == rank && a[2].tensor().rank() == rank,
          "the numbers of dimensions differ");
  const auto distance = [&](const Arg& x, const Arg& y) {
    return Eager(b, x).op("pairwise_distance", y, a[4], a[5]);
  };
  Eager far = distance(a[0], a[2]);
  if (a[6].flag()) far = far.op("minimum", distance(a[1], a[2]));
  return summarize((distance(a[0], a[1]) + a[3] - far).op("clamp_min", 0), a[7]);
}

}  // namespace

void add_losses(OpTable& table) {
  constexpr unsigned keeping = AutocastFloat | KeepsFirst | KeepsSecond;
  const std::string pair = "(Tensor input, Tensor target, ";
  table.add("mse_loss" + pair + "int reduction=1)", keeping, [](Builder& b, Args a) {
    const auto [x, target] = Pair(b, a);
    return summarize(b, (x - target) * (x - target), {a[0], a[1]}, a[2]);
  });
  table.add("l1_loss" + pair + "int reduction=1)", AutocastFloat,
            [](Builder& b, Args a) { return summarize((Eager(b, a[0]) - a[1]).op("abs"), a[2]); });
  table.add("smooth_l1_loss" + pair + "int reduction=1, float beta=1.0)", keeping,
            [](Builder& b, Args a) {
              const auto [x, target] = Pair(b, a);
              const double beta = b.specialize(a[3]);
              require(beta >= 0, "beta is negative");
              return summarize(b, beta == 0 ? abs(x - target) : huber(x - target, beta) / beta,
                               {a[0], a[1]}, a[2]);
            });
  table.add("huber_loss" + pair + "int reduction=1, float delta=1.0)", keeping,
            [](Builder& b, Args a) {
              const auto [x, target] = Pair(b, a);
              require(b.specialize(a[3]) > 0, "delta is not positive");
              cover_only(equal_sizes(x.shape(), target.shape()), "its target has another shape");
              return summarize(b, huber(x - target, b.specialize(a[3])), {a[0]}, a[2]);
            });
  table.add("soft_margin_loss" + pair + "int reduction=1)", keeping, [](Builder& b, Args a) {
    const auto [x, target] = Pair(b, a);
    cover_only(!needs_gradient(b, {a[1]}), "its target needs a gradient");
    return summarize(b, log1p(exp(-x * target.broadcast_to(x.shape()))), {a[0]}, a[2]);
  });
  table.add("binary_cross_entropy" + pair + "Tensor? weight=None, int reduction=1)",
            keeping | KeepsThird, binary_cross_entropy);
  table.add("binary_cross_entropy_with_logits" + pair +
                "Tensor? weight=None, Tensor? pos_weight=None, int reduction=1)",
            keeping | KeepsThird, binary_cross_entropy_with_logits);

  const std::string labelled = pair + "Tensor? weight=None, int reduction=1, int ignore_index=-100";
  table.add("nll_loss_nd" + labelled + ")", AutocastFloat,
            [](Builder& b, Args a) { return loss_of_labels(b, a, false, 0); });
  table.add("cross_entropy_loss" + labelled + ", float label_smoothing=0.0)", AutocastFloat,
            cross_entropy);
  table.add("multi_margin_loss" + pair +
                "float p=1, float margin=1, Tensor? weight=None, int reduction=1)",
            keeping, multi_margin);

  table.add("kl_div" + pair + "int reduction=1, *, bool log_target=False)", AutocastFloat,
            kl_divergence);
  table.add("poisson_nll_loss" + pair + "bool log_input, bool full, float eps, int reduction)",
            AutocastFloat, poisson);
  table.add("hinge_embedding_loss" + pair + "float margin=1.0, int reduction=1)", AutocastFloat,
            hinge_embedding);
  const std::string compared =
      "(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=1)";
  table.add("cosine_embedding_loss" + compared, AutocastFloat, cosine_embedding);
  table.add("margin_ranking_loss" + compared, AutocastFloat, margin_ranking);
  table.add(
      "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, "
      "float p=2, float eps=1e-6, bool swap=False, int reduction=1)",
      AutocastFloat, triplet_margin);
}

}  // namespace vkc::ops
