// Convolution and pooling.

#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/viewing.h"

namespace vkc::ops {
namespace {

using Steps = std::vector<int64_t>;

// One number for each spatial axis, from a list or from one number for all.
Steps per_axis(const Arg& arg, int count, int64_t least) {
  Steps values;
  for (const Sym value : arg.integers()) values.push_back(value.specialize());
  if (values.size() == 1) values.resize(count, values[0]);
  require(std::ssize(values) == count, "an argument has the wrong number of entries");
  require(std::ranges::min(values) >= least, "a size, stride, padding or dilation is too small");
  return values;
}

// The result has its channels last if the input or the weight does.
Shape convolution_strides(Builder& b, const Tensor& x, const Tensor& weight, Shape sizes) {
  if (x.rank() == 3) {
    // Eager makes the input contiguous, and convolves it as an image of one row.
    sizes.insert(sizes.begin() + 2, 1);
    return without_axes(format_strides(sizes, suggested_format(unsqueeze(b, weight, 2))), {2});
  }
  MemoryFormat format = suggested_format(x);
  if (format == MemoryFormat::Contiguous) format = suggested_format(weight);
  // Whether eager keeps channels last in 3-D depends on which library it picks.
  cover_only(format != MemoryFormat::ChannelsLast3d, "its tensors have their channels last");
  return format_strides(sizes, format);
}

Arg convolve(Builder& b, Args a, int spatial) {
  const Tensor& x = a[0];
  const Tensor& weight = a[1];
  const bool batched = x.rank() == spatial + 2;
  require(weight.rank() == spatial + 2 && (batched || x.rank() == spatial + 1),
          "a tensor has the wrong number of dimensions");
  require(weight.dtype == x.dtype, "the dtypes differ");
  cover_only(is_floating(x.dtype) && !is_empty(x.sizes) && !is_empty(weight.sizes),
             "it has no kernel for integers or empty tensors");
  const Tensor& batch = batched ? x : unsqueeze(b, x, 0);

  prim::Conv window{per_axis(a[3], spatial, 1), Steps(spatial), per_axis(a[5], spatial, 1),
                    a[6].integer.specialize()};
  if (a[4].kind != Arg::Kind::Text) window.padding = per_axis(a[4], spatial, 0);
  require(a[4].kind != Arg::Kind::Text || a[4].text == "same" || a[4].text == "valid",
          "the padding is unknown");
  for (int i = 0; i < spatial; ++i) {
    const Sym reach = (weight.sizes[i + 2] - 1) * window.dilation[i];
    if (a[4].text == "same") {
      require(window.stride[i] == 1, "padding='same' needs a stride of 1");
      cover_only(floor_mod(reach, 2) == 0, "its padding is uneven");
      window.padding[i] = reach.specialize() / 2;
    }
    require(batch.sizes[i + 2] + 2 * window.padding[i] > reach,
            "the window is larger than the input");
  }
  require(window.groups > 0 && batch.sizes[1] == weight.sizes[1] * window.groups &&
              floor_mod(weight.sizes[0], window.groups) == 0,
          "the channels do not fit the weight");

  const NodeId images = b.read(batch).widen().id();
  Value value(b.graph(), b.graph().conv(images, b.read(weight).widen().id(), window));
  if (a[2].given()) {
    const Tensor& bias = a[2];
    require(bias.dtype == x.dtype && equal_sizes(bias.sizes, {weight.sizes[0]}),
            "the bias does not fit the weight");
    value = value + b.read(bias).widen().along(1, spatial + 2);
  }
  const std::vector<int> dropped = batched ? std::vector<int>{} : std::vector{0};
  const Shape strides = without_axes(convolution_strides(b, batch, weight, value.shape()), dropped);
  return b.result(value.reshape(without_axes(value.shape(), dropped)), x.dtype, strides);
}

// The windows along one axis.
struct Sweep {
  Sym size;
  int64_t kernel, stride, padding, dilation;
  Sym count;
};

std::vector<Sweep> sweeps(const Tensor& x, int spatial, Args a, const Arg& dilation,
                          bool rounds_up) {
  require(x.rank() == spatial + 1 || x.rank() == spatial + 2,
          "the input has the wrong number of dimensions");
  cover_only(is_floating(x.dtype) && !is_empty(x.sizes),
             "it has no kernel for integers or empty tensors");
  const Steps kernel = per_axis(a[1], spatial, 1);
  const Steps stride = a[2].integers().empty() ? kernel : per_axis(a[2], spatial, 1);
  const Steps padding = per_axis(a[3], spatial, 0);
  const Steps spacing = per_axis(dilation, spatial, 1);
  std::vector<Sweep> result;
  for (int i = 0; i < spatial; ++i) {
    require(padding[i] <= kernel[i] / 2, "the padding is more than half the window");
    const Sym size = x.sizes[x.rank() - spatial + i];
    const Sym room = size + 2 * padding[i] - (kernel[i] - 1) * spacing[i] - 1;
    cover_only(room >= 0, "the window is larger than the input");
    Sym count = (rounds_up ? ceil_div(room, stride[i]) : floor_div(room, stride[i])) + 1;
    if (rounds_up && (count - 1) * stride[i] >= size + padding[i]) count = count - 1;
    result.push_back({size, kernel[i], stride[i], padding[i], spacing[i], count});
  }
  return result;
}

// Reduces each window of the last axes, with `outside` in place of elements beyond the edges.
Value reduce_windows(Value x, const std::vector<Sweep>& windows, ReduceOp op, double outside) {
  Graph& graph = x.graph();
  const int spatial = static_cast<int>(windows.size());
  const int leading = x.rank() - spatial;
  Shape sizes = x.shape();
  for (int i = 0; i < spatial; ++i) sizes[leading + i] = windows[i].count;
  Shape with_windows = sizes;
  for (const Sweep& sweep : windows) with_windows.emplace_back(sweep.kernel);

  std::vector<Value> indices = coordinates(graph, with_windows);
  Value inside(graph, graph.constant(true, DType::Bool));
  for (int i = 0; i < spatial; ++i) {
    const Sweep& sweep = windows[i];
    Value& index = indices[leading + i];
    index = index * index.constant(sweep.stride) +
            indices[x.rank() + i] * index.constant(sweep.dilation) - index.constant(sweep.padding);
    inside = inside & (index >= 0) & (index < index.constant(sweep.size));
  }
  indices.erase(indices.begin() + x.rank(), indices.end());
  const Value elements = where(inside, x.gather(indices), outside);
  return elements.reduce(op, axis_range(x.rank(), x.rank() + spatial)).reshape(sizes);
}

const Tensor& pooled(Builder& b, const Tensor& x, Value value, int spatial) {
  const MemoryFormat format = spatial == 2 ? suggested_format(x) : MemoryFormat::Contiguous;
  cover_only(spatial == 2 || is_contiguous(x.sizes, x.strides), "its input is not contiguous");
  return b.result(value, x.dtype, format_strides(value.shape(), format));
}

Arg max_pool(Builder& b, Args a, int spatial) {
  const std::vector<Sweep> windows = sweeps(a[0], spatial, a, a[4], a[5].flag());
  constexpr double lowest = -std::numeric_limits<double>::infinity();
  return pooled(b, a[0], reduce_windows(b.read(a[0]).widen(), windows, ReduceOp::Max, lowest),
                spatial);
}

Arg average_pool(Builder& b, Args a, int spatial) {
  const std::vector<Sweep> windows = sweeps(a[0], spatial, a, Sym(1), a[4].flag());
  Value value = reduce_windows(b.read(a[0]).widen(), windows, ReduceOp::Sum, 0);
  Value divisor = b.constant(true, DType::I64);
  for (int i = 0; i < spatial; ++i) {
    const Sweep& sweep = windows[i];
    const int64_t margin = a[5].flag() ? sweep.padding : 0;
    const Value start =
        iota(b.graph(), sweep.count).along(i, spatial) * divisor.constant(sweep.stride) -
        divisor.constant(sweep.padding);
    const Value end =
        minimum(start + start.constant(sweep.kernel), start.constant(sweep.size + margin));
    divisor = divisor * (end - maximum(start, start.constant(-margin)));
  }
  return pooled(b, a[0], value / divisor.cast(value.dtype()), spatial);
}

Arg adaptive_average_pool(Builder& b, Args a, int spatial) {
  const Tensor& x = a[0];
  require(x.rank() == spatial + 1 || x.rank() == spatial + 2,
          "the input has the wrong number of dimensions");
  cover_only(!is_empty(x.sizes), "a tensor is empty");
  require(a[1].kind == Arg::Kind::Int || std::ssize(a[1].items) == spatial,
          "output_size has the wrong length");
  const Steps counts = per_axis(a[1], spatial, 1);
  Shape sizes(x.sizes.begin(), x.sizes.end() - spatial);
  Shape blocks = sizes;
  std::vector<int> axes;
  for (const int64_t count : counts) {
    const Sym size = x.sizes[sizes.size()];
    cover_only(floor_mod(size, count) == 0, "its windows differ in size");
    sizes.emplace_back(count);
    blocks = joined(blocks, {count, floor_div(size, count)});
    axes.push_back(static_cast<int>(blocks.size()) - 1);
  }
  return pooled(b, x, mean(b.read_floating(x).reshape(blocks), axes).reshape(sizes), spatial);
}

}  // namespace

void add_windows(OpTable& table) {
  for (int spatial = 1; spatial <= 3; ++spatial) {
    const std::string d = std::to_string(spatial) + "d";
    const auto with_rank = [spatial](Arg (*lower)(Builder&, Args, int)) {
      return [=](Builder& b, Args a) { return lower(b, a, spatial); };
    };
    for (const char* padding : {"int[1] padding=0", "str padding"}) {
      table.add("conv" + d + "(Tensor input, Tensor weight, Tensor? bias=None, int[1] stride=1, " +
                    padding + ", int[1] dilation=1, int groups=1)",
                AutocastLower, with_rank(convolve));
    }
    if (spatial == 3) break;
    const std::string window =
        "(Tensor input, int[1] kernel_size, int[1]? stride=None, int[1] padding=0, ";
    table.add("max_pool" + d + window + "int[1] dilation=1, bool ceil_mode=False)",
              with_rank(max_pool));
    table.add("avg_pool" + d + window + "bool ceil_mode=False, bool count_include_pad=True" +
                  (spatial == 2 ? ", None divisor_override=None)" : ")"),
              with_rank(average_pool));
    table.add("adaptive_avg_pool" + d + "(Tensor input, int[1] output_size)",
              with_rank(adaptive_average_pool));
  }
}

}  // namespace vkc::ops
