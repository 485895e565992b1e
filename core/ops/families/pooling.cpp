#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/positions.h"
#include "core/ops/viewing.h"
#include "core/ops/windows.h"

namespace vkc::ops {
namespace {

void check_input(const Tensor& x, int spatial) {
  require(x.rank() == spatial + 1 || x.rank() == spatial + 2,
          "the input has the wrong number of dimensions");
  require(!is_empty({x.sizes.end() - spatial - 1, x.sizes.end()}),
          "a dimension other than the batch is empty");
  cover_only(is_floating(x.dtype), "it has no kernel for integers");
}

// Arguments: input, kernel_size, stride, padding.
Windows even_windows(Builder& b, Args a, int spatial, const Arg& dilation, bool rounds_up) {
  const Tensor& x = a[0];
  check_input(x, spatial);
  const Steps kernel = per_axis(a[1], spatial, 1);
  const Steps stride = a[2].integers().empty() ? kernel : per_axis(a[2], spatial, 1);
  const Steps padding = per_axis(a[3], spatial, 0);
  const Steps spacing = per_axis(dilation, spatial, 1);
  std::vector<Sweep> sweeps;
  for (int i = 0; i < spatial; ++i) {
    require(padding[i] <= kernel[i] / 2, "the padding is more than half the window");
    const Sym size = x.sizes[x.rank() - spatial + i];
    cover_only(padding[i] == 0 || size >= spacing[i], "a window may hold only padding");
    sweeps.push_back(
        even_sweep(b.graph(), size, kernel[i], stride[i], padding[i], spacing[i], rounds_up));
  }
  return {b.graph(), x.sizes, std::move(sweeps)};
}

Windows adaptive_windows(Builder& b, Args a, int spatial) {
  const Tensor& x = a[0];
  check_input(x, spatial);
  const Shape counts = a[1].is_sequence() ? a[1].integers() : Shape(spatial, a[1].integer);
  require(std::ssize(counts) == spatial, "output_size has the wrong length");
  std::vector<Sweep> sweeps;
  // For a single window eager takes a mean.
  if (element_count(counts) != 1) b.save_for_backward(x);
  for (int i = 0; i < spatial; ++i) {
    require(counts[i] >= 0, "a size is negative");
    sweeps.push_back(adaptive_sweep(b.graph(), x.sizes[x.rank() - spatial + i], counts[i]));
  }
  return {b.graph(), x.sizes, std::move(sweeps)};
}

// Eager pools a line as an image of one row, and keeps the channels of a batch of images last.
const Tensor& pooled(Builder& b, const Tensor& x, const Windows& windows, Value value,
                     DType dtype) {
  Shape sizes = without_axes(windows.sizes, windows.axes);
  value = value.reshape(sizes);
  if (x.rank() != std::ssize(windows.sweeps) + 2) return b.result(value, dtype);
  if (x.rank() > 3) return b.result(value, dtype, format_strides(sizes, suggested_format(x)));
  sizes.insert(sizes.begin() + 2, 1);
  return b.result(value, dtype,
                  without_axes(format_strides(sizes, suggested_format(unsqueeze(b, x, 2))), {2}));
}

// The first of the greatest elements wins, or else the last NaN. It gets all of the gradient.
Arg maxima(Builder& b, const Tensor& input, const Windows& windows, bool with_indices) {
  const Value x = b.read_floating(input);
  const Value elements = windows.read(x, -infinity);
  Value peak = elements.reduce(ReduceOp::Max, windows.axes);
  if (!with_indices && !needs_gradient(b, {input}))
    return pooled(b, input, windows, peak, input.dtype);

  const int leading = input.rank() - static_cast<int>(windows.sweeps.size());
  Value place = b.constant(false, DType::I64);
  for (int axis = leading; axis < input.rank(); ++axis)
    place = place * place.constant(input.sizes[axis]) + windows.positions[axis];
  place = place.cast(DType::I32);
  const Value rank = where(is_nan(elements), place,
                           where(equal(elements, peak) & windows.inside, ~place, INT32_MIN));
  const Value best = rank.reduce(ReduceOp::Max, windows.axes);
  const Value index = where(best < 0, ~best, best);
  if (windows.tiles) {
    peak = with_gradient(peak, sum(where(equal(place, index), elements, 0), windows.axes));
  } else {
    std::vector<Value> at(windows.positions.begin(), windows.positions.begin() + leading);
    at.push_back(index.cast(DType::I64));
    const Sym area = count_along(input.sizes, axis_range(leading, input.rank()));
    peak = with_gradient(
        peak,
        x.reshape(joined({input.sizes.begin(), input.sizes.begin() + leading}, {area})).gather(at));
  }
  const Tensor& values = pooled(b, input, windows, peak, input.dtype);
  if (!with_indices) return values;
  return {Arg::Kind::Tuple, {values, pooled(b, input, windows, index, DType::I64)}};
}

// `margins` says how far beyond each edge elements are still counted.
Arg averages(Builder& b, const Tensor& x, const Windows& windows, const Steps& margins,
             const Arg& divisor) {
  const Value sums = sum(windows.read(b.read_floating(x), 0), windows.axes);
  Value count = b.constant(true, DType::I64);
  for (size_t i = 0; i < margins.size(); ++i) {
    const Sweep& sweep = windows.sweeps[i];
    const Sym size = x.sizes[x.rank() - margins.size() + i];
    const Value length = minimum(sweep.end, count.constant(size + margins[i])) -
                         maximum(sweep.start, count.constant(-margins[i]));
    count = count * (sweep.tiles ? count.constant(sweep.kernel)
                                 : length.along(windows.axes[i] - 1, sums.rank()));
  }
  require(!divisor.given() || divisor.integer != 0, "the divisor is 0");
  return pooled(
      b, x, windows,
      sums / (divisor.given() ? count.constant(divisor.integer) : count).cast(sums.dtype()),
      x.dtype);
}

Arg average_pool(Builder& b, Args a, int spatial) {
  const Tensor& x = a[0];
  const Windows windows = even_windows(b, a, spatial, Sym(1), a[4].flag());
  if (spatial == 3) {
    require(byte_size(x.dtype) > 2, "it is not defined for half precision");
    for (int i = 0; i < 3; ++i)
      require(x.sizes.end()[i - 3] >= windows.sweeps[i].kernel,
              "the window is larger than the input");
  }
  return averages(b, x, windows, a[5].flag() ? per_axis(a[3], spatial, 0) : Steps(spatial),
                  spatial > 1 ? a[6] : Arg());
}

Arg unpool(Builder& b, Args a, int spatial) {
  const Tensor& x = a[0];
  const Tensor& index = a[1];
  check_input(x, spatial);
  const Shape leading(x.sizes.begin(), x.sizes.end() - spatial);
  const Shape counts = a[2].integers();
  require(index.dtype == DType::I64 && equal_sizes(index.sizes, x.sizes) &&
              std::ssize(counts) == spatial,
          "the indices or output_size do not fit the input");
  for (const Sym count : counts) require(count > 0, "a size is not positive");
  std::vector<Value> at = coordinates(b.graph(), x.sizes);
  at.erase(at.end() - spatial, at.end());
  at.push_back(positions(b, index, element_count(counts), false));
  const Value blank =
      b.constant(false, x.dtype).broadcast_to(joined(leading, {element_count(counts)}));
  const Shape sizes = joined(leading, counts);
  const MemoryFormat format = spatial == 2 ? suggested_format(x) : MemoryFormat::Contiguous;
  return b.result(blank.scatter(at, b.read(x)).reshape(sizes), x.dtype,
                  format_strides(sizes, format));
}

}  // namespace

void add_pooling(OpTable& table) {
  for (int spatial = 1; spatial <= 3; ++spatial) {
    const auto add = [&](const std::string& name, const std::string& rest, const Lowering& lower) {
      const unsigned traits = KeepsFirst | KeepsIndices | (spatial == 3 ? AutocastFloat : Plain);
      table.add(name + std::to_string(spatial) + "d" + rest, traits, lower);
    };
    const std::string window =
        "(Tensor input, int[1] kernel_size, int[1]? stride=None, int[1] padding=0, ";
    for (const bool with_indices : {false, true}) {
      add("max_pool",
          (with_indices ? "_with_indices" : "") + window +
              "int[1] dilation=1, bool ceil_mode=False)",
          [=](Builder& b, Args a) {
            return maxima(b, a[0], even_windows(b, a, spatial, a[4], a[5].flag()), with_indices);
          });
    }
    add("avg_pool",
        window + "bool ceil_mode=False, bool count_include_pad=True" +
            (spatial > 1 ? ", int? divisor_override=None)" : ")"),
        [=](Builder& b, Args a) { return average_pool(b, a, spatial); });
    add("adaptive_max_pool", "(Tensor input, int[1] output_size)",
        [=](Builder& b, Args a) { return maxima(b, a[0], adaptive_windows(b, a, spatial), true); });
    table.add("adaptive_avg_pool" + std::to_string(spatial) + "d(Tensor input, int[1] output_size)",
              spatial == 3 ? AutocastFloat : Plain, [=](Builder& b, Args a) {
                return averages(b, a[0], adaptive_windows(b, a, spatial), Steps(spatial), {});
              });
  }
  const std::string parameters = "(Tensor input, Tensor indices, int[] output_size";
  table.add("max_unpool2d" + parameters + ")", AutocastFloat | KeepsIndices,
            [](Builder& b, Args a) { return unpool(b, a, 2); });
  table.add("max_unpool3d" + parameters + ", int[1] stride, int[1] padding)",
            AutocastFloat | KeepsIndices, [](Builder& b, Args a) {
              per_axis(a[3], 3, 1);
              return unpool(b, a, 3);
            });
}

}  // namespace vkc::ops
