#include "core/passes/fuse.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <set>

#include "core/passes/kernel_draft.h"

namespace vkc {
namespace {

constexpr size_t kMaxBuffers = 16;
// A launch costs about as much as this many evaluations.
constexpr double kLaunchCost = 1024;
// What may be repeated in a contraction's inner loop: a load and two simple ops.
constexpr int kCheapInContraction = 3;

// When a kernel runs.
struct Order {
  int stage;
  // In-place stores come after all else, and keep the order of the graph's stores.
  bool commits;
  size_t position;
  // Among the kernels of one node. Those that only pass it on come last.
  enum Rank : uint8_t { Fill, Clear, Claim, Update, PassOn } rank;

  auto operator<=>(const Order&) const = default;
  Order with(Rank other) const { return {stage, commits, position, other}; }
};

struct Draft : KernelDraft {
  Draft(Context& context, const Shape& shape, DType written, Order when)
      : KernelDraft(context, shape), dtype(written), order(when) {}

  DType dtype;
  Order order;
  // This kernel only copies a node to `layout`, where it stays intact through `intact_until`. If
  // the node needs a buffer it can take that one, and the copy is dropped.
  struct Home {
    NodeId node;
    Layout layout;
    Order intact_until;
  };
  std::optional<Home> home;
  bool dropped = false;
};

struct Demand {
  Draft* draft;
  std::vector<Request> requests;
};

// Visits the nodes from last to first. By then all kernels that want a node are known, and it is
// either taken into each of them, or gets a buffer and a kernel of its own.
class Fuser {
 public:
  Fuser(const Graph& graph, const DeviceProfile& profile)
      : graph_(graph),
        context_{graph, find_traits(graph), std::min<size_t>(profile.max_buffers, kMaxBuffers)} {
    context_.waiting.resize(graph.nodes().size());
    result_.flag = static_cast<int>(graph.ports().size());
  }

  FusedGraph run() {
    for (const Graph::Check& check : graph_.checks()) add_check(check);
    for (const Store& store : graph_.stores())
      store.in_place ? add_commit(store) : add_store(store);
    for (size_t i = graph_.nodes().size(); i-- > 0;) place(static_cast<NodeId>(i));

    std::set<int> committed;
    for (Draft* draft : kept_drafts()) {
      const int target = draft->write().buffer;
      const bool commits = draft->order.commits && target < result_.flag;
      if (reads_overwritten(*draft, committed)) detour(*draft);
      if (commits) committed.insert(target);
    }
    for (Draft* draft : kept_drafts()) emit(*draft);
    return std::move(result_);
  }

 private:
  const NodeTraits& traits(NodeId id) const { return context_.traits[node_number(id)]; }
  int64_t count(NodeId id) const { return element_count(graph_[id].shape).hint(); }

  Layout new_intermediate(const Shape& shape, DType dtype) {
    result_.intermediate_bytes.push_back(element_count(shape) * byte_size(dtype));
    return Layout::dense(result_.flag + static_cast<int>(result_.intermediate_bytes.size()), shape);
  }

  Draft& new_draft(const Shape& shape, DType dtype, const Layout& layout, Order order) {
    Draft& draft = drafts_.emplace_back(context_, shape, dtype, order);
    draft.write() = {layout.storage, layout.offset(draft.root())};
    return draft;
  }

  static ExprId integer(Draft& draft, Sym value, DType dtype) {
    return draft.add({prim::Constant{value}, dtype});
  }

  static ExprId binary(Draft& draft, BinaryOp op, ExprId a, ExprId b) {
    return draft.add({prim::Binary{op}, DType::Bool, {a, b}});
  }

  static void require(Draft& draft, ExprId condition) {
    std::optional<ExprId>& all = draft.write().condition;
    all = all ? binary(draft, BinaryOp::And, *all, condition) : condition;
  }

  // A kernel that writes `value` to `layout`. It loops over what lies behind permutes and reshapes.
  void add_copy(NodeId value, Layout layout, Order order, std::optional<Order> intact_until) {
    while (value != traits(value).base) {
      std::optional<Layout> inner = layout.of_input(graph_, graph_[value]);
      if (!inner) break;
      layout = std::move(*inner);
      value = graph_[value].inputs[0];
    }
    Draft& draft = new_draft(graph_[value].shape, graph_[value].dtype, layout, order);
    draft.write().value = draft.request_at_root(value);
    if (intact_until) draft.home = {value, std::move(layout), *intact_until};
  }

  void add_store(const Store& store) {
    const Order order{store.stage, false, node_number(store.value), Order::PassOn};
    add_copy(store.value, {store.port, graph_.ports()[store.port].strides}, order,
             Order{store.stage, true, SIZE_MAX, Order::PassOn});
  }

  void add_check(const Graph::Check& check) {
    const Shape& shape = graph_[check.condition].shape;
    Draft& draft = new_draft(shape, DType::I32, {result_.flag, Shape(shape.size())},
                             {check.stage, false, node_number(check.condition), Order::PassOn});
    const ExprId holds = draft.request_at_root(check.condition);
    require(draft, draft.add({prim::Unary{UnaryOp::Not}, DType::Bool, {holds}}));
    draft.write().value = integer(draft, 1, DType::I32);
    draft.write().keep_largest = true;
  }

  // A value that is the port's own contents with some parts replaced writes only those parts.
  void add_commit(const Store& store) {
    const Layout layout{store.port, graph_.ports()[store.port].strides};
    const auto next_order = [&] { return Order{graph_.stage(), true, commits_++, Order::Update}; };
    std::vector<std::pair<NodeId, Layout>> updates;
    NodeId value = store.value;
    for (Layout current = layout;; value = graph_[value].inputs[0]) {
      if (graph_[value].is<prim::SliceUpdate, prim::Scatter>()) {
        updates.emplace_back(value, current);
      } else if (std::optional<Layout> inner = current.of_input(graph_, graph_[value])) {
        current = std::move(*inner);
      } else if (is_contents_of(current, graph_[value])) {
        break;
      } else {
        return add_copy(store.value, layout, next_order(), std::nullopt);
      }
    }
    for (auto update = updates.rbegin(); update != updates.rend(); ++update) {
      add_update(graph_[update->first], update->second, next_order());
    }
  }

  bool is_contents_of(const Layout& layout, const Node& node) const {
    const auto* load = std::get_if<prim::Load>(&node.primitive);
    if (load == nullptr || load->port != layout.storage) return false;
    for (size_t axis = 0; axis < node.shape.size(); ++axis) {
      const Sym stride = graph_.ports()[load->port].strides[axis];
      if (!same(node.shape[axis], 1) && !same(layout.strides[axis], stride)) return false;
    }
    return true;
  }

  // Applies a SliceUpdate or a Scatter to `layout`, which holds its first input.
  void add_update(const Node& node, const Layout& layout, Order order) {
    if (const auto* update = std::get_if<prim::SliceUpdate>(&node.primitive)) {
      return add_copy(node.inputs[1], layout.part(*update), order, std::nullopt);
    }
    Draft& draft = new_scatter_draft(node, node.dtype, layout, order);
    draft.write().value = draft.request_at_root(node.inputs[1]);
    if (targets_are_distinct(node)) return;

    // The last update to a place must win. So each first claims its place with its own number.
    const Layout claims = new_intermediate(node.shape, DType::I32);
    const auto own_number = [](Draft& claimant) {
      const Index position = flatten(claimant.root(), claimant.shape());
      const ExprId wide = claimant.add({expr::Position{position}, DType::I64});
      return claimant.add({prim::Cast{}, DType::I32, {wide}});
    };
    Draft& clear = new_scatter_draft(node, DType::I32, claims, order.with(Order::Clear));
    clear.write().value = integer(clear, 0, DType::I32);
    Draft& claim = new_scatter_draft(node, DType::I32, claims, order.with(Order::Claim));
    claim.write().value = own_number(claim);
    claim.write().keep_largest = true;
    const ExprId winner =
        draft.add_read(claims.storage, DType::I32, claims.offset(scatter_target(draft, node)));
    require(draft, binary(draft, BinaryOp::Equal, winner, own_number(draft)));
  }

  static Coordinates scatter_target(Draft& draft, const Node& node) {
    const Usage usage{static_cast<double>(element_count(draft.shape()).hint())};
    Coordinates at;
    for (size_t axis = 0; axis < node.shape.size(); ++axis) {
      at.push_back(draft.coordinate(node.inputs[axis + 2], draft.root(), node.shape[axis], usage));
    }
    return at;
  }

  Draft& new_scatter_draft(const Node& node, DType dtype, const Layout& layout, Order order) {
    Draft& draft = drafts_.emplace_back(context_, graph_[node.inputs[1]].shape, dtype, order);
    draft.write() = {layout.storage, layout.offset(scatter_target(draft, node))};
    for (size_t axis = 0; axis < node.shape.size(); ++axis) {
      const NodeId id = node.inputs[axis + 2];
      const Node& base = graph_[traits(id).base];
      if (base.is<prim::Iota>() && always_less_equal(base.shape[0], node.shape[axis])) continue;
      const ExprId index = draft.request_at_root(id);
      require(draft, binary(draft, BinaryOp::LessEqual, integer(draft, 0, DType::I64), index));
      const ExprId size = integer(draft, node.shape[axis], DType::I64);
      require(draft, binary(draft, BinaryOp::Less, index, size));
    }
    return draft;
  }

  // True if every axis of the updates is itself the index for some axis of the target.
  bool targets_are_distinct(const Node& node) {
    KernelDraft probe(context_, graph_[node.inputs[1]].shape);
    Coordinates counters{0};
    for (size_t i = 2; i < node.inputs.size(); ++i) {
      const Node& base = graph_[traits(node.inputs[i]).base];
      if (!base.is<prim::Iota>()) continue;
      counters.push_back(probe.coordinate(node.inputs[i], probe.root(), base.shape[0], {}));
    }
    return std::ranges::all_of(probe.root(), [&](const Index& axis) {
      return std::ranges::any_of(counters, [&](const Index& other) { return same(axis, other); });
    });
  }

  void place(NodeId id) {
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
  bool updates_in_place(NodeId id) const {
    const Node& node = graph_[id];
    return node.is<prim::Scatter>() ||
           (node.is<prim::SliceUpdate>() && count(id) > 4 * count(node.inputs[1]));
  }

  bool should_take_in(NodeId id, const std::vector<Demand>& demands) {
    const Node& node = graph_[id];
    if (traits(id).is_pinned || updates_in_place(id)) return false;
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

  static Draft* find_home(NodeId id, const std::vector<Demand>& demands) {
    const auto [first, last] =
        std::ranges::minmax_element(demands, {}, [](const Demand& d) { return d.draft->order; });
    for (const auto& [draft, requests] : demands) {
      if (draft->home && draft->home->node == id &&
          last->draft->order <= draft->home->intact_until &&
          first->draft->order.stage == draft->order.stage) {
        return draft;
      }
    }
    return nullptr;
  }

  void materialize(NodeId id, const std::vector<Demand>& demands) {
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
      add_copy(node.inputs[0], layout, fill, node.is<prim::Scatter>() ? fill : order);
      return add_update(node, layout, order);
    }
    Draft& draft = new_draft(node.shape, node.dtype, layout, order);
    draft.write().value = draft.add({.dtype = node.dtype});
    draft.take_in({id, draft.root(), draft.write().value, {static_cast<double>(count(id))}});
  }

  std::vector<Draft*> kept_drafts() {
    std::vector<Draft*> kept;
    for (Draft& draft : drafts_) {
      if (!draft.dropped) kept.push_back(&draft);
    }
    std::ranges::stable_sort(kept, {}, &Draft::order);
    return kept;
  }

  // Whether the kernel reads what another of its invocations, or an earlier commit, overwrites.
  static bool reads_overwritten(const Draft& draft, const std::set<int>& committed) {
    return std::ranges::any_of(draft.exprs(), [&](const Expr& node) {
      const auto* read = std::get_if<expr::Read>(&node.operation);
      if (read == nullptr) return false;
      return committed.contains(read->buffer) ||
             (read->buffer == draft.write().buffer && !same(read->offset, draft.write().offset));
    });
  }

  void emit(Draft& draft) {
    if (draft.order.commits && draft.write().buffer < result_.flag && !graph_.checks().empty()) {
      const ExprId failed = draft.add_read(result_.flag, DType::I32, 0);
      require(draft, binary(draft, BinaryOp::Equal, failed, integer(draft, 0, DType::I32)));
    }
    auto [kernel, storages] = draft.finish(draft.dtype);
    result_.steps.push_back({std::move(kernel), std::move(storages), draft.order.stage});
  }

  // Sends the kernel's results to an intermediate, before any commit, and copies them from there.
  void detour(Draft& draft) {
    const Layout layout = new_intermediate(draft.shape(), draft.dtype);
    Draft& copy = drafts_.emplace_back(context_, draft.shape(), draft.dtype, draft.order);
    copy.write() = {draft.write().buffer, draft.write().offset,
                    copy.add_read(layout.storage, draft.dtype, layout.offset(copy.root()))};
    draft.write().buffer = layout.storage;
    draft.write().offset = layout.offset(draft.root());
    if (draft.order.commits) draft.order = {draft.order.stage, false, SIZE_MAX, Order::Update};
  }

  const Graph& graph_;
  KernelDraft::Context context_;
  std::deque<Draft> drafts_;
  size_t commits_ = 0;
  FusedGraph result_;
};

}  // namespace

FusedGraph fuse(const Graph& graph, const DeviceProfile& profile) {
  return Fuser(graph, profile).run();
}

}  // namespace vkc
