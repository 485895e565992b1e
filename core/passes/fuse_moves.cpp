// Updates, scans and sorts, which start kernels of their own and never join another.
#include <algorithm>
#include <numeric>

#include "core/passes/fuser.h"
#include "core/passes/growth.h"
#include "core/passes/scatters.h"
#include "shaders/schedule.h"

namespace vkc::fusion {
namespace {

Coordinates scatter_target(Draft& draft, const Node& node) {
  const Usage usage{static_cast<double>(element_count(draft.shape()).hint())};
  Coordinates at;
  for (size_t axis = 0; axis < node.shape.size(); ++axis) {
    at.push_back(draft.coordinate(node.inputs[axis + 2], draft.root(), node.shape[axis], usage));
  }
  return at;
}

}  // namespace

// Applies a SliceUpdate or a Scatter to `layout`, which holds its first input.
void Fuser::add_update(const Node& node, const Layout& layout, Order order) {
  if (const auto* update = std::get_if<prim::SliceUpdate>(&node.primitive)) {
    return add_copy({node.inputs[1], layout.part(*update)}, order, std::nullopt);
  }
  Draft& draft = new_scatter_draft(node, node.dtype, layout, order);
  Write& write = draft.writes()[0];
  write.value = draft.request_at_root(node.inputs[1]);
  write.combine = std::get<prim::Scatter>(node.primitive).op;
  const std::vector<int> axes = colliding_axes(graph_, node);
  if (axes.empty()) return;
  const auto [owners, steps] = draft.split_root(axes);
  if (write.combine || (!profile_.hardware && stays_within(draft.count(steps), kMaxRowLength))) {
    draft.arrange(loops::InOrder{owners, steps});
  } else {
    add_claims(draft, node);
  }
}

// Its write still lacks a value.
Draft& Fuser::new_scatter_draft(const Node& node, DType dtype, const Layout& layout, Order order) {
  Draft& draft = new_draft(graph_[node.inputs[1]].shape, order);
  draft.writes().push_back({layout.storage, dtype, layout.offset(scatter_target(draft, node))});
  for (size_t axis = 0; axis < node.shape.size(); ++axis) {
    const NodeId id = node.inputs[axis + 2];
    const Node& base = graph_[traits(id).base];
    if (base.is<prim::Iota>() && always_less_equal(base.shape[0], node.shape[axis])) continue;
    const ExprId index = draft.request_at_root(id);
    draft.require(draft.test(BinaryOp::LessEqual, draft.integer(0, DType::I64), index));
    draft.require(draft.test(BinaryOp::Less, index, draft.integer(node.shape[axis], DType::I64)));
  }
  return draft;
}

// The last update to a place must win. So each first claims its place with its own number.
void Fuser::add_claims(Draft& draft, const Node& node) {
  const Layout claims = new_intermediate(node.shape, DType::I32);
  const auto own_number = [](Draft& claimant) {
    return claimant.position(flatten(claimant.root(), claimant.shape()), DType::I32);
  };
  Draft& clear = new_scatter_draft(node, DType::I32, claims, draft.order.with(Order::Clear));
  clear.writes()[0].value = clear.integer(0, DType::I32);
  Draft& claim = new_scatter_draft(node, DType::I32, claims, draft.order.with(Order::Claim));
  claim.writes()[0].value = own_number(claim);
  claim.writes()[0].keep_largest = true;
  const ExprId winner =
      draft.add_read(claims.storage, DType::I32, claims.offset(scatter_target(draft, node)));
  draft.require(draft.test(BinaryOp::Equal, winner, own_number(draft)));
}

void Fuser::add_scan(const Node& node, const Layout& layout, Order order) {
  const auto [op, axis] = std::get<prim::Scan>(node.primitive);
  Draft& draft = new_draft(node.shape, order);
  draft.add_write(layout, node.dtype, draft.request_at_root(node.inputs[0]));
  const auto [rows, columns] = draft.split_root({axis});
  draft.arrange(loops::Scan{rows, columns, op});
}

// Each pass but the last hands its keys and their first positions on to the next.
void Fuser::add_sort(const Node& node, const Layout& layout, Order order) {
  const auto [axis, descending] = std::get<prim::Argsort>(node.primitive);
  const DType key_type = graph_[node.inputs[0]].dtype;
  const int64_t longest = room_for(node.shape[axis], kSortedByFirstPass);
  Layout keys, positions;
  for (int64_t sorted = 1; sorted < longest;) {
    Draft& draft = new_draft(node.shape, order);
    ExprId key = 0, position = 0;
    if (sorted == 1) {
      const auto elements = static_cast<double>(count(node.inputs[0]));
      key = draft.request(node.inputs[0], draft.root(), {elements * kSortedByFirstPass, true});
      position = draft.position(draft.root()[axis], DType::I32);
    } else {
      key = draft.add_read(keys.storage, key_type, keys.offset(draft.root()));
      position = draft.add_read(positions.storage, DType::I32, positions.offset(draft.root()));
    }
    const int column = draft.split_root({axis}).second[0];
    draft.arrange(loops::Sort{draft.split_root({}).first, column, key, descending, sorted});
    sorted = std::max(2 * sorted, kSortedByFirstPass);
    if (sorted == longest) {
      draft.add_write(layout, DType::I64, draft.add({prim::Cast{}, DType::I64, {position}}));
    } else {
      draft.add_write(positions = new_intermediate(node.shape, DType::I32), DType::I32, position);
      draft.add_write(keys = new_intermediate(node.shape, key_type), key_type, key);
    }
  }
}

}  // namespace vkc::fusion
