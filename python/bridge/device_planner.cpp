#include "python/bridge/device_planner.h"

#include <algorithm>
#include <ranges>

#include "python/bridge/torch_api.h"

namespace vkc::bridge {

using Kind = Step::Kind;

DevicePlanner::Holder& DevicePlanner::holder(int storage) {
  if (storage >= std::ssize(holders_)) holders_.resize(storage + 1);
  return holders_[storage];
}

void DevicePlanner::add_input(const ops::Tensor& tensor, int port) {
  holder(tensor.storage) = {port, builder_->storages()[tensor.storage].value, port};
  gradients_.note_origin(tensor.storage, nullptr);
  gradients_.note_port(tensor.storage, port);
}

void DevicePlanner::add_mode_switch(const Call& call) { after().push_back({Kind::Call, &call}); }

std::string DevicePlanner::why_host_op() const {
  const Graph& graph = builder_->graph();
  for (size_t i = builder_->first_node_of_op(); i < graph.nodes().size(); ++i) {
    std::string reason = why_unsupported(graph, graph.nodes()[i], *device_);
    if (!reason.empty()) return reason;
  }
  return "";
}

DevicePlanner::ViewOrigin DevicePlanner::origin(const Call& call) const {
  ViewOrigin origin{&call};
  if (call.name != "__getitem__") return origin;
  for (const int slot : call.reads | std::views::drop(1)) {
    const int storage = builder_->tensor(slot).storage;
    origin.indices.emplace_back(storage, builder_->storages()[storage].value);
  }
  return origin;
}

void DevicePlanner::add_op(Call& call) {
  view_origins_.resize(builder_->tensor_count());
  for (const int slot : call.results) {
    const ops::Tensor& result = builder_->tensor(slot);
    if (result.parent == nullptr || !builder_->made_by_this_op(result)) continue;
    view_origins_[slot] = origin(call);
    call.makes_views = true;
  }
  if (call.procedure) return add_host_op(call);
  if (call.host_op_reason.empty()) call.host_op_reason = why_host_op();
  if (call.host_op_reason.empty()) return note_results(call, false);
  if (call.makes_views) {
    plans_->host_reason = call.host_op_reason;
  } else {
    add_host_op(call);
  }
}

void DevicePlanner::note_results(const Call& call, bool on_host) {
  builder_->derive(on_host);
  for (const auto& write : builder_->effects().writes) gradients_.note_origin(write.first, &call);
  for (int id = builder_->tensor_count() - 1;
       id >= 0 && builder_->made_by_this_op(builder_->tensor(id)); --id) {
    const ops::Tensor& tensor = builder_->tensor(id);
    if (tensor.parent == nullptr) {
      gradients_.note_origin(tensor.storage, &call);
    } else {
      gradients_.note_view(id, call);
    }
  }
}

void DevicePlanner::require_history(int slot) {
  const ops::Tensor& tensor = builder_->tensor(slot);
  if (builder_->grad(tensor) != ops::Grad::No) gradients_.require_history(tensor.storage);
}

void DevicePlanner::add_host_op(const Call& call) {
  builder_->forget_lowering();
  if (call.procedure || builder_->effects().needs_gradients) {
    for (const int slot : call.reads) require_history(slot);
  }
  if (builder_->effects().needs_gradients) {
    // Only PyTorch knows which of these it saves.
    for (const std::vector<int>* slots : {&call.reads, &call.results}) {
      for (const int slot : *slots)
        builder_->storages()[builder_->tensor(slot).storage].is_saved = true;
    }
  }
  std::vector<const ops::Tensor*> changed;
  for (const auto& [storage, before] : builder_->effects().writes) {
    const ops::Tensor& root = *before.root;
    if (std::ranges::count(changed, &root) != 0) continue;
    changed.push_back(&root);
    // The op writes to a copy: inputs change only at the end, and a later stage may load the port.
    materialize(root);
    after().push_back(plans_->copy_step(root.id));
    holder(root.storage).port = -1;
  }
  for (const int slot : call.reads) materialize(builder_->tensor(slot));
  after().push_back({Kind::Call, &call});
  for (const int slot : fresh_results(call, *builder_)) {
    changed.push_back(&builder_->tensor(slot));
    if (!call.procedure) after().push_back(check_step(*plans_, call, *changed.back()));
  }

  Graph& graph = builder_->graph();
  for (const ops::Tensor* root : changed) {
    const int port = graph.add_port({root->dtype, root->sizes, root->strides, graph.stage() + 1});
    after().push_back({.kind = Kind::SlotToPort, .slot = root->id, .index = port});
    filled_slots_.insert(root->id);
    holder(root->storage).port = port;
    if (!call.procedure) require_dense(*root);
  }
  end_stage();
  for (const ops::Tensor* root : changed) {
    Holder& held = holder(root->storage);
    held.value = builder_->storages()[root->storage].value = graph.load(held.port);
  }
  note_results(call, true);
  for (const ops::Tensor* root : changed) {
    const Holder& held = holder(root->storage);
    if (held.value == builder_->storages()[root->storage].value)
      gradients_.note_port(root->storage, held.port);
  }
}

void DevicePlanner::end_stage() {
  for (const int slot : filled_slots_) after().push_back({.kind = Kind::Release, .slot = slot});
  filled_slots_.clear();
  builder_->graph().next_stage();
  plans_->stages.emplace_back();
  stage_may_fail_ = false;
}

void DevicePlanner::read_number(const Call& item) {
  Graph& graph = builder_->graph();
  const ops::Value value = builder_->read(builder_->tensor(item.reads[0])).widen().reshape({});
  const int port = graph.add_port({value.dtype(), {}, {}, graph.stage()});
  if (can_store(value.id())) graph.store(port, value.id());
  after().push_back({.kind = Kind::PortToNumber, .slot = item.results[0], .index = port});
  number_stages_[item.results[0]] = graph.stage();
}

int DevicePlanner::stage_of_numbers(std::span<const int> slots) {
  int stage = 0;
  for (const int slot : slots) stage = std::max(stage, number_stages_[slot]);
  return stage;
}

void DevicePlanner::add_number_call(const Call& call, bool may_fail) {
  const int stage = stage_of_numbers(call.numbers);
  plans_->stages[stage].after.push_back({Kind::Call, &call});
  for (const int slot : call.results) number_stages_[slot] = stage;
  if (may_fail && stage == builder_->graph().stage()) stage_may_fail_ = true;
}

void DevicePlanner::bind_number(const Step& step) {
  const int stage = number_stages_[step.slot];
  plans_->stages[stage].after.push_back(step);
  if (stage == builder_->graph().stage()) end_stage();
}

bool DevicePlanner::can_store(NodeId value) {
  const Graph& graph = builder_->graph();
  if (plans_->host_reason.empty())
    plans_->host_reason = why_unsupported(graph, graph[value], *device_);
  return plans_->host_reason.empty();
}

void DevicePlanner::require_dense(const ops::Tensor& root) {
  if (!ops::is_dense(root.sizes, root.strides))
    plans_->host_reason = "a host op uses an input that is written and has gaps in memory";
}

void DevicePlanner::hold(int storage) {
  const ops::Storage& current = builder_->storages()[storage];
  if (holder(storage).value == current.value) return;
  const ops::Tensor& root = *current.root;
  require_dense(root);
  Graph& graph = builder_->graph();
  const int port = graph.add_port({root.dtype, root.sizes, root.strides});
  holdings_.push_back({port, current.value, graph.stage(), current.is_resident});
  gradients_.note_port(storage, port);
  holder(storage).port = port;
  holder(storage).value = current.value;
}

Step DevicePlanner::view_step(const Call& call, int port) {
  if (port < 0 || call.reads.size() > 1) return {Kind::MakeViews, &call, 0, -1};
  const auto entry = view_numbers_.try_emplace({&call, port}, plans_->view_count).first;
  plans_->view_count = static_cast<int>(view_numbers_.size());
  return {Kind::MakeViews, &call, 0, entry->second};
}

bool DevicePlanner::add_view_steps(const ops::Tensor& view, int port, Steps& steps) {
  if (view.parent == nullptr) {
    steps.push_back({.kind = Kind::PortToSlot, .slot = view.id, .index = port});
    return true;
  }
  const Call& call = *view_origins_[view.id].call;
  if (call.reads.size() > 1 || !add_view_steps(builder_->tensor(call.reads[0]), port, steps))
    return false;
  steps.push_back(view_step(call, port));
  return true;
}

void DevicePlanner::materialize(const ops::Tensor& tensor) {
  if (filled_slots_.contains(tensor.id)) return;
  if (tensor.parent == nullptr) {
    hold(tensor.storage);
    after().push_back(
        {.kind = Kind::PortToSlot, .slot = tensor.id, .index = holder(tensor.storage).port});
    filled_slots_.insert(tensor.id);
    return;
  }
  const Call& call = *view_origins_[tensor.id].call;
  for (const auto& [storage, value] : view_origins_[tensor.id].indices) {
    if (builder_->storages()[storage].value == value) continue;
    plans_->host_reason = "a view outlives the value of the tensor that indexed it";
  }
  for (const int slot : call.reads) materialize(builder_->tensor(slot));
  after().push_back(view_step(call, holder(tensor.storage).port));
  filled_slots_.insert(call.results.begin(), call.results.end());
}

void DevicePlanner::plan_gradients(std::span<const int> outputs) {
  std::unordered_map<int, Steps> view_steps;
  for (const int output : outputs) {
    const ops::Tensor& tensor = builder_->tensor(output);
    const ops::Storage& storage = builder_->storages()[tensor.storage];
    if (builder_->grad(tensor) == ops::Grad::No || (storage.is_input && storage.written)) continue;
    gradients_.require_history(tensor.storage);
    if (tensor.parent != nullptr &&
        add_view_steps(tensor, holder(tensor.storage).port, view_steps[output])) {
      gradients_.note_escaping_view(output);
    }
  }
  plans_->host_reason = gradients_.finish(*plans_, device_);

  std::vector<Steps> attachments(plans_->stages.size());
  for (int number = 0; number < std::ssize(plans_->gradient_nodes); ++number) {
    const GradientNode& node = plans_->gradient_nodes[number];
    Steps& steps = attachments[node.stage];
    if (!node.program) std::ranges::copy(view_steps[node.result.slot], std::back_inserter(steps));
    steps.push_back({.kind = Kind::Attach, .index = number});
  }
  for (size_t stage = 0; stage < attachments.size(); ++stage) {
    Steps& steps = plans_->stages[stage].after;
    steps.insert(steps.begin(), attachments[stage].begin(), attachments[stage].end());
  }
}

void DevicePlanner::finish(std::span<const int> outputs, bool with_gradients) {
  if (stage_may_fail_) {
    for (const int output : outputs) {
      const int storage = builder_->tensor(output).storage;
      if (!builder_->storages()[storage].is_input) hold(storage);
    }
    end_stage();
  }
  for (const ops::Storage& storage : builder_->storages()) {
    if (!storage.is_input || !storage.written) continue;
    Holder& held = holder(storage.root->storage);
    if (can_store(storage.value)) builder_->graph().store(held.input_port, storage.value, true);
    gradients_.note_written_input(storage.root->storage, held.input_port);
    held.port = held.input_port;
    held.value = storage.value;
  }
  for (const int output : outputs) materialize(builder_->tensor(output));
  if (plans_->host_reason.empty())
    plan_gradients(with_gradients ? outputs : std::span<const int>());

  Graph& graph = builder_->graph();
  for (const auto& [port, value, stage, is_resident] : holdings_) {
    if (!can_store(value)) return;
    graph.store_at(stage, port, value);
    plans_->stages[stage].before.push_back(
        {.kind = is_resident ? Kind::AllocateResident : Kind::Allocate, .index = port});
  }
}

std::vector<bool> DevicePlanner::ports_behind_gradients() const {
  const Graph& graph = builder_->graph();
  std::vector<bool> needed(graph.nodes().size());
  std::vector<bool> ports(graph.ports().size());
  for (const ops::Derivation& derivation : builder_->derivations()) {
    for (const auto& save : derivation.saves) needed[node_number(save.second)] = true;
  }
  for (const NodeId value : gradients_.saved_values()) needed[node_number(value)] = true;
  // What the host has read may have come back in any form.
  for (const Store& store : graph.stores()) {
    if (store.stage < graph.stage()) needed[node_number(store.value)] = true;
  }
  for (const Stage& stage : plans_->stages | std::views::take(graph.stage())) {
    for (const Step& step : stage.after) {
      if (step.kind == Kind::PortToSlot) ports[step.index] = true;
    }
  }
  for (size_t i = needed.size(); i-- > 0;) {
    if (!needed[i]) continue;
    const Node& node = graph.nodes()[i];
    for (const NodeId input : node.inputs) needed[node_number(input)] = true;
    if (const auto* load = std::get_if<prim::Load>(&node.primitive)) ports[load->port] = true;
  }
  return ports;
}

}  // namespace vkc::bridge
