#include "core/passes/node_traits.h"

#include <algorithm>

#include "core/passes/views.h"

namespace vkc {
namespace {

// Indices grow with each view, and fastest with reshapes, so a long chain of them is cut.
constexpr int kMaxViewDepth = 24;
constexpr int kReshapeDepth = 5;
constexpr int kMaxFreeCost = 12;

// A scatter's kernels write where they like, so they must not read a port that is being updated.
void pin_scatter_inputs(const Graph& graph, std::vector<NodeTraits>& traits) {
  std::vector<bool> updated(graph.ports().size()), reads_updated(traits.size());
  for (const Store& store : graph.stores()) updated[store.port] = store.in_place;
  for (size_t i = 0; i < traits.size(); ++i) {
    const Node& node = graph.nodes()[i];
    const auto* load = std::get_if<prim::Load>(&node.primitive);
    reads_updated[i] = load != nullptr && updated[load->port];
    for (size_t position = 0; position < node.inputs.size(); ++position) {
      const size_t input = node_number(node.inputs[position]);
      if (!reads_updated[input]) continue;
      reads_updated[i] = true;
      if (node.is<prim::Scatter>() && position > 0) traits[input].is_pinned = true;
    }
  }
}

}  // namespace

int own_cost(const Node& node) {
  if (const auto* unary = std::get_if<prim::Unary>(&node.primitive)) {
    if (unary->op == UnaryOp::Sqrt || unary->op == UnaryOp::Rsqrt) return 2;
    return unary->op >= UnaryOp::Exp && unary->op <= UnaryOp::Erf ? 8 : 1;
  }
  if (const auto* binary = std::get_if<prim::Binary>(&node.primitive)) {
    if (binary->op == BinaryOp::Div) return 2;
    return binary->op >= BinaryOp::Rem && binary->op <= BinaryOp::Atan2 ? 16 : 1;
  }
  if (node.is<prim::Concat, prim::SliceUpdate, prim::Gather>()) {
    return static_cast<int>(node.inputs.size());
  }
  return is_view(node) || node.is<prim::Constant, prim::Iota>() ? 0 : 1;
}

std::vector<NodeTraits> find_traits(const Graph& graph) {
  std::vector<NodeTraits> traits(graph.nodes().size());
  pin_scatter_inputs(graph, traits);
  std::vector<int> view_depth(traits.size());
  for (size_t i = 0; i < traits.size(); ++i) {
    const Node& node = graph.nodes()[i];
    NodeTraits& own = traits[i];
    own.base = static_cast<NodeId>(i);
    if (is_view(node)) {
      const size_t input = node_number(node.inputs[0]);
      view_depth[i] = view_depth[input] + (node.is<prim::Reshape>() ? kReshapeDepth : 1);
      own.is_pinned |= view_depth[i] > kMaxViewDepth;
      if (!own.is_pinned) own.base = traits[input].base;
    }
    if (own.is_pinned) view_depth[i] = 0;
    if (own.is_pinned || node.is<prim::Reduce, prim::Matmul, prim::Conv, prim::Scatter, prim::Scan,
                                 prim::Argsort>()) {
      own.cost = NodeTraits::kExpensive;
      if (!node.is<prim::Reduce>()) continue;
      own.reduced_length =
          element_count(graph[node.inputs[0]].shape).hint() / element_count(node.shape).hint();
      continue;
    }
    own.cost = own_cost(node);
    own.is_free = is_view(node) || is_elementwise(node) || node.is<prim::Constant, prim::Iota>();
    for (const NodeId id : node.inputs) {
      const NodeTraits& input = traits[node_number(id)];
      own.cost = std::min(own.cost + input.cost, NodeTraits::kExpensive);
      own.is_free &= input.is_free;
      if (is_elementwise(node) || node.is<prim::Reshape, prim::Permute>()) {
        own.reduced_length = std::max(own.reduced_length, input.reduced_length);
      }
    }
    own.is_free &= own.cost <= kMaxFreeCost;
  }
  return traits;
}

}  // namespace vkc
