#include <algorithm>
#include <cmath>

#include "shaders/contraction.h"

namespace vkc {
namespace {

using ir::Value;

// Steps of the depth in one turn. Their loads are vectors, and the sums are spilled once for all.
constexpr int kUnroll = 4;

struct TileShape {
  int height, width;
};

// The tile that takes the least time, by figures in nanoseconds that were fitted on lavapipe.
// `misses` if each step of the depth finds its columns in a new place, outside the caches.
TileShape choose_tile(double batch, double rows, double columns, double depth, bool misses,
                      uint32_t lanes) {
  constexpr double fewest_groups = 4;  // for the driver's threads to share
  constexpr double runs_to_repay_compiling = 1000;
  const auto time = [&](TileShape tile) {
    const double height = tile.height, width = tile.width;
    const double groups = batch * std::ceil(rows / height) * std::ceil(columns / (lanes * width));
    const double waiting = misses ? 50 / std::ceil(rows / height) : 0;
    const double step = 1 + waiting + 1.3 * height + 1.5 * width + 0.09 * height * width;
    const double compiling = 1e6 * (1.5 * height + 2 * width + 0.35 * height * width);
    return std::max(groups, fewest_groups) * depth * step + compiling / runs_to_repay_compiling;
  };
  TileShape best{1, 1};
  for (const int height : {1, 2, 3, 4, 6, 8, 12, 16, 20, 24}) {
    for (const int width : {1, 2, 4, 8, 16, 32}) {
      if (width > 8 && (!misses || height * width > 64)) break;
      if (time({height, width}) < time(best)) best = {height, width};
    }
  }
  return best;
}

}  // namespace

// A software driver runs a subgroup as one SIMD vector. A load that is the same for all lanes is a
// cheap broadcast, any other is a gather, and shared memory is no faster. So a workgroup is one
// subgroup, whose lanes share a tall strip of rows and each gather a few columns.
ScheduledKernel contract_in_software(const FusedKernel& kernel, const loops::Contraction& loops,
                                     const Operand& rows, const Operand& columns,
                                     const DeviceProfile& profile) {
  const uint32_t lanes = std::max(profile.subgroup_size, 8U);
  const Sym batches = kernel.count(loops.batch), depth = kernel.count(loops.depth);
  const auto expected = [](Sym size) { return static_cast<double>(expected_size(size)); };
  constexpr int64_t cached_elements = 1 << 18;
  const Index read = kernel.main_read(columns.expr);
  const bool misses = !loops.depth.empty() && stride_along(read, loops.depth.back()) > 16 &&
                      columns.extent.hint() * depth.hint() > cached_elements;
  const TileShape shape =
      choose_tile(expected(batches), expected(rows.extent), expected(columns.extent),
                  expected(depth) / expected(kernel.count(loops.parts)), misses, lanes);
  Shape grid{batches, ceil_div(columns.extent, int64_t{lanes} * shape.width),
             ceil_div(rows.extent, shape.height)};
  // Neighbouring groups go through the smaller operand, which then stays in the cache.
  const bool along_rows = expected(columns.extent) < expected(rows.extent);
  if (along_rows) std::swap(grid[1], grid[2]);

  KernelWriter writer("contraction", lanes, kernel, profile);
  return writer.for_each_group(element_count(grid), [&](Value group) {
    Coordinates place = unflatten(writer.index(group, element_count(grid)), grid);
    if (along_rows) std::swap(place[1], place[2]);
    const Point batch = writer.moved(writer.origin(), loops.batch, place[0]);
    const Value column_tile = writer.value(place[1] * lanes) + writer.builder().local_id();
    const Value row_tile = writer.value(place[2]);
    const auto row_at = tile_positions(writer, row_tile, shape.height, rows.extent);
    const auto column_at = tile_positions(writer, column_tile, shape.width, columns.extent);

    RegisterTile tile(writer, loops, batch, shape.height, shape.width);
    const auto advance = [&](const Index& first, int count) {
      const std::vector<Point> steps = writer.run(batch, loops.depth, first, count);
      const Values across = evaluate_operand(writer, columns, steps, column_at);
      const Values down = evaluate_operand(writer, rows, steps, row_at);
      for (size_t step = 0; step < steps.size(); ++step) {
        tile.accumulate(std::span(down).subspan(step * shape.height),
                        std::span(across).subspan(step * shape.width));
      }
    };
    const Sym turns = floor_div(depth, kUnroll);
    tile.for_each_turn(turns, kUnroll,
                       [&](Value turn) { advance(writer.index(turn, turns) * kUnroll, kUnroll); });
    writer.builder().when(tile.is_first_part(), [&] {
      writer.loop(turns * kUnroll, depth, [&](const Index& step) { advance(step, 1); });
    });
    tile.write(rows, row_tile, columns, column_tile);
  });
}

}  // namespace vkc
