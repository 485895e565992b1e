#include "core/autodiff/backward.h"

#include <algorithm>
#include <ranges>

#include "core/autodiff/derivatives.h"

namespace vkc::autodiff {
namespace {

using ops::Value;

class Differentiator {
 public:
  Differentiator(const Forward& forward, const Part& part) : forward_(forward), part_(part) {}

  Backward run(const std::vector<Port>& layouts) {
    Graph& graph = backward_.graph;
    for (const Port& layout : layouts) graph.add_port(layout);
    add_gradient(part_.result(), Value(graph, graph.load(0)).widen());
    const std::vector<NodeId> path = find_path();
    for (const NodeId id : std::views::reverse(path)) pull_back_through(id);
    for (int port = 1; port < std::ssize(layouts); ++port) {
      const Port& layout = layouts[port];
      const auto found = gradients_.find(part_.inputs[port - 1]);
      const Value gradient =
          found != gradients_.end() ? found->second : zeros(graph, layout.dtype, layout.sizes);
      graph.store(port, gradient.cast(layout.dtype).id());
    }
    return std::move(backward_);
  }

 private:
  // The nodes between the inputs and the result, in order. Fills `varying_`.
  std::vector<NodeId> find_path() {
    std::unordered_set<NodeId> own;
    for (const ops::Derivation* derivation : part_.derivations) own.insert(derivation->result);
    varying_.insert(part_.inputs.begin(), part_.inputs.end());
    std::unordered_set<NodeId> seen = varying_;
    std::vector<NodeId> reached{part_.result()};
    for (size_t next = 0; next < reached.size(); ++next) {
      for_each_differentiable(reached[next], [&](size_t, NodeId input) {
        const bool is_foreign = forward_.derived.contains(input) && !own.contains(input);
        if (!is_foreign && seen.insert(input).second) reached.push_back(input);
      });
    }
    std::ranges::sort(reached);
    std::vector<NodeId> path;
    for (const NodeId id : reached) {
      for_each_differentiable(id, [&](size_t, NodeId input) {
        if (varying_.contains(input) && varying_.insert(id).second) path.push_back(id);
      });
    }
    return path;
  }

  template <typename Visit>
  void for_each_differentiable(NodeId id, const Visit& visit) const {
    const Node& node = forward_.graph[id];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_differentiable(forward_.graph, node, i)) visit(i, node.inputs[i]);
    }
  }

  void pull_back_through(NodeId id) {
    const auto found = gradients_.find(id);
    if (found == gradients_.end()) return;
    const Value gradient = found->second;
    const Node& node = forward_.graph[id];
    const Site site{forward_.graph, node, [&](size_t which) { return recall(node.inputs[which]); },
                    [&] { return recall(id); }};
    for_each_differentiable(id, [&](size_t which, NodeId input) {
      if (varying_.contains(input)) add_gradient(input, pull_back(site, which, gradient));
    });
  }

  void add_gradient(NodeId id, Value gradient) {
    const auto [entry, is_first] = gradients_.try_emplace(id, gradient);
    if (!is_first) entry->second = entry->second + gradient;
  }

  bool is_worth_saving(NodeId id) const {
    const Node& node = forward_.graph[id];
    if (node.is<prim::Constant, prim::Iota, prim::Reshape, prim::Permute, prim::Expand>())
      return false;
    return forward_.results.contains(id) ||
           node.is<prim::Load, prim::Matmul, prim::Conv, prim::Reduce, prim::Scan, prim::Argsort,
                   prim::Scatter>();
  }

  // A forward value in the backward graph: loaded, or computed again within its op.
  Value recall(NodeId id) {
    id = value_of(forward_.graph, id);
    Graph& graph = backward_.graph;
    if (const auto found = recalled_.find(id); found != recalled_.end())
      return {graph, found->second};
    Node node = forward_.graph[id];
    const auto at_hand = forward_.at_hand.find(id);
    if (at_hand == forward_.at_hand.end() && !is_worth_saving(id)) {
      for (NodeId& input : node.inputs) input = recall(input).id();
      return {graph, recalled_[id] = graph.add(std::move(node))};
    }
    backward_.saved.push_back(id);
    const Shape strides = at_hand != forward_.at_hand.end() ? at_hand->second.strides
                                                            : ops::contiguous_strides(node.shape);
    return {graph, recalled_[id] = graph.load(graph.add_port({node.dtype, node.shape, strides}))};
  }

  const Forward& forward_;
  const Part& part_;
  Backward backward_;
  // These are keyed by forward nodes.
  std::unordered_set<NodeId> varying_;
  std::unordered_map<NodeId, Value> gradients_;
  std::unordered_map<NodeId, NodeId> recalled_;
};

}  // namespace

NodeId value_of(const Graph& graph, NodeId id) {
  while (graph[id].is<prim::WithGradient>()) id = graph[id].inputs[0];
  return id;
}

Backward differentiate(const Forward& forward, const Part& part, const std::vector<Port>& layouts) {
  return Differentiator(forward, part).run(layouts);
}

}  // namespace vkc::autodiff
