#include "shaders/contraction.h"

#include <algorithm>

namespace vkc {

ScheduledKernel schedule(const FusedKernel& kernel, const loops::Contraction& loops,
                         const DeviceProfile& profile) {
  const std::vector<ExprId>& inputs = kernel.exprs[loops.dot].inputs;
  Operand rows{inputs[0], loops.rows, kernel.count(loops.rows)};
  Operand columns{inputs[1], loops.columns, kernel.count(loops.columns)};
  // Lanes spread over the columns, so a few columns would leave most of them idle.
  if (expected_size(columns.extent) < std::min<int64_t>(16, expected_size(rows.extent))) {
    std::swap(rows, columns);
  }
  const auto contract = profile.hardware ? contract_on_gpu : contract_in_software;
  return contract(kernel, loops, rows, columns, profile);
}

}  // namespace vkc
