#include <algorithm>

#include "core/passes/fuser.h"
#include "core/passes/growth.h"
#include "core/passes/limits.h"
#include "shaders/schedule.h"

namespace vkc {
namespace fusion {
namespace {

// A launch costs about as much as this many evaluations.
constexpr double kLaunchCost = 1024;
// What may be repeated in a contraction's inner loop: a load and two simple ops.
constexpr int kCheapInContraction = 3;

Draft* find_home(NodeId id, const std::vector<Demand>& demands) {
  const auto [first, last] =
      std::ranges::minmax_element(demands, {}, [](const Demand& d) { return d.draft->order; });
  for (const auto& [draft, requests] : demands) {
    if (draft->home && draft->home->node == id && last->draft->order <= draft->home->intact_until &&
        first->draft->order.stage == draft->order.stage) {
      return draft;
    }
  }
  return nullptr;
}

}  // namespace

Fuser::Fuser(const Graph& graph, const DeviceProfile& profile)
    : graph_(graph), profile_(profile), context_{graph, profile, find_traits(graph)} {
  context_.waiting.resize(graph.nodes().size());
  for (const Port& port : graph.ports()) {
    context_.storage_bytes.push_back(span(port) * byte_size(port.dtype));
  }
  result_.flag = static_cast<int>(graph.ports().size());
  context_.storage_bytes.emplace_back(byte_size(DType::I32));
}

FusedGraph Fuser::run() {
  for (const Graph::Check& check : graph_.checks()) add_check(check);
  for (const Store& store : graph_.stores()) {
    if (!store.in_place) add_store(store);
  }
  add_commits();
  for (size_t i = graph_.nodes().size(); i-- > 0;) place(static_cast<NodeId>(i));
  detour_hazards();
  for (Draft* draft : kept_drafts()) emit(*draft);
  result_.storage_bytes = std::move(context_.storage_bytes);
  return std::move(result_);
}

Layout Fuser::new_intermediate(const Shape& shape, DType dtype) {
  context_.storage_bytes.push_back(element_count(shape) * byte_size(dtype));
  return Layout::dense(static_cast<int>(context_.storage_bytes.size()) - 1, shape);
}

Draft& Fuser::new_draft(const Shape& shape, Order order) {
  return drafts_.emplace_back(context_, shape, order);
}

void Fuser::place(NodeId id) {
  std::vector<Demand> demands;
  for (KernelDraft* draft : std::exchange(context_.waiting[node_number(id)], {})) {
    demands.push_back({static_cast<Draft*>(draft), draft->take_requests(id)});
  }
  if (demands.empty()) return;
  if (!should_take_in(id, demands)) return materialize(id, demands);
  for (const auto& [draft, requests] : demands) {
    for (const Request& request : requests) draft->take_in(request);
  }
}

// A small part is written into a buffer that holds the whole, and a large one chosen by element.
bool Fuser::updates_in_place(NodeId id) const {
  const Node& node = graph_[id];
  const auto* update = std::get_if<prim::SliceUpdate>(&node.primitive);
  if (update == nullptr) return node.is<prim::Scatter>();
  // A padded part that is small in this run may not be in the next.
  const bool pads =
      traits(node.inputs[0]).is_free && !graph_[node.inputs[1]].shape[update->axis].is_constant();
  return !pads && count(id) > 4 * count(node.inputs[1]);
}

bool Fuser::should_take_in(NodeId id, const std::vector<Demand>& demands) {
  const Node& node = graph_[id];
  if (traits(id).is_pinned || updates_in_place(id) || node.is<prim::Scan, prim::Argsort>())
    return false;
  if (traits(id).is_free || node.is<prim::Load>()) return true;

  Usage total{0};
  for (const auto& [draft, requests] : demands) {
    if (!draft->has_room(requests)) return false;
    for (const Request& request : requests) {
      total.times += request.usage.times;
      total.in_contraction |= request.usage.in_contraction;
    }
  }
  const auto& [draft, requests] = demands[0];
  const bool one_request = demands.size() == 1 && requests.size() == 1;
  if (node.is<prim::Reduce, prim::Matmul, prim::Conv>()) {
    return one_request && draft->can_arrange_for(requests[0]);
  }
  if (traits(id).cost <= (total.in_contraction ? kCheapInContraction : NodeTraits::kCheap)) {
    return true;
  }
  if (node.is<prim::Cast>() && byte_size(graph_[node.inputs[0]].dtype) < byte_size(node.dtype)) {
    return true;
  }
  if (demands.size() > 1) return false;
  const auto elements = static_cast<double>(count(id));
  if (total.times > elements && one_request && draft->can_be_row_value(requests[0])) {
    draft->arrange_rows_for(requests[0]);
    return true;
  }
  // What follows a reduction belongs in the reduction's kernel, if this one cannot hold both.
  if (total.times > elements && traits(id).reduced_length > 0) return false;
  if (total.in_contraction)
    return total.times <= elements && traits(id).cost < NodeTraits::kExpensive;
  return total.times <= std::max(2 * elements, kLaunchCost);
}

void Fuser::materialize(NodeId id, const std::vector<Demand>& demands) {
  const Node& node = graph_[id];
  Draft* host = find_home(id, demands);
  const Layout layout =
      host && host->home ? host->home->layout : new_intermediate(node.shape, node.dtype);
  if (host != nullptr) host->dropped = true;
  Order order{graph_.stage(), false, node_number(id), Order::Update};
  for (const auto& [draft, requests] : demands) {
    order.stage = std::min(order.stage, draft->order.stage);
    for (const Request& request : requests) draft->read(request, layout);
  }

  if (updates_in_place(id)) {
    const Order fill = order.with(Order::Fill);
    add_copy({node.inputs[0], layout}, fill, node.is<prim::Scatter>() ? fill : order);
    return add_update(node, layout, order);
  }
  if (node.is<prim::Scan>()) return add_scan(node, layout, order);
  if (node.is<prim::Argsort>()) return add_sort(node, layout, order);
  Draft& draft = new_draft(node.shape, order);
  const ExprId value = draft.add({.dtype = node.dtype});
  draft.add_write(layout, node.dtype, value);
  draft.take_in({id, draft.root(), value, {static_cast<double>(count(id))}});
}

std::vector<Draft*> Fuser::kept_drafts() {
  std::vector<Draft*> kept;
  for (Draft& draft : drafts_) {
    if (!draft.dropped) kept.push_back(&draft);
  }
  std::ranges::stable_sort(kept, {}, &Draft::order);
  return kept;
}

void Fuser::emit(Draft& draft) {
  if (draft.order.commits && draft.writes()[0].buffer < result_.flag && !graph_.checks().empty()) {
    const ExprId failed = draft.add_read(result_.flag, DType::I32, 0);
    draft.require(draft.test(BinaryOp::Equal, failed, draft.integer(0, DType::I32)));
  }
  auto [kernel, storages] = draft.finish();
  if (auto* in_order = std::get_if<loops::InOrder>(&kernel.loops)) {
    const Sym steps = kernel.count(in_order->steps);
    for (; !stays_within(min(steps, INT32_MAX), in_order->first_step + kMaxRowLength);
         in_order->first_step += kMaxRowLength) {
      result_.steps.push_back({kernel, storages, draft.order.stage});
    }
  }
  result_.steps.push_back({std::move(kernel), std::move(storages), draft.order.stage});
}

}  // namespace fusion

FusedGraph fuse(const Graph& graph, const DeviceProfile& profile) {
  return fusion::Fuser(graph, profile).run();
}

}  // namespace vkc
