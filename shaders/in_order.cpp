#include "shaders/kernel_writer.h"

namespace vkc {

ScheduledKernel schedule(const FusedKernel& kernel, const loops::InOrder& loops,
                         const DeviceProfile& profile) {
  const Index& target = kernel.writes[0].offset;
  const Variables owners = in_memory_order(loops.owners, target);
  // A GPU gains more from the invocations than from the vectors.
  const bool in_vectors = !profile.hardware && !owners.empty() &&
                          stride_along(target, owners.back()) == 1 &&
                          divide_exactly(kernel.extents[owners.back()], 4);
  const int width = in_vectors ? 4 : 1;
  const Sym steps = kernel.count(loops.steps);
  KernelWriter writer("scatter", serial_group_size(profile), kernel, profile);
  return writer.for_each_invocation(floor_div(kernel.count(owners), width), [&](const Index& own) {
    const ir::Value first = writer.argument(loops.first_step);
    const ir::Value end = ir::min(first + kMaxRowLength, writer.value(steps));
    writer.builder().loop(first, end, 1, [&](ir::Value step) {
      const Point point = writer.moved(writer.origin(), loops.steps, writer.index(step, steps));
      writer.write(writer.run(point, owners, own * width, width));
    });
  });
}

}  // namespace vkc
