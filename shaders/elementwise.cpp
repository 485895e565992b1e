#include <algorithm>

#include "shaders/kernel_writer.h"

namespace vkc {
namespace {

constexpr int kWidth = 4;
// Below this, a wider kernel costs more to compile than it can save.
constexpr int64_t kSmallestVectorized = 256;

uint32_t group_size(const DeviceProfile& profile) {
  return std::min(profile.max_workgroup_size, profile.hardware ? 256U : 128U);
}

// Each invocation takes one vector of neighbours in the output. Those after the last whole vector
// take one of the remaining elements each.
ScheduledKernel by_vectors(const FusedKernel& kernel, const Variables& order, int width,
                           const DeviceProfile& profile) {
  const Sym count = kernel.count(order);
  const Sym vectors = floor_div(count, width), leftover = floor_mod(count, width);
  KernelWriter writer("elementwise", group_size(profile), kernel, profile);
  ir::Builder& b = writer.builder();
  const Sym groups = ceil_div(vectors + leftover, b.workgroup_size());
  return writer.for_each_group(groups, [&](ir::Value group) {
    const ir::Value invocation = group * b.workgroup_size() + b.local_id();
    b.when(invocation < writer.value(vectors), [&] {
      const Index first = writer.index(invocation, vectors) * width;
      writer.write(writer.run(writer.origin(), order, first, width));
    });
    if (same(leftover, 0)) return;
    const ir::Value extra = invocation - writer.value(vectors);
    b.when(extra < writer.value(leftover), [&] {
      const Index position = writer.index(extra + writer.value(vectors * width), count);
      writer.write(writer.run(writer.origin(), order, position, 1));
    });
  });
}

// For a transpose. Each invocation takes a square, so that it both reads and writes vectors.
ScheduledKernel by_squares(const FusedKernel& kernel, const Variables& order, int read_along,
                           const DeviceProfile& profile) {
  Shape grid;
  for (const int variable : order) {
    const bool is_side = variable == read_along || variable == order.back();
    grid.push_back(floor_div(kernel.extents[variable], is_side ? kWidth : 1));
  }
  const Sym count = element_count(grid);
  KernelWriter writer("transpose", group_size(profile), kernel, profile);
  return writer.for_each_invocation(count, [&](const Index& invocation) {
    const Coordinates square = unflatten(invocation, grid);
    std::vector<Point> points(size_t{kWidth} * kWidth, writer.origin());
    for (int i = 0; Point& point : points) {
      for (size_t axis = 0; axis < order.size(); ++axis) point[order[axis]] = square[axis];
      point[read_along] = point[read_along] * kWidth + i / kWidth;
      point[order.back()] = point[order.back()] * kWidth + i++ % kWidth;
    }
    writer.write(points);
  });
}

}  // namespace

ScheduledKernel schedule(const FusedKernel& kernel, const loops::Elementwise& loops,
                         const DeviceProfile& profile) {
  const Variables order = in_memory_order(loops.all, kernel.writes[0].offset);
  if (kernel.count(order).hint() < kSmallestVectorized)
    return by_vectors(kernel, order, 1, profile);

  // A square holds the expression sixteen times.
  constexpr size_t most_exprs_in_square = 8;
  const Index read = kernel.main_read(kernel.writes[0].value);
  const int read_along = in_memory_order(order, read).back();
  if (kernel.exprs.size() <= most_exprs_in_square && stride_along(read, read_along) == 1 &&
      stride_along(read, order.back()) > 1 && divide_exactly(kernel.extents[read_along], kWidth) &&
      divide_exactly(kernel.extents[order.back()], kWidth)) {
    return by_squares(kernel, order, read_along, profile);
  }
  return by_vectors(kernel, order, kWidth, profile);
}

}  // namespace vkc
