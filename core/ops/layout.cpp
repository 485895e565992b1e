#include "core/ops/layout.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace vkc::ops {
namespace {

int rank_of(const Shape& shape) { return static_cast<int>(shape.size()); }

// In this file an order lists axes from the fastest to the slowest.
std::vector<int> format_order(int rank, MemoryFormat format) {
  std::vector<int> order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (format == MemoryFormat::ChannelsLast || format == MemoryFormat::ChannelsLast3d) {
    std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  }
  return order;
}

bool fits_rank(MemoryFormat format, int rank) {
  if (format == MemoryFormat::ChannelsLast) return rank == 4;
  return format != MemoryFormat::ChannelsLast3d || rank == 5;
}

Shape strides_in_order(const Shape& sizes, const std::vector<int>& order) {
  Shape strides(sizes.size());
  Sym next = 1;
  for (const int axis : order) {
    strides[axis] = next;
    if (sizes[axis] != 0) next = next * sizes[axis];
  }
  return strides;
}

bool is_packed_in_order(const Shape& sizes, const Shape& strides, const std::vector<int>& order) {
  Sym next = 1;
  for (const int axis : order) {
    if (!same(strides[axis], next) && sizes[axis] != 1 && strides[axis] != next) return false;
    next = next * sizes[axis];
  }
  return true;
}

// Only a candidate: the callers' comparisons guard whatever rests on it.
std::vector<int> order_by_stride(const Shape& strides) {
  std::vector<int> order = format_order(rank_of(strides), MemoryFormat::Contiguous);
  std::ranges::stable_sort(order, {}, [&](int axis) { return strides[axis].hint(); });
  return order;
}

// Positive if axis `a` should be slower than `b`, negative if faster, 0 if no operand tells.
int compare_axes(const Shape& sizes, const std::vector<Shape>& operands, int a, int b) {
  for (const Shape& strides : operands) {
    if (strides[a] == 0 || strides[b] == 0) continue;
    if (strides[a] < strides[b]) return -1;
    if (strides[a] > strides[b] || sizes[a] > sizes[b]) return 1;
  }
  return 0;
}

// The comparison is not a strict order, so the result depends on this being an insertion sort.
Shape strides_following(const Shape& sizes, const std::vector<Shape>& operands) {
  std::vector<int> order = format_order(rank_of(sizes), MemoryFormat::Contiguous);
  for (int next = 1; next < rank_of(sizes); ++next) {
    int moving = next;
    for (int earlier = next - 1; earlier >= 0; --earlier) {
      const int verdict = compare_axes(sizes, operands, order[earlier], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[earlier], order[std::exchange(moving, earlier)]);
    }
  }
  return strides_in_order(sizes, order);
}

// The strides of a result whose operands all have its sizes and agree on one dense layout.
std::optional<Shape> shared_strides(const Shape& sizes, const std::vector<Layout>& operands) {
  const auto all = [&](const auto& holds) { return std::ranges::all_of(operands, holds); };
  if (!all([&](const Layout& x) { return equal_sizes(x.sizes, sizes); })) return std::nullopt;
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
    if (all([&](const Layout& x) { return is_contiguous(sizes, x.strides, format); })) {
      return format_strides(sizes, format);
    }
  }
  const Shape& first = operands[0].strides;
  if (!is_dense(sizes, first)) return std::nullopt;
  if (!all([&](const Layout& x) { return equal_sizes(x.strides, first); })) return std::nullopt;
  return first;
}

}  // namespace

bool identical(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, same); }

bool equal_sizes(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Sym x, Sym y) { return same(x, y) || x == y; });
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto size = result.end() - rank_of(shorter);
  for (const Sym other : shorter) {
    if (!same(*size, other) && other != 1) {
      const bool grows = *size == 1;
      require(grows || *size == other, "the shapes cannot be broadcast");
      if (grows || other.is_constant()) *size = other;
    }
    ++size;
  }
  return result;
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Sym count_along(const Shape& shape, const std::vector<int>& axes) {
  Sym count = 1;
  for (const int axis : axes) count = count * shape[axis];
  return count;
}

Shape without_axes(const Shape& shape, const std::vector<int>& axes) {
  Shape kept;
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) kept.push_back(shape[axis]);
  }
  return kept;
}

bool is_empty(const Shape& sizes) {
  return std::ranges::any_of(sizes, [](Sym size) { return size == 0; });
}

std::vector<int> axis_range(int begin, int end) {
  std::vector<int> axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

int wrap_axis(Sym axis, int rank) {
  const int64_t value = axis.specialize();
  const int count = std::max(rank, 1);
  require(value >= -count && value < count, "the dimension is out of range");
  return static_cast<int>(value < 0 ? value + count : value);
}

std::vector<int> wrap_axes(const Arg& axes, int rank) {
  require(rank <= 64, "the tensor has more than 64 dimensions");
  std::vector<int> wrapped;
  for (const Sym axis : axes.integers()) wrapped.push_back(wrap_axis(axis, rank));
  std::ranges::sort(wrapped);
  require(std::ranges::adjacent_find(wrapped) == wrapped.end(), "a dimension is named twice");
  return wrapped.empty() || rank == 0 ? axis_range(0, rank) : wrapped;
}

Shape contiguous_strides(const Shape& sizes) {
  return format_strides(sizes, MemoryFormat::Contiguous);
}

Shape format_strides(const Shape& sizes, MemoryFormat format) {
  require(fits_rank(format, rank_of(sizes)), "the memory format needs another rank");
  return strides_in_order(sizes, format_order(rank_of(sizes), format));
}

bool is_contiguous(const Shape& sizes, const Shape& strides, MemoryFormat format) {
  if (!fits_rank(format, rank_of(sizes))) return false;
  if (format == MemoryFormat::Contiguous && is_empty(sizes)) return true;
  return is_packed_in_order(sizes, strides, format_order(rank_of(sizes), format));
}

bool is_dense(const Shape& sizes, const Shape& strides) {
  return is_contiguous(sizes, strides) ||
         is_packed_in_order(sizes, strides, order_by_stride(strides));
}

bool may_overlap_itself(const Tensor& tensor) {
  if (is_contiguous(tensor.sizes, tensor.strides)) return false;
  Sym reach = 0;
  for (const int axis : order_by_stride(tensor.strides)) {
    if (tensor.sizes[axis] == 1) continue;
    if (tensor.strides[axis] <= reach) return true;
    reach = reach + tensor.strides[axis] * (tensor.sizes[axis] - 1);
  }
  return false;
}

MemoryFormat suggested_format(const Tensor& tensor) {
  const auto format =
      tensor.rank() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  if (!fits_rank(format, tensor.rank()) || tensor.strides[1] == 0) return MemoryFormat::Contiguous;
  Sym least = tensor.strides[1];
  for (const int axis : format_order(tensor.rank(), format)) {
    // With one element an image the two formats look alike, and contiguous wins.
    const bool ambiguous = axis == 0 && least == tensor.strides[1];
    if (tensor.sizes[axis] == 0 || tensor.strides[axis] < least || ambiguous) {
      return MemoryFormat::Contiguous;
    }
    least = tensor.strides[axis] * tensor.sizes[axis];
  }
  return format;
}

Shape copy_strides(const Tensor& tensor, MemoryFormat format) {
  if (format != MemoryFormat::Preserve) return format_strides(tensor.sizes, format);
  if (is_dense(tensor.sizes, tensor.strides)) return tensor.strides;
  return strides_following(tensor.sizes, {tensor.strides});
}

Shape elementwise_strides(const Shape& sizes, const std::vector<Layout>& operands) {
  if (std::optional<Shape> shared = shared_strides(sizes, operands)) return *std::move(shared);
  std::vector<Shape> aligned;
  for (const Layout& operand : operands) {
    if (operand.sizes.empty()) continue;
    Shape& strides = aligned.emplace_back(sizes.size(), 0);
    const size_t skipped = sizes.size() - operand.sizes.size();
    for (size_t axis = 0; axis < operand.sizes.size(); ++axis) {
      const Sym size = operand.sizes[axis];
      const Sym full = sizes[skipped + axis];
      if (same(size, full) || size == full) strides[skipped + axis] = operand.strides[axis];
    }
  }
  return strides_following(sizes, aligned);
}

std::optional<Shape> view_strides(const Tensor& tensor, const Shape& sizes) {
  if (tensor.rank() == 0) return Shape(sizes.size(), 1);
  if (is_empty(tensor.sizes)) {
    return equal_sizes(tensor.sizes, sizes) ? tensor.strides : contiguous_strides(sizes);
  }
  // Each run of old axes that is evenly spaced in memory must be covered by whole new axes.
  Shape strides(sizes.size());
  int unplaced = rank_of(sizes);
  for (int axis = tensor.rank() - 1; axis >= 0;) {
    const Sym spacing = tensor.strides[axis];
    Sym run = tensor.sizes[axis--];
    while (axis >= 0 && (tensor.sizes[axis] == 1 || tensor.strides[axis] == run * spacing)) {
      run = run * tensor.sizes[axis--];
    }
    Sym covered = 1;
    while (unplaced > 0 && (covered < run || sizes[unplaced - 1] == 1)) {
      strides[--unplaced] = covered * spacing;
      covered = covered * sizes[unplaced];
    }
    if (covered != run) return std::nullopt;
  }
  return strides;
}

}  // namespace vkc::ops
