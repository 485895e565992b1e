#include "core/passes/simplify.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "core/graph/content_key.h"
#include "core/passes/long_sums.h"
#include "core/passes/scatters.h"

namespace vkc {
namespace {

std::vector<bool> find_live(const Graph& graph) {
  std::vector<bool> live(graph.nodes().size());
  for (const Store& store : graph.stores()) live[node_number(store.value)] = true;
  for (const Graph::Check& check : graph.checks()) live[node_number(check.condition)] = true;
  for (size_t i = live.size(); i-- > 0;) {
    if (!live[i]) continue;
    const Node& node = graph.nodes()[i];
    for (const NodeId input : node.inputs) {
      live[node_number(input)] = true;
      if (node.is<prim::WithGradient>()) break;
    }
  }
  return live;
}

Shape resolve(Shape shape) {
  for (Sym& size : shape) size = resolve(size);
  return shape;
}

// An axis that is empty is tried first, which leaves the others unguarded.
bool is_empty(const Shape& shape) {
  return std::ranges::any_of(shape, [](Sym size) { return size.hint() == 0 && size == 0; }) ||
         std::ranges::any_of(shape, [](Sym size) { return size == 0; });
}

class Simplifier {
 public:
  Simplifier(const Graph& source, const DeviceProfile& profile)
      : source_(source), profile_(profile), mapped_(source.nodes().size()) {}

  Graph run() {
    for (const Port& port : source_.ports()) {
      result_.add_port({port.dtype, resolve(port.sizes), resolve(port.strides), port.ready_at});
    }
    const std::vector<bool> live = find_live(source_);
    for (size_t i = 0; i < live.size(); ++i) {
      if (live[i] && !is_empty(source_.nodes()[i].shape)) mapped_[i] = copy(source_.nodes()[i]);
    }
    auto check = source_.checks().begin();
    for (int stage = 0; stage <= source_.stage(); ++stage) {
      if (stage > 0) result_.next_stage();
      for (; check != source_.checks().end() && check->stage == stage; ++check) {
        const std::optional<NodeId> condition = mapped_[node_number(check->condition)];
        if (condition && !is_filled_with(*condition, 1)) result_.check(*condition);
      }
    }
    for (const Store& store : source_.stores()) {
      const std::optional<NodeId> value = mapped_[node_number(store.value)];
      if (!value) continue;
      store.in_place ? result_.store(store.port, *value, true)
                     : result_.store_at(store.stage, store.port, *value);
    }
    return std::move(result_);
  }

 private:
  NodeId copy(const Node& original) {
    Node node{original.primitive, original.dtype, resolve(original.shape), {}};
    for (const NodeId input : original.inputs) {
      if (const std::optional<NodeId> known = mapped_[node_number(input)])
        node.inputs.push_back(*known);
    }
    if (node.is<prim::WithGradient>()) return node.inputs[0];
    if (node.inputs.size() != original.inputs.size() && !node.is<prim::Concat>()) {
      return without_empty_inputs(node);
    }
    const auto [entry, is_new] = seen_.try_emplace(content_key(node));
    if (is_new) entry->second = rewrite(std::move(node));
    return entry->second;
  }

  NodeId without_empty_inputs(const Node& node) {
    if (node.is<prim::SliceUpdate>() || node.is<prim::Scatter>()) return node.inputs[0];
    const auto* reduce = std::get_if<prim::Reduce>(&node.primitive);
    const bool has_identity = reduce != nullptr && reduce->op < ReduceOp::ArgMin;
    const Number value = has_identity ? identity(reduce->op, node.dtype) : Number(Sym(0));
    return filled(result_, value, node.dtype, node.shape);
  }

  NodeId rewrite(Node node) {
    if (const std::optional<NodeId> folded = fold(node)) return *folded;
    const std::vector<NodeId>& in = node.inputs;
    if (node.is<prim::Reshape>()) return result_.reshape(in[0], node.shape);
    if (node.is<prim::Matmul, prim::Conv>()) return split_contraction(result_, node, profile_);
    if (const auto* p = std::get_if<prim::Permute>(&node.primitive)) {
      return result_.permute(in[0], p->order);
    }
    if (const auto* p = std::get_if<prim::Reduce>(&node.primitive)) {
      return split_reduce(result_, p->op, in[0], p->axes, profile_);
    }
    if (const auto* p = std::get_if<prim::Concat>(&node.primitive)) return concat(in, p->axis);
    if (const auto* p = std::get_if<prim::Scan>(&node.primitive)) {
      return split_scan(result_, p->op, in[0], p->axis, profile_);
    }
    if (const auto* p = std::get_if<prim::Scatter>(&node.primitive); p && p->op) {
      return split_scatter(result_, node, profile_);
    }
    if (const auto* p = std::get_if<prim::Argsort>(&node.primitive)) {
      if (same(node.shape[p->axis], 1)) return filled(result_, Sym(0), node.dtype, node.shape);
    }
    return result_.add(std::move(node));
  }

  NodeId concat(std::vector<NodeId> parts, int axis) {
    while (parts.size() > 1) {
      std::vector<NodeId> joined;
      for (auto first = parts.begin(); first != parts.end();) {
        const auto last = first + std::min(kWidestConcat, parts.end() - first);
        joined.push_back(result_.concat({std::exchange(first, last), last}, axis));
      }
      parts = std::move(joined);
    }
    return parts[0];
  }

  // Arithmetic on constants is left to the kernel builder. These rules remove whole operands.
  std::optional<NodeId> fold(const Node& node) const {
    const std::vector<NodeId>& in = node.inputs;
    if (node.is<prim::Where>()) {
      if (in[1] == in[2] || is_filled_with(in[0], 1)) return in[1];
      if (is_filled_with(in[0], 0)) return in[2];
    }
    const auto* binary = std::get_if<prim::Binary>(&node.primitive);
    if (binary == nullptr) return std::nullopt;
    using enum BinaryOp;
    const BinaryOp op = binary->op;
    const bool neutral_one = op == Mul || op == Div || (op == And && node.dtype == DType::Bool);
    const bool neutral_zero = !is_floating(node.dtype) && (op == Add || op == Or || op == Xor);
    if (!neutral_one && !neutral_zero) return std::nullopt;
    const int neutral = neutral_one ? 1 : 0;
    if (is_filled_with(in[1], neutral)) return in[0];
    if (op != Div && is_filled_with(in[0], neutral)) return in[1];
    return std::nullopt;
  }

  bool is_filled_with(NodeId id, int expected) const {
    if (result_[id].is<prim::Expand>()) id = result_[id].inputs[0];
    if (result_[id].is<prim::Reshape>()) id = result_[id].inputs[0];
    const auto* constant = std::get_if<prim::Constant>(&result_[id].primitive);
    if (constant == nullptr) return false;
    if (const Sym* integer = std::get_if<Sym>(&constant->value)) return same(*integer, expected);
    if (const bool* truth = std::get_if<bool>(&constant->value)) return *truth == (expected != 0);
    const Real real = std::get<Real>(constant->value);
    return real.is_constant() && real.hint == expected;
  }

  const Graph& source_;
  const DeviceProfile& profile_;
  Graph result_;
  // Nothing for nodes that are dead or have no elements.
  std::vector<std::optional<NodeId>> mapped_;
  std::unordered_map<std::string, NodeId> seen_;
};

}  // namespace

Graph simplify(const Graph& graph, const DeviceProfile& profile) {
  return Simplifier(graph, profile).run();
}

}  // namespace vkc
