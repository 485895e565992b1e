#include "shaders/fused_kernel.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/graph/content_key.h"

namespace vkc {
namespace {

using Kind = Index::Atom::Kind;

// The value of `index` with `variable` at 1 and every other leaf at 0. Clamps are left out, so that
// padding does not hide a stride.
int64_t probe(const Index& index, int variable) {
  int64_t sum = index.constant.hint();
  for (const auto& [atom, coefficient] : index.terms) {
    int64_t value = probe(atom->operand, variable);
    if (atom->kind == Kind::Variable && atom->id == variable) value = 1;
    if (atom->kind == Kind::Quotient) value /= atom->size.hint();
    sum = static_cast<int32_t>(sum + coefficient.hint() * value);
  }
  return sum;
}

template <typename Operation>
auto* index_of(Operation& operation) {
  auto* read = std::get_if<expr::Read>(&operation);
  if (auto* position = std::get_if<expr::Position>(&operation)) return &position->index;
  if (auto* within = std::get_if<expr::Within>(&operation)) return &within->index;
  return read ? &read->offset : nullptr;
}

}  // namespace

BinaryOp binary_form(ReduceOp op) {
  constexpr BinaryOp ops[] = {BinaryOp::Add, BinaryOp::Mul, BinaryOp::Min,
                              BinaryOp::Max, BinaryOp::Min, BinaryOp::Max};
  return ops[static_cast<int>(op)];
}

Index* Expr::index() { return index_of(operation); }
const Index* Expr::index() const { return index_of(operation); }

Shape FusedKernel::shape(const Variables& variables) const {
  Shape sizes;
  sizes.reserve(variables.size());
  for (const int variable : variables) sizes.push_back(extents[variable]);
  return sizes;
}

std::vector<ExprId> FusedKernel::operands(ExprId id) const {
  std::vector<ExprId> used = exprs[id].inputs;
  if (const Index* index = exprs[id].index()) {
    for_each_leaf(*index, [&](const Index::Atom& atom) {
      if (atom.kind == Kind::Data) used.push_back(atom.id);
    });
  }
  return used;
}

std::vector<ExprId> FusedKernel::reachable(ExprId id) const {
  std::vector<ExprId> found{id};
  std::vector<bool> seen(exprs.size());
  for (size_t next = 0; next < found.size(); ++next) {
    for (const ExprId operand : operands(found[next])) {
      if (!seen[operand]) found.push_back(operand);
      seen[operand] = true;
    }
  }
  return found;
}

Index FusedKernel::main_read(ExprId id) const {
  Index largest;
  double largest_size = 0;
  for (const ExprId next : reachable(id)) {
    const auto* read = std::get_if<expr::Read>(&exprs[next].operation);
    if (read == nullptr) continue;
    std::set<std::pair<Kind, int>> leaves;
    double size = 1;
    for_each_leaf(read->offset, [&](const Index::Atom& atom) {
      if (leaves.emplace(atom.kind, atom.id).second) size *= static_cast<double>(atom.size.hint());
    });
    if (size > largest_size) {
      largest_size = size;
      largest = read->offset;
    }
  }
  return largest;
}

static void add_to_key(ContentKey& key, const Index& index) {
  key.add(index.constant, index.wrapped, index.terms.size());
  for (const auto& [atom, coefficient] : index.terms) {
    key.add(coefficient, atom->kind, atom->id, atom->size, atom->operand);
  }
}

static void add_to_key(ContentKey& key, const Expr& node) {
  key.add(node.operation, node.dtype, node.inputs);
}

static void add_to_key(ContentKey& key, const FusedKernel::Buffer& buffer) {
  key.add(buffer.dtype, buffer.windows);
}

static void add_to_key(ContentKey& key, const Write& write) {
  key.add(write.buffer, write.offset, write.value, write.condition.value_or(-1), write.keep_largest,
          prim::Scatter{write.combine});
}

namespace expr {
static void add_to_key(ContentKey& key, const Read& e) { key.add(e.buffer, e.offset); }
static void add_to_key(ContentKey& key, const Position& e) { key.add(e.index); }
static void add_to_key(ContentKey& key, const Within& e) { key.add(e.index, e.extent); }
static void add_to_key(ContentKey& key, const Reduce& e) { key.add(e.op, e.over); }
}  // namespace expr

namespace loops {
static void add_to_key(ContentKey& key, const Elementwise& l) { key.add(l.all); }
static void add_to_key(ContentKey& key, const Rows& l) { key.add(l.rows, l.columns, l.reductions); }
static void add_to_key(ContentKey& key, const Contraction& l) {
  key.add(l.parts, l.batch, l.rows, l.columns, l.depth, l.dot);
}
static void add_to_key(ContentKey& key, const Scan& l) { key.add(l.rows, l.columns, l.op); }
static void add_to_key(ContentKey& key, const InOrder& l) {
  key.add(l.owners, l.steps, l.first_step);
}
static void add_to_key(ContentKey& key, const Sort& l) {
  key.add(l.all, l.column, l.key, l.descending, l.sorted);
}
}  // namespace loops

std::string content_key(const FusedKernel& kernel) {
  ContentKey key;
  key.add(kernel.extents, kernel.buffers, kernel.exprs, kernel.writes, kernel.loops);
  return key.take();
}

int64_t stride_along(const Index& offset, int variable) {
  return std::abs(probe(offset, variable) - probe(offset, -1));
}

Variables in_memory_order(Variables variables, const Index& offset) {
  std::ranges::stable_sort(variables, std::greater(), [&](int variable) {
    const int64_t stride = stride_along(offset, variable);
    return stride == 0 ? INT64_MAX : stride;
  });
  return variables;
}

}  // namespace vkc
