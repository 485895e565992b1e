#include "shaders/kernel_writer.h"
#include "shaders/reducer.h"

namespace vkc {

// One invocation walks each row. The passes cut long rows into many short ones.
ScheduledKernel schedule(const FusedKernel& kernel, const loops::Scan& loops,
                         const DeviceProfile& profile) {
  constexpr int width = 4;
  const Write& write = kernel.writes[0];
  const Variables rows = in_memory_order(loops.rows, write.offset);
  const Sym length = kernel.count(loops.columns), vectors = floor_div(length, width);
  KernelWriter writer("scan", serial_group_size(profile), kernel, profile);
  return writer.for_each_invocation(kernel.count(rows), [&](const Index& row) {
    const Point start = writer.moved(writer.origin(), rows, row);
    Reducer reducer(writer.builder(), loops.op, write.dtype);
    const auto advance = [&](const Index& first, int count) {
      const std::vector<Point> points = writer.run(start, loops.columns, first, count);
      Values totals;
      for (const ir::Value element : writer.evaluate(write.value, points)) {
        reducer.accumulate(reducer.element(element, {}));
        totals.push_back(reducer.result(reducer.accumulated()));
      }
      writer.provide(write.value, std::move(totals));
      writer.write(points);
      writer.provide(write.value, {});
    };
    writer.loop(0, vectors, [&](const Index& turn) { advance(turn * width, width); });
    writer.loop(vectors * width, length, [&](const Index& column) { advance(column, 1); });
  });
}

}  // namespace vkc
