#include <algorithm>
#include <cstdlib>

#include "shaders/contraction.h"

namespace vkc {

using ir::Value;

static int knob(const char* name, int value) { const char* s = std::getenv(name); return s ? std::atoi(s) : value; }

// A software driver runs a subgroup as one SIMD vector. A load that is the same for all lanes is a
// cheap broadcast, any other is a gather, and shared memory is no faster. So a workgroup is one
// subgroup, whose lanes share a tall strip of rows and each gather a few columns.
ScheduledKernel contract_in_software(const FusedKernel& kernel, const loops::Contraction& loops,
                                     const Operand& rows, const Operand& columns,
                                     const DeviceProfile& profile) {
  const uint32_t lanes = std::max(profile.subgroup_size, 8U);
  const int height = tile_size(rows.extent, 1, knob("TM", 32));
  const int width = tile_size(columns.extent, lanes, knob("TN", 4));
  const Sym depth = kernel.count(loops.depth);
  const int unroll = divide_exactly(depth, knob("KU", 4)) ? knob("KU", 4) : 1;
  const Sym turns = floor_div(depth, unroll);
  const Shape grid{kernel.count(loops.batch), ceil_div(columns.extent, int64_t{lanes} * width),
                   ceil_div(rows.extent, height)};

  KernelWriter writer("contraction", lanes, kernel, profile);
  ir::Builder& b = writer.builder();
  return writer.for_each_group(element_count(grid), [&](Value group) {
    const Coordinates place = unflatten(writer.index(group, element_count(grid)), grid);
    const Point batch = writer.moved(writer.origin(), loops.batch, place[0]);
    const Value column_tile = writer.value(place[1] * lanes) + b.local_id();
    const Value row_tile = writer.value(place[2]);
    const auto row_at = tile_positions(writer, row_tile, height, rows.extent);
    const auto column_at = tile_positions(writer, column_tile, width, columns.extent);

    RegisterTile tile(writer, loops.dot, height, width);
    b.loop(0, writer.value(turns), 1, [&](Value turn) {
      const auto steps = writer.run(batch, loops.depth, writer.index(turn, turns) * unroll, unroll);
      const auto read = [&](const Operand& operand, const std::vector<Index>& positions) {
        std::vector<Point> points;
        for (const Point& step : steps) {
          for (const Index& at : positions) points.push_back(writer.moved(step, operand.variables, at));
        }
        return writer.evaluate(operand.expr, points);
      };
      const Values across = read(columns, column_at);
      const Values down = read(rows, row_at);
      for (size_t step = 0; step < steps.size(); ++step) {
        tile.accumulate(std::span(down).subspan(step * height), std::span(across).subspan(step * width));
      }
    });
    tile.write(batch, rows, row_tile, columns, column_tile);
  });
}

}  // namespace vkc
