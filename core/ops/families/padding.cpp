#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

// Widths come in pairs, from the last axis backwards.
struct Margins {
  int axis;
  Sym front, back;
};

std::vector<Margins> margins(const Tensor& x, const Arg& pad) {
  const Shape widths = pad.integers();
  require(widths.size() % 2 == 0 && std::ssize(widths) / 2 <= x.rank(),
          "the padding has the wrong length");
  std::vector<Margins> all;
  for (size_t i = 0; i < widths.size(); i += 2)
    all.push_back({x.rank() - 1 - static_cast<int>(i / 2), widths[i], widths[i + 1]});
  return all;
}

Arg pad_with_constant(Builder& b, const Tensor& x, const Arg& pad, const Arg& number) {
  const Value filler = b.checked_scalar(number.given() ? number : Arg(Sym(0)), x.dtype);
  Value value = b.read(x);
  const std::vector<Margins> all = margins(x, pad);
  for (const auto& [axis, front, back] : all) value = padded(value, axis, front, back, filler);
  if (is_contiguous(x.sizes, x.strides) && x.rank() < 4) return b.result(value, x.dtype);
  if (std::ranges::any_of(all, [](const Margins& m) { return m.front > 0 || m.back > 0; }))
    return b.result(value, x.dtype, format_strides(value.shape(), suggested_format(x)));
  return b.result(value, x.dtype, copy_strides({.sizes = value.shape(), .strides = x.strides}));
}

// The `width` elements that `mode` puts before or after `x` along `axis`.
Value margin(Value x, int axis, Sym width, bool before, const std::string& mode) {
  const Sym size = x.size(axis);
  if (mode == "reflect") {
    require(width < size, "the padding is not smaller than the dimension");
    return x.slice(axis, before ? width : size - 2, width, -1);
  }
  if (mode == "circular") {
    require(width <= size, "the padding wraps around more than once");
    return x.slice(axis, before ? size - width : Sym(0), width);
  }
  Shape sizes = x.shape();
  sizes[axis] = width;
  return x.slice(axis, before ? Sym(0) : size - 1, 1).broadcast_to(sizes);
}

// A negative width crops: a circle first, and the other modes last.
Value extended(Value x, const Margins& margins, const std::string& mode) {
  const auto [axis, front, back] = margins;
  const auto cropped = [&](Value whole) {
    return padded(whole, axis, front < 0 ? front : Sym(0), back < 0 ? back : Sym(0),
                  whole.constant(false));
  };
  require(x.size(axis) + front + back > 0, "the padding removes all there is");
  if (mode == "circular") x = cropped(x);
  std::vector<Value> parts{x};
  if (front > 0) parts.insert(parts.begin(), margin(x, axis, front, true, mode));
  if (back > 0) parts.push_back(margin(x, axis, back, false, mode));
  return mode == "circular" ? concat(parts, axis) : cropped(concat(parts, axis));
}

Arg pad(Builder& b, Args a) {
  const Tensor& x = a[0];
  const std::string& mode = a[2].text;
  if (mode == "constant") return pad_with_constant(b, x, a[1], a[3]);
  const std::vector<Margins> all = margins(x, a[1]);
  const int count = static_cast<int>(all.size());
  require(mode == "reflect" || mode == "replicate" || mode == "circular", "the mode is unknown");
  require(!a[3].given() || b.specialize(a[3]) == 0, "the mode takes no value");
  require(count >= 1 && count <= 3 && (x.rank() == count + 1 || x.rank() == count + 2),
          "the mode does not pad these dimensions");
  const bool is_circular = mode == "circular";
  cover_only(!is_empty({x.sizes.end() - count - 1, x.sizes.end()}) &&
                 (is_circular || x.dtype != DType::Bool),
             "its input is empty or bool");
  cover_only(is_circular || x.dtype == compute_type(x.dtype) || !b.modes().autocast_type(),
             "it pads a narrow dtype under autocast");
  if (!is_circular) b.save_for_backward(x);
  Value value = b.read(x);
  for (const Margins& each : all) value = extended(value, each, mode);
  const bool keeps_format = !is_circular && count > 1 && x.rank() == count + 2;
  return b.result(
      value, x.dtype,
      format_strides(value.shape(), keeps_format ? suggested_format(x) : MemoryFormat::Contiguous));
}

}  // namespace

void add_padding(OpTable& table) {
  table.add("pad(Tensor input, int[] pad, str mode='constant', float? value=None)", pad);
  table.add("constant_pad_nd(Tensor input, int[] pad, Scalar value=0)",
            [](Builder& b, Args a) { return pad_with_constant(b, a[0], a[1], a[2]); });
}

}  // namespace vkc::ops
