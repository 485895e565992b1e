#pragma once

#include <deque>
#include <optional>
#include <set>

#include "core/passes/fuse.h"
#include "core/passes/kernel_draft.h"

// What the source files of `fuse` share.
namespace vkc::fusion {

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

// A node's elements, and where they are to go.
struct Copy {
  NodeId node;
  Layout layout;
};

struct Draft : KernelDraft {
  Draft(Context& context, const Shape& shape, Order when)
      : KernelDraft(context, shape), order(when) {}

  ExprId integer(Sym value, DType dtype) { return add({prim::Constant{value}, dtype}); }
  ExprId test(BinaryOp op, ExprId a, ExprId b) {
    return add({prim::Binary{op}, DType::Bool, {a, b}});
  }
  ExprId position(const Index& index, DType dtype) {
    return add({prim::Cast{}, dtype, {add({expr::Position{index}, DType::I64})}});
  }
  // Nothing is written unless `condition` holds.
  void require(ExprId condition) {
    for (Write& write : writes()) {
      write.condition =
          write.condition ? test(BinaryOp::And, *write.condition, condition) : condition;
    }
  }

  Order order;
  // This kernel only makes a copy, which stays intact through `intact_until`. If the node needs a
  // buffer it can take that one, and the kernel is dropped.
  struct Home : Copy {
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
  Fuser(const Graph& graph, const DeviceProfile& profile);
  FusedGraph run();

 private:
  const NodeTraits& traits(NodeId id) const { return context_.traits[node_number(id)]; }
  int64_t count(NodeId id) const { return element_count(graph_[id].shape).hint(); }

  // fuse.cpp: where each node goes.
  Layout new_intermediate(const Shape& shape, DType dtype);
  Draft& new_draft(const Shape& shape, Order order);
  void place(NodeId id);
  bool updates_in_place(NodeId id) const;
  bool should_take_in(NodeId id, const std::vector<Demand>& demands);
  void materialize(NodeId id, const std::vector<Demand>& demands);
  std::vector<Draft*> kept_drafts();
  void emit(Draft& draft);

  // fuse_stores.cpp: the graph's stores and checks.
  Copy behind_views(Copy copy) const;
  void add_copy(const Copy& copy, Order order, std::optional<Order> intact_until);
  void add_store(const Store& store);
  void add_check(const Graph::Check& check);
  void add_commits();
  bool add_partial_commit(const Store& store, size_t& position);
  void detour_hazards();
  void detour(Draft& draft);

  // fuse_moves.cpp: the kernels whose elements go elsewhere than they come from.
  void add_update(const Node& node, const Layout& layout, Order order);
  Draft& new_scatter_draft(const Node& node, DType dtype, const Layout& layout, Order order);
  void add_claims(Draft& draft, const Node& node);
  void add_scan(const Node& node, const Layout& layout, Order order);
  void add_sort(const Node& node, const Layout& layout, Order order);

  const Graph& graph_;
  const DeviceProfile& profile_;
  KernelDraft::Context context_;
  std::deque<Draft> drafts_;
  FusedGraph result_;
};

}  // namespace vkc::fusion
