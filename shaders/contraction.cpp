#include "shaders/contraction.h"

namespace vkc {

int tile_size(Sym extent, int64_t count, int largest) {
  // A symbolic size is likely to grow past the one being traced.
  const int64_t expected = extent.is_constant() ? extent.hint() : 2 * extent.hint();
  int size = 1;
  while (size < largest && size * count < expected) size *= 2;
  return size;
}

ScheduledKernel schedule(const FusedKernel& kernel, const loops::Contraction& loops,
                         const DeviceProfile& profile) {
  const std::vector<ExprId>& inputs = kernel.exprs[loops.dot].inputs;
  Operand rows{inputs[0], loops.rows, kernel.count(loops.rows)};
  Operand columns{inputs[1], loops.columns, kernel.count(loops.columns)};
  // Lanes spread over the columns, so a few columns would leave most of them idle.
  if (columns.extent.hint() < 16 && columns.extent.hint() < rows.extent.hint()) {
    std::swap(rows, columns);
  }
  const auto contract = profile.hardware ? contract_on_gpu : contract_in_software;
  return contract(kernel, loops, rows, columns, profile);
}

}  // namespace vkc
