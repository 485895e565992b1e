// Random ops. On resident tensors they use the device's generator. On host tensors they are host
// ops, so that a seed gives eager's numbers.

#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/random_bits.h"

namespace vkc::ops {
namespace {

constexpr const char* host_reason = "it draws from PyTorch's random generator";

using Distribution = Value (*)(Builder&, const Shape&, DType);

const Tensor& drawn_on_host(Builder& b, const Tensor& like) {
  require(is_floating(like.dtype), "it needs a floating-point dtype");
  b.effects().random = true;
  return b.host_result(like.dtype, {like.sizes, copy_strides(like)}, host_reason);
}

// Adds `name` and `name_like`.
void add_factories(OpTable& table, const std::string& name, Distribution draw) {
  const std::string options =
      ", *, DType? dtype=None, Format? memory_format=None, None generator=None, Layout? "
      "layout=None, Device? device=None, False requires_grad=False, False? pin_memory=False)";
  table.add(name + "(int[] size" + options, [](Builder& b, Args a) -> Arg {
    require(!a[2].given(), "it takes no memory format");
    return drawn_on_host(b, call(b, "empty", {a[0]}, {{"dtype", a[1]}}));
  });
  table.add(name + "_like(Tensor input" + options, NoGrad, [draw](Builder& b, Args a) -> Arg {
    const Arg made = call(b, "empty_like", {a[0]}, {{"dtype", a[1]}, {"memory_format", a[2]}});
    const Tensor& blank = made;
    if (!b.is_resident(a[0]) || !is_floating(blank.dtype)) return drawn_on_host(b, blank);
    return b.result(draw(b, blank.sizes, blank.dtype), blank.dtype, blank.strides);
  });
}

// Adds a method that overwrites its tensor with what `draw` gives.
void add_filler(OpTable& table, const std::string& declaration,
                Value (*draw)(Builder&, const Tensor&, Args)) {
  table.add("Tensor." + declaration + ", *, None generator=None)", HostGradient,
            [draw](Builder& b, Args a) {
              const Tensor& x = a[0];
              cover_only(b.is_resident(x), host_reason);
              cover_only(!may_overlap_itself(x), "its elements share memory");
              b.write(x, draw(b, x, a));
              return a[0];
            });
}

Value parameter(Builder& b, const Tensor& x, const Arg& number) {
  require(is_floating(x.dtype), "it needs a floating-point tensor");
  return b.scalar(number, compute_type(x.dtype));
}

Value uniform(Builder& b, const Tensor& x, Args a) {
  const Value low = parameter(b, x, a[1]);
  const Value high = parameter(b, x, a[2]);
  b.check((low <= high) & (high - low <= largest_finite(x.dtype)));
  const Value value = low + random_uniform(b, x.sizes, x.dtype) * (high - low);
  // Rounding may have reached the bound, which is excluded.
  return where(value.cast(x.dtype).widen() < high.cast(x.dtype).widen(), value, low);
}

Value normal(Builder& b, const Tensor& x, Args a) {
  const Value spread = parameter(b, x, a[2]);
  b.check(spread >= 0);
  return parameter(b, x, a[1]) + random_normal(b, x.sizes, x.dtype) * spread;
}

Value exponential(Builder& b, const Tensor& x, Args a) {
  const Value rate = parameter(b, x, a[1]);
  b.check(rate > 0);
  return random_exponential(b, x.sizes, x.dtype) / rate;
}

Value coin_flips(Builder& b, const Shape& shape, Value chance) {
  return random_uniform(b, shape, chance.dtype()) < chance.broadcast_to(shape);
}

Value bernoulli(Builder& b, const Tensor& x, Args a) {
  const Value chance = a[1].is_tensor() ? b.read_floating(a[1]) : b.scalar(a[1], DType::F32);
  b.check((chance >= 0) & (chance <= 1));
  return coin_flips(b, x.sizes, chance);
}

// The first position along the last axis at which `sums` exceeds each of `targets`.
Value first_above(Value sums, Value targets) {
  const int axis = sums.rank() - 1;
  const Sym count = sums.size(axis);
  int64_t step = 1;
  while (count > 2 * step) step *= 2;
  Value position = targets.cast(DType::I64).constant(Sym(0)).broadcast_to(targets.shape());
  const Value last = position.constant(count - 1);
  for (; step > 0; step /= 2) {
    const Value next = minimum(position + position.constant(Sym(step)), last);
    position = where(take_along(sums, axis, maximum(next - 1, 0)) <= targets, next, position);
  }
  return position;
}

Arg multinomial(Builder& b, Args a) {
  const Tensor& x = a[0];
  cover_only(b.is_resident(x), host_reason);
  require(x.rank() == 1 || x.rank() == 2, "it needs a vector or a matrix");
  const int axis = x.rank() - 1;
  const Sym count = a[1].integer;
  require(count > 0 && x.sizes[axis] > 0 && (a[2].flag() || count <= x.sizes[axis]),
          "it cannot draw that many samples");
  require(x.sizes[axis] <= 1 << 24, "there are more than 2^24 categories");
  const Value weights = b.read_floating(x);
  b.check((weights >= 0) & (weights < infinity));
  const Value peak = weights.reduce(ReduceOp::Max, {axis});
  b.check(peak > 0);
  if (count == 1 || !a[2].flag()) {
    // Of exponential clocks with these rates, each rings first in proportion to its rate.
    const Value speeds = weights / peak / random_exponential(b, x.sizes, weights.dtype());
    return b.result(count == 1 ? speeds.reduce(ReduceOp::ArgMax, {axis})
                               : speeds.argsort(axis, true).slice(axis, 0, count),
                    DType::I64);
  }
  // Whatever the order of the additions, a category with no weight must get no interval.
  const Value sums =
      where(weights > 0, (weights / peak).scan(ReduceOp::Sum, axis), 0).scan(ReduceOp::Max, axis);
  Shape shape = x.sizes;
  shape[axis] = count;
  const Value targets = random_uniform(b, shape, sums.dtype()) * sums.reduce(ReduceOp::Max, {axis});
  return b.result(first_above(sums, targets), DType::I64);
}

// Gives its argument itself when nothing is dropped.
Lowering dropout(bool drops_channels, bool in_place) {
  return [=](Builder& b, Args a) -> Arg {
    const Tensor& x = a[0];
    const double rate = b.specialize(a[1]);
    require(rate >= 0 && rate <= 1, "the probability is not between 0 and 1");
    if (!a[2].flag() || rate == 0 || is_empty(x.sizes)) return x;
    if (!b.is_resident(x) || !is_floating(x.dtype)) {
      cover_only(!drops_channels && !in_place, host_reason);
      return drawn_on_host(b, x);
    }
    Shape shape = x.sizes;
    if (drops_channels) {
      require(x.rank() >= 2, "it needs a batch and channels");
      std::fill(shape.begin() + 2, shape.end(), 1);
    }
    const Value chance = b.constant(Real{1 - rate}, DType::F32);
    const Value scale = b.constant(Real{rate == 1 ? 0 : 1 / (1 - rate)}, compute_type(x.dtype));
    const Value mask =
        rate == 1 ? scale.broadcast_to(shape) : where(coin_flips(b, shape, chance), scale, 0);
    const Shape strides = drops_channels ? contiguous_strides(shape) : copy_strides(x);
    return call(b, in_place ? "mul_" : "mul", {x, b.result(mask, x.dtype, strides)});
  };
}

}  // namespace

void add_random(OpTable& table) {
  add_factories(table, "rand", random_uniform);
  add_factories(table, "randn", random_normal);
  add_filler(table, "uniform_(Tensor self, float from=0.0, float to=1.0", uniform);
  add_filler(table, "normal_(Tensor self, float mean=0.0, float std=1.0", normal);
  add_filler(table, "exponential_(Tensor self, float lambd=1.0", exponential);
  add_filler(table, "bernoulli_(Tensor self, Operand p=0.5", bernoulli);
  table.add("bernoulli(Tensor input, *, None generator=None)", HostGradient,
            [](Builder& b, Args a) -> Arg {
              const Tensor& x = a[0];
              cover_only(b.is_resident(x), host_reason);
              return b.result(bernoulli(b, x, {x, x}), x.dtype);
            });
  table.add(
      "multinomial(Tensor input, int num_samples, bool replacement=False, *, None generator=None)",
      NoGrad, multinomial);

  const std::string parameters = "(Tensor input, float p, bool train)";
  table.add("dropout" + parameters, dropout(false, false));
  table.add("dropout_" + parameters, dropout(false, true));
  table.add("feature_dropout" + parameters, dropout(true, false));
  table.add("feature_dropout_" + parameters, dropout(true, true));
  table.add(
      "alpha_dropout|alpha_dropout_|feature_alpha_dropout|feature_alpha_dropout_(Tensor input, "
      "float p, False train)",
      dropout(false, false));
}

}  // namespace vkc::ops
