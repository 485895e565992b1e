#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/viewing.h"
#include "core/ops/windows.h"

namespace vkc::ops {
namespace {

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

// The input with a batch axis. Arguments, here and below: input, weight, bias, stride, padding.
const Tensor& checked_batch(Builder& b, Args a, int spatial) {
  const Tensor& x = a[0];
  const Tensor& weight = a[1];
  require(weight.rank() == spatial + 2 && (x.rank() == spatial + 2 || x.rank() == spatial + 1),
          "a tensor has the wrong number of dimensions");
  require(weight.dtype == x.dtype, "the dtypes differ");
  cover_only(is_floating(x.dtype) && !is_empty(x.sizes) && !is_empty(weight.sizes),
             "it has no kernel for integers or empty tensors");
  return x.rank() == spatial + 2 ? x : unsqueeze(b, x, 0);
}

Arg with_bias(Builder& b, Args a, const Tensor& batch, Value value) {
  if (a[2].given()) {
    const Tensor& bias = a[2];
    require(bias.dtype == batch.dtype && equal_sizes(bias.sizes, {value.size(1)}),
            "the bias does not fit the weight");
    value = value + b.read(bias).widen().along(1, value.rank());
  }
  const std::vector<int> dropped = axis_range(0, batch.rank() - a[0].tensor().rank());
  const Shape strides = without_axes(convolution_strides(b, batch, a[1], value.shape()), dropped);
  return b.result(value.reshape(without_axes(value.shape(), dropped)), batch.dtype, strides);
}

Arg convolve(Builder& b, Args a, int spatial) {
  const Tensor& batch = checked_batch(b, a, spatial);
  const Tensor& weight = a[1];
  prim::Conv window{per_axis(a[3], spatial, 1), Steps(spatial), per_axis(a[5], spatial, 1),
                    a[6].integer.specialize()};
  if (a[4].kind != Arg::Kind::Text) window.padding = per_axis(a[4], spatial, 0);
  require(a[4].kind != Arg::Kind::Text || a[4].text == "same" || a[4].text == "valid",
          "the padding is unknown");
  for (int i = 0; i < spatial; ++i) {
    const Sym reach = (weight.sizes[i + 2] - 1) * window.dilation[i];
    if (a[4].text == "same") {
      require(window.stride[i] == 1, "padding='same' needs a stride of 1");
      cover_only(floor_mod(reach, 2) == 0, "it warns that its padding is uneven");
      window.padding[i] = reach.specialize() / 2;
    }
    require(batch.sizes[i + 2] + 2 * window.padding[i] > reach,
            "the window is larger than the input");
  }
  require(window.groups > 0 && batch.sizes[1] == weight.sizes[1] * window.groups &&
              floor_mod(weight.sizes[0], window.groups) == 0,
          "the channels do not fit the weight");

  const NodeId images = b.read(batch).widen().id();
  return with_bias(b, a, batch,
                   {b.graph(), b.graph().conv(images, b.read(weight).widen().id(), window)});
}

Arg convolve_transposed(Builder& b, Args a, int spatial) {
  const Tensor& batch = checked_batch(b, a, spatial);
  const Tensor& weight = a[1];
  const prim::Conv window{per_axis(a[3], spatial, 1), per_axis(a[4], spatial, 0),
                          per_axis(a[7], spatial, 1), a[6].integer.specialize()};
  require(window.groups > 0 && batch.sizes[1] == weight.sizes[0] &&
              floor_mod(weight.sizes[0], window.groups) == 0,
          "the channels do not fit the weight");
  const Steps extra = per_axis(a[5], spatial, 0);
  Shape sizes;
  for (int i = 0; i < spatial; ++i) {
    require(extra[i] < std::max(window.stride[i], window.dilation[i]),
            "output_padding is too large");
    const Sym reach = (weight.sizes[i + 2] - 1) * window.dilation[i] + 1;
    sizes.push_back((batch.sizes[i + 2] - 1) * window.stride[i] - 2 * window.padding[i] + reach +
                    extra[i]);
    require(sizes.back() > 0, "the padding leaves no result");
  }
  return with_bias(b, a, batch,
                   conv_transposed(b.read(batch).widen(), b.read(weight).widen(), window, sizes));
}

// The patches of images of `sizes`, in the order of eager's columns: by element, then by window.
// `settings` are kernel_size, dilation, padding and stride.
struct Patches {
  Patches(Builder& b, const Shape& sizes, Args settings)
      : windows(b.graph(), sizes, sweeps(b, sizes, settings)),
        order(axis_range(0, static_cast<int>(sizes.size()) - 2)) {
    const int first = static_cast<int>(order.size());
    order.insert(order.end(), {first + 1, first + 3, first, first + 2});
    for (const int axis : order) permuted.push_back(windows.sizes[axis]);
    columns = joined({sizes.begin(), sizes.end() - 3},
                     {count_along(permuted, axis_range(first - 1, first + 2)),
                      count_along(permuted, {first + 2, first + 3})});
  }

  static std::vector<Sweep> sweeps(Builder& b, const Shape& sizes, Args settings) {
    std::vector<Sweep> both;
    for (int i = 0; i < 2; ++i) {
      const auto setting = [&](int which, int least) {
        require(settings[which].kind == Arg::Kind::Int || settings[which].items.size() == 2,
                "a setting needs two entries");
        return per_axis(settings[which], 2, least)[i];
      };
      both.push_back(even_sweep(b.graph(), sizes.end()[i - 2], setting(0, 1), setting(3, 1),
                                setting(2, 0), setting(1, 1), false));
    }
    return both;
  }

  Windows windows;
  std::vector<int> order;
  Shape permuted;
  Shape columns;
};

Arg images_to_columns(Builder& b, Args a) {
  const Tensor& x = a[0];
  require(x.rank() == 3 || x.rank() == 4, "the input has the wrong number of dimensions");
  cover_only((is_floating(x.dtype) || x.dtype == DType::Bool) &&
                 !is_empty({x.sizes.end() - 3, x.sizes.end()}),
             "it has no kernel for integers or empty tensors");
  const Patches patches(b, x.sizes, {a.begin() + 1, a.end()});
  return b.result(
      patches.windows.read(b.read(x), 0).permute(patches.order).reshape(patches.columns), x.dtype);
}

Arg columns_to_images(Builder& b, Args a) {
  const Tensor& x = a[0];
  require((x.rank() == 2 || x.rank() == 3) && a[1].items.size() == 2,
          "the input or output_size has the wrong length");
  cover_only(is_floating(x.dtype) && !is_empty(x.sizes),
             "it has no kernel for integers or empty tensors");
  const Steps kernel = per_axis(a[2], 2, 1);
  Shape sizes = joined({x.sizes.begin(), x.sizes.end() - 1}, a[1].integers());
  sizes.end()[-3] = floor_div(sizes.end()[-3], kernel[0] * kernel[1]);
  const Patches patches(b, sizes, {a.begin() + 2, a.end()});
  require(equal_sizes(patches.columns, x.sizes), "the input does not fit the windows");
  std::vector<Value> places;
  for (const Value& position : patches.windows.positions)
    places.push_back(position.permute(patches.order));
  const Value blank = b.constant(false, x.dtype).widen().broadcast_to(sizes);
  return b.result(blank.scatter_add(places, b.read_floating(x).reshape(patches.permuted)), x.dtype);
}

}  // namespace

void add_convolutions(OpTable& table) {
  constexpr unsigned traits = AutocastLower | KeepsFirst | KeepsSecond;
  for (int spatial = 1; spatial <= 3; ++spatial) {
    const std::string head = std::to_string(spatial) +
                             "d(Tensor input, Tensor weight, Tensor? bias=None, int[1] stride=1, ";
    for (const char* padding : {"int[1] padding=0", "str padding"}) {
      table.add("conv" + head + padding + ", int[1] dilation=1, int groups=1)", traits,
                [=](Builder& b, Args a) { return convolve(b, a, spatial); });
    }
    table.add("conv_transpose" + head +
                  "int[1] padding=0, int[1] output_padding=0, int groups=1, int[1] dilation=1)",
              traits, [=](Builder& b, Args a) { return convolve_transposed(b, a, spatial); });
  }
  const std::string settings =
      "int[1] kernel_size, int[1] dilation, int[1] padding, int[1] stride)";
  table.add("im2col(Tensor input, " + settings, images_to_columns);
  table.add("col2im(Tensor input, int[] output_size, " + settings, columns_to_images);
}

}  // namespace vkc::ops
