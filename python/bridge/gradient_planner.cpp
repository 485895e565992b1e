#include "python/bridge/gradient_planner.h"

#include <algorithm>

#include "core/autodiff/derivatives.h"
#include "python/bridge/autograd.h"
#include "python/bridge/node_name.h"
#include "python/bridge/ports.h"

namespace vkc::bridge {

using autodiff::value_of;

void GradientPlanner::note_origin(int storage, const Call* call) {
  const ops::Storage& current = builder_->storages()[storage];
  results_.insert(value_of(builder_->graph(), current.value));
  if (current.root->grad != ops::Grad::No)
    origins_[current.value] = {.call = call, .slot = current.root->id};
}

void GradientPlanner::note_port(int storage, int port) {
  const NodeId value = builder_->storages()[storage].value;
  ports_[{storage, value_of(builder_->graph(), value)}] = port;
  if (const auto found = origins_.find(value); found != origins_.end()) found->second.port = port;
}

void GradientPlanner::require_history(int storage) {
  escaping_.try_emplace(builder_->storages()[storage].value, builder_->graph().stage());
}

Tracked GradientPlanner::locate(NodeId value) const {
  Tracked tracked = origins_.at(value);
  tracked.is_resident = builder_->is_resident(builder_->tensor(tracked.slot));
  if (const auto found = nodes_.find(value); found != nodes_.end()) tracked.node = found->second;
  // A tensor that only shows the elements, as `detach` does, must not be given a history.
  if (derived_.contains(value) && !escaping_.contains(value)) tracked.port = -1;
  return tracked;
}

// With the tensor's own strides, autograd takes a gradient as `.grad` without a copy.
Port GradientPlanner::gradient_layout(const Tracked& tracked) const {
  const ops::Tensor& tensor = builder_->tensor(tracked.slot);
  return densely({tensor.dtype, tensor.sizes, tensor.strides});
}

// Only the tensors that eager saves are sure not to change unnoticed before the backward.
GradientPlanner::Saves GradientPlanner::find_visible_saves(const autodiff::Part& part) const {
  const Graph& graph = builder_->graph();
  Saves saves;
  for (const ops::Derivation* derivation : part.derivations) {
    for (const auto& [storage, saved] : derivation->saves) {
      const NodeId value = value_of(graph, saved);
      const auto found = ports_.find({storage, value});
      if (found == ports_.end()) continue;
      // Two results of one op must not keep each other alive.
      const auto origin = origins_.find(builder_->storages()[storage].value);
      if (origin != origins_.end() && origin->second.call == origins_.at(derivation->result).call &&
          storage != derivation->storage) {
        continue;
      }
      saves.at_hand.try_emplace(value, graph.ports()[found->second]);
      saves.ports.try_emplace(value, found->second);
    }
  }
  return saves;
}

void GradientPlanner::hold_by(int port, int stage) {
  if (const auto found = holding_numbers_.find(port); found != holding_numbers_.end()) {
    Holding& holding = (*holdings_)[found->second];
    holding.stage = std::min(holding.stage, stage);
  }
}

int GradientPlanner::save_privately(NodeId value, int stage) {
  Graph& graph = builder_->graph();
  const auto [entry, is_new] = private_ports_.try_emplace(value);
  if (is_new) {
    const Shape sizes = graph[value].shape;
    entry->second = graph.add_port({graph[value].dtype, sizes, ops::contiguous_strides(sizes)});
    holding_numbers_[entry->second] = holdings_->size();
    holdings_->push_back({entry->second, value, stage, true});
  }
  return entry->second;
}

std::string GradientPlanner::add_node(const autodiff::Part& part, Plans& plans,
                                      const std::shared_ptr<Device>& device) {
  nodes_[part.result()] = static_cast<int>(plans.gradient_nodes.size());
  GradientNode node{.stage = part.stage, .result = locate(part.result())};
  std::vector<Port> layouts{gradient_layout(node.result)};
  for (const NodeId input : part.inputs)
    layouts.push_back(gradient_layout(node.inputs.emplace_back(locate(input))));

  Saves saves = find_visible_saves(part);
  const autodiff::Backward backward = autodiff::differentiate(
      {builder_->graph(), results_, derived_, std::move(saves.at_hand)}, part, layouts);
  for (const Node& primitive : backward.graph.nodes()) {
    const std::string reason = why_unsupported(backward.graph, primitive, *device);
    if (!reason.empty()) return "in its backward, " + reason;
  }
  for (const NodeId value : backward.saved) {
    const auto visible = saves.ports.extract(value);
    node.saved.push_back(visible ? visible.mapped() : save_privately(value, part.stage));
  }
  for (const auto& unused : saves.ports) node.saved.push_back(unused.second);
  for (const int port : node.saved) hold_by(port, part.stage);
  hold_by(node.result.port, part.stage);

  node.eager_saves = std::ranges::any_of(
      part.derivations, [](const ops::Derivation* each) { return !each->saves.empty(); });
  node.ports = backward.graph.ports();
  node.program = compile(backward.graph, device);
  node.function = make_function(name_finder(node.result, *builder_));
  plans.gradient_nodes.push_back(std::move(node));
  return "";
}

std::string GradientPlanner::finish(Plans& plans, const std::shared_ptr<Device>& device) {
  if (escaping_.empty()) return "";
  for (const ops::Derivation& derivation : builder_->derivations())
    derived_.insert(derivation.result);
  for (size_t i = 0; i < holdings_->size(); ++i) holding_numbers_[(*holdings_)[i].port] = i;
  try {
    for (const autodiff::Part& part : autodiff::partition(builder_->derivations(), escaping_)) {
      std::string reason = add_node(part, plans, device);
      if (!reason.empty()) return reason;
    }
  } catch (const autodiff::NoDerivative&) {
    return "one of its ops has no derivative on the device";
  }
  const auto stage_of = [&](int node) { return plans.gradient_nodes[node].stage; };
  plans.attach_order = ops::axis_range(0, static_cast<int>(plans.gradient_nodes.size()));
  std::ranges::stable_sort(plans.attach_order, {}, stage_of);
  for (const int node : plans.attach_order) {
    Steps& after = plans.stages[stage_of(node)].after;
    if (after.empty() || after[0].kind != Step::Kind::Attach)
      after.insert(after.begin(), {.kind = Step::Kind::Attach, .index = stage_of(node)});
  }
  return "";
}

}  // namespace vkc::bridge
