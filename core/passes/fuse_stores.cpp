// The kernels that a graph's stores and checks start.
#include <algorithm>
#include <map>

#include "core/passes/fuser.h"

namespace vkc::fusion {
namespace {

constexpr size_t kMaxWrites = 4;

bool is_contents_of(const Graph& graph, const Layout& layout, const Node& node) {
  const auto* load = std::get_if<prim::Load>(&node.primitive);
  if (load == nullptr || load->port != layout.storage) return false;
  for (size_t axis = 0; axis < node.shape.size(); ++axis) {
    const Sym stride = graph.ports()[load->port].strides[axis];
    if (!same(node.shape[axis], 1) && !same(layout.strides[axis], stride)) return false;
  }
  return true;
}

// `id`, and the nearest of the nodes that it follows from element by element.
std::vector<NodeId> elementwise_sources(const Graph& graph, NodeId id) {
  constexpr size_t most = 96;
  std::vector<NodeId> found{id};
  for (size_t next = 0; next < found.size() && found.size() < most; ++next) {
    if (!is_elementwise(graph[found[next]])) continue;
    for (const NodeId input : graph[found[next]].inputs) {
      if (!std::ranges::count(found, input)) found.push_back(input);
    }
  }
  return found;
}

// Whether the kernel reads what another of its invocations, or an earlier commit, overwrites.
bool reads_overwritten(const Draft& draft, const std::set<int>& committed) {
  return std::ranges::any_of(draft.exprs(), [&](const Expr& node) {
    const auto* read = std::get_if<expr::Read>(&node.operation);
    if (read == nullptr) return false;
    return committed.contains(read->buffer) ||
           std::ranges::any_of(draft.writes(), [&](const Write& write) {
             return read->buffer == write.buffer && !same(read->offset, write.offset);
           });
  });
}

}  // namespace

// The same copy, made by looping over what lies behind permutes and reshapes.
Copy Fuser::behind_views(Copy copy) const {
  while (copy.node != traits(copy.node).base) {
    std::optional<Layout> inner = copy.layout.of_input(graph_, graph_[copy.node]);
    if (!inner) break;
    copy = {graph_[copy.node].inputs[0], std::move(*inner)};
  }
  return copy;
}

void Fuser::add_copy(const Copy& copy, Order order, std::optional<Order> intact_until) {
  const Copy inner = behind_views(copy);
  Draft& draft = new_draft(graph_[inner.node].shape, order);
  draft.add_write(inner.layout, graph_[inner.node].dtype, draft.request_at_root(inner.node));
  if (intact_until) draft.home = {inner, *intact_until};
}

void Fuser::add_store(const Store& store) {
  add_copy({store.value, {store.port, graph_.ports()[store.port].strides}},
           {store.stage, false, node_number(store.value), Order::PassOn},
           Order{store.stage, true, SIZE_MAX, Order::PassOn});
}

void Fuser::add_check(const Graph::Check& check) {
  const Shape& shape = graph_[check.condition].shape;
  Draft& draft =
      new_draft(shape, {check.stage, false, node_number(check.condition), Order::PassOn});
  const ExprId holds = draft.request_at_root(check.condition);
  draft.add_write({result_.flag, Shape(shape.size())}, DType::I32, draft.integer(1, DType::I32))
      .keep_largest = true;
  draft.require(draft.add({prim::Unary{UnaryOp::Not}, DType::Bool, {holds}}));
}

// Values that follow from each other share a kernel, as a weight and its optimizer's moments do.
void Fuser::add_commits() {
  std::vector<int> stores_to(graph_.ports().size());
  for (const Store& store : graph_.stores()) ++stores_to[store.port];
  struct Commit {
    Layout layout;
    Order order;
  };
  std::multimap<NodeId, Commit, std::greater<>> waiting;
  size_t position = 0;
  for (const Store& store : graph_.stores()) {
    if (!store.in_place || add_partial_commit(store, position)) continue;
    Copy copy = behind_views({store.value, {store.port, graph_.ports()[store.port].strides}});
    const Order order{graph_.stage(), true, position++, Order::Update};
    if (stores_to[store.port] > 1) {
      add_copy(copy, order, std::nullopt);
    } else {
      waiting.emplace(copy.node, Commit{std::move(copy.layout), order});
    }
  }
  while (!waiting.empty()) {
    const NodeId last = waiting.begin()->first;
    Draft& draft = new_draft(graph_[last].shape, waiting.begin()->second.order);
    for (const NodeId id : elementwise_sources(graph_, last)) {
      const auto commit = waiting.find(id);
      if (commit == waiting.end()) continue;
      const Layout& layout = commit->second.layout;
      if (id != last && (draft.writes().size() == kMaxWrites || !draft.can_write(layout, id)))
        break;
      draft.add_write(layout, graph_[id].dtype, draft.request_at_root(id));
      waiting.erase(commit);
    }
  }
}

// A value that is the port's own contents with some parts replaced writes only those parts.
bool Fuser::add_partial_commit(const Store& store, size_t& position) {
  std::vector<Copy> updates;
  for (Copy at{store.value, {store.port, graph_.ports()[store.port].strides}};
       !is_contents_of(graph_, at.layout, graph_[at.node]); at.node = graph_[at.node].inputs[0]) {
    if (graph_[at.node].is<prim::SliceUpdate, prim::Scatter>()) {
      updates.push_back(at);
    } else if (std::optional<Layout> inner = at.layout.of_input(graph_, graph_[at.node])) {
      at.layout = std::move(*inner);
    } else {
      return false;
    }
  }
  for (auto update = updates.rbegin(); update != updates.rend(); ++update) {
    add_update(graph_[update->node], update->layout,
               {graph_.stage(), true, position++, Order::Update});
  }
  return true;
}

void Fuser::detour_hazards() {
  std::set<int> committed;
  for (Draft* draft : kept_drafts()) {
    std::vector<int> ports;
    for (const Write& write : draft->writes()) {
      if (draft->order.commits && write.buffer < result_.flag) ports.push_back(write.buffer);
    }
    if (reads_overwritten(*draft, committed)) detour(*draft);
    committed.insert(ports.begin(), ports.end());
  }
}

// Sends the kernel's results to intermediates, before any commit, and copies them from there.
void Fuser::detour(Draft& draft) {
  for (Write& write : draft.writes()) {
    const Layout layout = new_intermediate(draft.shape(), write.dtype);
    Draft& copy = new_draft(draft.shape(), draft.order);
    const ExprId value = copy.add_read(layout.storage, write.dtype, layout.offset(copy.root()));
    copy.writes().push_back({write.buffer, write.dtype, write.offset, value});
    write.buffer = layout.storage;
    write.offset = layout.offset(draft.root());
  }
  if (draft.order.commits) draft.order = {draft.order.stage, false, SIZE_MAX, Order::Update};
}

}  // namespace vkc::fusion
