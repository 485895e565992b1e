#include "shaders/contraction.h"

#include <algorithm>

namespace vkc {
namespace {

// Moves the batch variables that `other` ignores to the front of `own`. A batch of products with
// one weight is a single, taller product, whose tiles are fuller.
void absorb_batch(const FusedKernel& kernel, ExprId other, Variables& batch, Variables& own) {
  std::vector<bool> used(kernel.extents.size());
  for (const ExprId id : kernel.reachable(other)) {
    const Index* index = kernel.exprs[id].index();
    if (index == nullptr) continue;
    for_each_leaf(*index, [&](const Index::Atom& atom) {
      if (atom.kind == Index::Atom::Kind::Variable) used[atom.id] = true;
    });
  }
  const auto unused = std::ranges::stable_partition(batch, [&](int v) -> bool { return used[v]; });
  own.insert(own.begin(), unused.begin(), unused.end());
  batch.erase(unused.begin(), unused.end());
}

}  // namespace

ScheduledKernel schedule(const FusedKernel& kernel, const loops::Contraction& loops,
                         const DeviceProfile& profile) {
  const std::vector<ExprId>& inputs = kernel.exprs[loops.dot].inputs;
  loops::Contraction merged = loops;
  absorb_batch(kernel, inputs[1], merged.batch, merged.rows);
  absorb_batch(kernel, inputs[0], merged.batch, merged.columns);
  merged.batch.insert(merged.batch.end(), loops.parts.begin(), loops.parts.end());
  Operand rows{inputs[0], merged.rows, kernel.count(merged.rows)};
  Operand columns{inputs[1], merged.columns, kernel.count(merged.columns)};
  // Results are written as vectors along the columns, and a weight's gradient is often transposed.
  const auto is_contiguous = [&](const Operand& side) {
    return !side.variables.empty() &&
           stride_along(kernel.writes[0].offset, side.variables.back()) == 1;
  };
  // In software, though, rows that come in no whole vectors cost more than that saves.
  const bool may_turn =
      loops.depth.size() == 1 && (profile.hardware || divide_exactly(columns.extent, 4));
  if (may_turn && is_contiguous(rows) && !is_contiguous(columns)) std::swap(rows, columns);
  // Lanes spread over the columns, so a few columns would leave most of them idle.
  if (expected_size(columns.extent) < std::min<int64_t>(16, expected_size(rows.extent))) {
    std::swap(rows, columns);
  }
  const auto contract = profile.hardware ? contract_on_gpu : contract_in_software;
  return contract(kernel, merged, rows, columns, profile);
}

}  // namespace vkc
