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
  if (current.has_history) origins_[current.value] = {.call = call, .slot = current.root->id};
}

void GradientPlanner::note_port(int storage, int port) {
  const ops::Storage& current = builder_->storages()[storage];
  ports_[{storage, value_of(builder_->graph(), current.value)}] = port;
  if (current.has_history) origins_.at(current.value).port = port;
}

void GradientPlanner::note_written_input(int storage, int port) {
  ports_[{storage, value_of(builder_->graph(), builder_->storages()[storage].value)}] = port;
  written_ports_.insert(port);
}

void GradientPlanner::require_history(int storage) {
  const ops::Storage& current = builder_->storages()[storage];
  if (current.has_history) escaping_.try_emplace(current.value, builder_->graph().stage());
}

// After a write, autograd forgets a view's earlier uses.
void GradientPlanner::locate_views() {
  for (const ops::Derivation& derivation : builder_->derivations()) {
    if (derivation.view < 0) continue;
    const Call* const made = view_calls_.at(derivation.view);
    const Call* const write = origins_.at(derivation.viewed).call;
    const bool is_older = write != nullptr && made->number < write->number;
    origins_[derivation.result] = {.call = is_older ? write : made, .slot = derivation.view};
    if (escaping_views_.contains(derivation.view) &&
        derivation.viewed == builder_->storages()[derivation.storage].value) {
      escaping_[derivation.result] = builder_->graph().stage();
    }
  }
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
      if (written_ports_.contains(found->second) && part.stage < graph.stage()) continue;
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
  if (part.derivations.back()->view >= 0 && escaping_.contains(part.result())) {
    plans.gradient_nodes.push_back(std::move(node));
    return "";
  }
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
    saved_values_.push_back(value);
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
  locate_views();
  for (size_t i = 0; i < holdings_->size(); ++i) holding_numbers_[(*holdings_)[i].port] = i;
  try {
    for (const autodiff::Part& part : autodiff::partition(builder_->derivations(), escaping_)) {
      std::string reason = add_node(part, plans, device);
      if (!reason.empty()) return reason;
    }
  } catch (const autodiff::NoDerivative&) {
    return "one of its ops has no derivative on the device";
  }
  return "";
}

}  // namespace vkc::bridge
