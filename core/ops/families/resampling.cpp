// Interpolation to another size, and sampling at given points.

#include <cmath>

#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic };

// One of the elements that a point is blended from.
struct Tap {
  Value position;
  Value weight;
};

Value triangle(Value distance) { return maximum(1 - distance, 0); }

// Keys' cubic, whose slope at distance 1 is `slope`.
Value cubic(Value distance, double slope) {
  const Value near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * slope;
  return where(distance < 1, near, where(distance > 2, 0, far));
}

// The positions are floating, and may be beyond the edges.
std::vector<Tap> taps_around(Value point, Filter filter) {
  const Value below = floor(point);
  const Value past = point - below;
  if (filter == Filter::Linear) return {{below, 1 - past}, {below + 1, past}};
  return {{below - 1, cubic(past + 1, -0.75)},
          {below, cubic(past, -0.75)},
          {below + 1, cubic(1 - past, -0.75)},
          {below + 2, cubic(2 - past, -0.75)}};
}

// One axis of an interpolation. `factor` is 0 unless the caller gave it.
struct Resize {
  int axis;
  Sym from, to;
  double factor;
  bool aligns_corners;

  // The distance in the input between two results.
  double spacing() const {
    const auto ratio = [](Sym a, Sym b) {
      return static_cast<double>(a.specialize()) / static_cast<double>(b.specialize());
    };
    if (aligns_corners) return to > 1 ? ratio(from - 1, to - 1) : 0;
    return factor > 0 ? 1 / factor : ratio(from, to);
  }

  // The same to rounding, for any sizes.
  Value spacing(Value like) const {
    if (aligns_corners) return like.constant(from - 1) / like.constant(max(to - 1, 1));
    return factor > 0 ? like.constant(Real{1 / factor}) : like.constant(from) / like.constant(to);
  }
};

Value nearest(Value x, const Resize& r, bool is_exact) {
  // Up to this factor, eager's rounded arithmetic repeats each element equally often.
  for (int times = 1; times <= 8; ++times) {
    if (r.to.hint() != r.from.hint() * times || r.to != r.from * times) continue;
    if (r.factor == 0 || r.factor == times) return repeated(x, r.axis, times, true);
    cover_only(times > 2, "its scale factor is rounded away");
  }
  const DType real = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const Value point = (iota(x.graph(), r.to).cast(real) + (is_exact ? 0.5 : 0)) * r.spacing();
  const Value position = point.cast(DType::F32).cast(DType::I64);
  return take_slices(x, r.axis, minimum(position, position.constant(r.from - 1)));
}

Value blended(Value x, const Resize& r, const std::vector<Tap>& taps) {
  std::optional<Value> result;
  for (const auto& [position, weight] : taps) {
    const Value index =
        minimum(maximum(position, 0), position.constant(r.from - 1)).cast(DType::I64);
    const Value term = take_slices(x, r.axis, index) * weight.along(r.axis, x.rank());
    result = result ? *result + term : term;
  }
  return result.value();
}

Value interpolated(Value x, const Resize& r, Filter filter) {
  if (filter == Filter::Linear && r.from == r.to) return x;
  const Value index = iota(x.graph(), r.to).cast(x.dtype());
  const Value point = r.aligns_corners ? index * r.spacing(x) : (index + 0.5) * r.spacing(x) - 0.5;
  return blended(x, r, taps_around(filter == Filter::Linear ? maximum(point, 0) : point, filter));
}

// Widens the filter by as much as the axis shrinks, and gives elements beyond the edges no weight.
Value antialiased(Value x, const Resize& r, Filter filter) {
  if (r.from == r.to) return x;
  const double stretch = std::max(r.spacing(), 1.0);
  const double radius = stretch * (filter == Filter::Linear ? 1 : 2);
  const Value center = (iota(x.graph(), r.to).cast(x.dtype()).along(0, 2) + 0.5) * r.spacing();
  const Value first = maximum(floor(center - radius + 0.5), 0);
  const Value position =
      first + iota(x.graph(), static_cast<int64_t>(std::ceil(radius)) * 2 + 1).cast(x.dtype());
  const Value distance = abs(position - center + 0.5) / stretch;
  const Value inside = position < minimum(floor(center + radius + 0.5), position.constant(r.from));
  const Value weight =
      where(inside, filter == Filter::Linear ? triangle(distance) : cubic(distance, -0.5), 0);
  const Shape aligned = joined(position.shape(), Shape(x.rank() - r.axis - 1, 1));
  const Value terms = take_slices(x, r.axis, position.cast(DType::I64)) *
                      (weight / sum(weight, {1})).reshape(aligned);
  const Value value = sum(where(inside.reshape(aligned), terms, 0), {r.axis + 1});
  return value.reshape(without_axes(value.shape(), {r.axis + 1}));
}

// Arguments: input, output_size, align_corners unless the filter is a nearest one, scale_factors.
Arg upsample(Builder& b, Args a, int spatial, Filter filter, bool antialias) {
  const Tensor& x = a[0];
  const Arg& factors = a.back();
  const bool copies = filter == Filter::Nearest || filter == Filter::NearestExact;
  require(x.rank() == spatial + 2 && a[1].given() != factors.given() &&
              std::ssize((a[1].given() ? a[1] : factors).items) == spatial,
          "it needs a size or a factor for each spatial dimension");
  require(!is_empty({x.sizes.begin() + 1, x.sizes.end()}),
          "a dimension other than the batch is empty");
  cover_only(is_floating(x.dtype) || (copies && x.dtype == DType::U8),
             "it has no kernel for integers");
  cover_only(!antialias || byte_size(x.dtype) > 2, "it has no kernel for half precision");
  Value value = copies ? b.read(x) : b.read_floating(x);
  for (int i = spatial - 1; i >= 0; --i) {
    Resize r{2 + i, x.sizes[2 + i], 0, factors.given() ? b.specialize(factors.items[i]) : 0,
             !copies && a[2].flag()};
    require(r.factor >= 0 && r.factor < 0x1p31, "a scale factor is out of range");
    if (a[1].given()) {
      r.to = a[1].items[i].integer;
    } else if (r.factor == std::floor(r.factor)) {
      r.to = r.from * static_cast<int64_t>(r.factor);
    } else {
      r.to = static_cast<int64_t>(static_cast<double>(r.from.specialize()) * r.factor);
    }
    require(r.to > 0, "a size is not positive");
    // Eager's forward and backward disagree on the first, and its result for the second is odd.
    const bool rounds_factor_away = r.factor > 0 && r.factor != 1 && r.from == r.to;
    cover_only(!rounds_factor_away || (filter != Filter::Cubic && !antialias),
               "its scale factor is rounded away");
    cover_only(!antialias || r.to > 1, "it antialiases to a single element");
    if (copies) {
      value = nearest(value, r, filter == Filter::NearestExact);
    } else {
      value = antialias ? antialiased(value, r, filter) : interpolated(value, r, filter);
    }
  }
  return b.result(value, x.dtype, format_strides(value.shape(), suggested_format(x)));
}

// The numbers that torch.nn.functional passes.
enum class Edge : uint8_t { Zeros, Border, Reflection };

Value within_edges(Value point, Sym size, Edge edge, bool aligns_corners) {
  if (edge == Edge::Zeros) return point;
  if (edge == Edge::Reflection && size > 1) {
    const double low = aligns_corners ? 0 : -0.5;
    const Value span = point.constant(aligns_corners ? size - 1 : size);
    const Value phase = binary(BinaryOp::Rem, abs(point - low), span * 2);
    point = where(phase < span, phase, span * 2 - phase) + low;
  }
  return where(is_nan(point), 0, clip(point, 0, point.constant(size - 1)));
}

// Blends along the next axis for which `at` has no position.
Value sampled(Value x, const std::vector<std::vector<Tap>>& taps, const std::vector<Value>& at,
              Value inside) {
  if (std::ssize(at) == x.rank()) return where(inside, x.gather(at), 0);
  const Value size = x.constant(x.size(static_cast<int>(at.size())));
  std::optional<Value> result;
  for (const auto& [position, weight] : taps[at.size() - 2]) {
    const Value is_there = (position >= 0) & (position < size);
    std::vector<Value> longer = at;
    longer.push_back(where(is_there, position, 0).cast(DType::I64));
    const Value term = sampled(x, taps, longer, inside & is_there) * weight;
    result = result ? *result + term : term;
  }
  return result.value();
}

Arg sample_grid(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Tensor& grid = a[1];
  const int spatial = input.rank() - 2;
  const int64_t mode = a[2].integer.specialize();
  const bool aligns = a[4].flag();
  require((spatial == 2 || spatial == 3) && grid.rank() == input.rank() &&
              grid.sizes.back() == spatial && grid.sizes[0] == input.sizes[0] &&
              grid.dtype == input.dtype,
          "the grid does not fit the input");
  require(mode >= 0 && mode <= (spatial == 2 ? 2 : 1) && a[3].integer >= 0 && a[3].integer <= 2,
          "a mode is unknown");
  cover_only(byte_size(input.dtype) > 2 && !is_empty(input.sizes),
             "it has no kernel for narrow dtypes or empty tensors");
  const auto edge = static_cast<Edge>(a[3].integer.specialize());
  const Shape points(grid.sizes.begin() + 1, grid.sizes.end() - 1);
  std::vector<std::vector<Tap>> taps;
  for (int i = 0; i < spatial; ++i) {
    const Sym size = input.sizes[2 + i];
    const Value unit = b.read_floating(grid)
                           .slice(spatial + 1, spatial - 1 - i, 1)
                           .reshape(joined({grid.sizes[0], 1}, points));
    const Value point =
        (unit + 1) * (unit.constant(aligns ? size - 1 : size) * 0.5) - (aligns ? 0 : 0.5);
    const Value kept = within_edges(point, size, edge, aligns);
    if (mode == 0) taps.push_back(taps_around(kept, Filter::Linear));
    if (mode == 1) taps.push_back({{kept.unary(UnaryOp::RoundEven), kept.constant(true)}});
    if (mode != 2) continue;
    for (Tap& tap : taps.emplace_back(taps_around(point, Filter::Cubic)))
      tap.position = within_edges(tap.position, size, edge, aligns);
  }
  std::vector<Value> at = coordinates(b.graph(), input.sizes);
  at.erase(at.begin() + 2, at.end());
  return b.result(sampled(b.read_floating(input), taps, at, b.constant(true, DType::Bool)),
                  input.dtype);
}

Arg affine_grid(Builder& b, Args a) {
  const Tensor& theta = a[0];
  const Shape sizes = a[1].integers();
  const int spatial = static_cast<int>(sizes.size()) - 2;
  require(
      (spatial == 2 || spatial == 3) && equal_sizes(theta.sizes, {sizes[0], spatial, spatial + 1}),
      "theta does not fit the size");
  cover_only(byte_size(theta.dtype) > 2 && !b.modes().autocast_type(),
             "it has no kernel for half precision");
  const Value matrix = b.read_floating(theta).reshape(
      joined(joined({sizes[0]}, Shape(spatial, 1)), {spatial, spatial + 1}));
  const auto column = [&](int which) {
    return matrix.slice(spatial + 2, which, 1).reshape(without_axes(matrix.shape(), {spatial + 2}));
  };
  Value grid = column(spatial);
  for (int i = 0; i < spatial; ++i) {
    const Sym size = sizes[2 + i];
    require(size > 0, "a size is not positive");
    const Value index = iota(b.graph(), size).cast(grid.dtype()).along(1 + i, spatial + 2);
    const Value unit = (index * 2 - index.constant(size - 1)) /
                       index.constant(a[2].flag() ? max(size - 1, 1) : size);
    grid = grid + unit * column(spatial - 1 - i);
  }
  return b.result(grid, theta.dtype);
}

}  // namespace

void add_resampling(OpTable& table) {
  const auto add = [&](const std::string& name, int spatial, Filter filter,
                       bool antialias = false) {
    const std::string corners = filter >= Filter::Linear ? "bool align_corners, " : "";
    table.add(name + "(Tensor input, int[]? output_size, " + corners + "Scalar[]? scale_factors)",
              [=](Builder& b, Args a) { return upsample(b, a, spatial, filter, antialias); });
  };
  for (int spatial = 1; spatial <= 3; ++spatial) {
    add("upsample_nearest" + std::to_string(spatial) + "d", spatial, Filter::Nearest);
    add("_upsample_nearest_exact" + std::to_string(spatial) + "d", spatial, Filter::NearestExact);
  }
  add("upsample_linear1d", 1, Filter::Linear);
  add("upsample_bilinear2d", 2, Filter::Linear);
  add("upsample_trilinear3d", 3, Filter::Linear);
  add("upsample_bicubic2d", 2, Filter::Cubic);
  add("_upsample_bilinear2d_aa", 2, Filter::Linear, true);
  add("_upsample_bicubic2d_aa", 2, Filter::Cubic, true);
  table.add(
      "grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
      "align_corners)",
      AutocastFloat | KeepsFirst | KeepsSecond, sample_grid);
  table.add("affine_grid_generator(Tensor theta, int[] size, bool align_corners)", affine_grid);
}

}  // namespace vkc::ops
