#include "python/bridge/scope.h"

#include <algorithm>

#include "python/bridge/host_ops.h"

namespace vkc::bridge {
namespace {

using ops::Arg;

constexpr int64_t kMaxUndoCost = 1 << 20;

// Autograd's record of a write cannot be taken back at any cost.
int64_t undo_cost(const ops::Effects& effects) {
  int64_t bytes = 0;
  for (const auto& [storage, before] : effects.writes) {
    if (!before.is_input) continue;
    if (effects.needs_gradients) return kMaxUndoCost + 1;
    if (!before.written) bytes += before.root->count().hint() * byte_size(before.root->dtype);
  }
  return bytes;
}

// Whether a binary operator answers NotImplemented, so that Python asks the other operand.
bool declines(const Callee& callee, const ops::CallArgs& args) {
  if (args.positional.size() != 2 || ops::operator_target(callee.name).empty()) return false;
  const Arg& other = args.positional[1];
  return !other.is_tensor() && !other.is_scalar() && other.kind != Arg::Kind::Other;
}

}  // namespace

Call Scope::prepare(std::string_view name, const LibraryCall& request) {
  Call call(request.callee, request.arguments, request.keywords);
  call.name = name;
  call.file = nb::borrow(request.place.file);
  call.line = request.place.line;
  return call;
}

Call Scope::call_method(const char* name, int tensor, Place place) {
  return prepare(name, {.callee = torch().tensor_type.attr(name),
                        .arguments = {static_cast<TensorId>(tensor)},
                        .place = place});
}

Scope::Scope(Recording& recording, bool is_subgraph)
    : recording_(&recording),
      is_subgraph_(is_subgraph),
      capture_(std::make_shared<Capture>()),
      builder_(*recording.symbols, recording.environment),
      prelude_(builder_) {
  capture_->symbols = *recording.symbols;
  capture_->device = recording.device;
  capture_->mispredictions = recording.mispredictions;
  capture_->counters = recording.counters;
  if (recording.device)
    planner_ = std::make_unique<DevicePlanner>(capture_->plans, builder_, recording.device);
}

int Scope::add_input(const Foreign& tensor, bool is_plain) {
  const int port = builder_.graph().add_port(tensor.layout);
  const ops::Tensor& input = builder_.input(port, tensor.grad);
  builder_.storages()[input.storage].is_resident = tensor.is_resident;
  capture_->inputs.push_back({input.id, port});
  if (!is_plain) not_plain_.insert(input.id);
  if (tensor.is_opaque) {
    opaque_.insert(input.id);
  } else {
    prelude_.add_input(input.id);
  }
  if (planner_) planner_->add_input(input, port);
  return input.id;
}

Foreign Scope::describe(int tensor) const {
  const ops::Tensor& found = builder_.tensor(tensor);
  return {{found.dtype, found.sizes, found.strides},
          builder_.grad(found),
          builder_.is_resident(found),
          opaque_.contains(tensor)};
}

std::string Scope::describe_call(const Callee& callee, const LibraryCall& request) const {
  std::string tensors;
  for (const Operand& argument : request.arguments) {
    if (const auto* id = std::get_if<TensorId>(&argument)) {
      const ops::Tensor& tensor = builder_.tensor(slot_of(*id));
      tensors += tensors.empty() ? " of " : ", ";
      tensors += std::string(name(tensor.dtype)) + to_string(tensor.sizes);
    }
  }
  return callee.full_name() + tensors;
}

Operand Scope::call(const LibraryCall& request) {
  const Callee& callee = *find_callee(request.callee.ptr());
  const bool is_global = callee.home == Callee::Home::Global;
  bool has_numbers = false;
  for_each_argument(request, [&](const Operand& leaf) {
    has_numbers = has_numbers || std::holds_alternative<LateNumber>(leaf);
    const auto* id = std::get_if<TensorId>(&leaf);
    if (id != nullptr && opaque_.contains(slot_of(*id))) throw Cut{};
  });
  std::optional<LibraryCall> bound;
  if (has_numbers) {
    if (is_global) throw NeedsValue{};
    for_each_argument(bound.emplace(request), [this](Operand& leaf) {
      if (const auto* number = std::get_if<LateNumber>(&leaf)) leaf = bind_number(*number);
    });
  }
  return record_op([&] { return describe_call(callee, request); },
                   [&] {
                     return is_global ? call_global(callee, request)
                                      : call_op(callee, request, bound ? *bound : request);
                   });
}

Operand Scope::call_global(const Callee& callee, const LibraryCall& request) {
  Environment::Outcome outcome =
      recording_->environment.call(callee.name, request, builder_.symbols());
  if (outcome.changes_state) {
    Call& call = capture_->plans.calls.emplace_back(prepare(callee.name, request));
    call.switches_mode = true;
    if (!is_replayed()) planner_->add_mode_switch(call);
  }
  return std::move(outcome.result);
}

Operand Scope::call_op(const Callee& callee, const LibraryCall& request, const LibraryCall& bound) {
  recording_->environment.require_no_modes();
  ops::CallArgs args{.is_method = callee.is_on_tensor()};
  args.positional.reserve(bound.arguments.size());
  for (const Operand& argument : bound.arguments)
    args.positional.push_back(to_arg(argument, builder_));
  for (const auto& [keyword, value] : bound.keywords)
    args.keywords.emplace_back(nb::str(keyword).c_str(), to_arg(value, builder_));
  ops::require(!args.is_method || (!args.positional.empty() && args.positional[0].is_tensor()),
               "it needs a tensor");
  if (declines(callee, args)) return nb::borrow<nb::object>(Py_NotImplemented);

  std::string uncovered = "it has no kernel";
  if (const ops::Op* op = ops::op_table().find(callee.name, args.is_method)) {
    try {
      const Arg result = ops::apply(*op, builder_, args);
      Operand operand = to_operand(result);
      if (builder_.op_did_anything()) commit_op(prepare(callee.name, request), result);
      return operand;
    } catch (const ops::Uncovered& form) {
      builder_.abandon_op();
      uncovered = form.reason;
    }
  }
  if (std::optional<ops::Refusal> refusal = callee.refusal()) throw *std::move(refusal);
  Call call = prepare(callee.name, request);
  call.is_guessed = true;
  const std::string target = ops::operator_target(callee.name);
  const Arg result = predict_host_op(bound, target.empty() ? callee.name : target, call.reads,
                                     uncovered, builder_);
  Operand operand = to_operand(result);
  commit_op(std::move(call), result);
  return operand;
}

int Scope::preserve(int tensor, Place place) {
  const ops::Tensor& original = builder_.tensor(tensor);
  if (builder_.grad(original) != ops::Grad::No || not_plain_.contains(tensor) ||
      opaque_.contains(tensor)) {
    freeze(tensor);
    return tensor;
  }
  return record_op([] { return std::string("Tensor.clone"); },
                   [&] {
                     const ops::Tensor& copy = builder_.result(
                         builder_.read(original), original.dtype, ops::copy_strides(original));
                     Call pending = call_method("clone", tensor, place);
                     pending.results = {copy.id};
                     preserved_[copy.id] = {tensor, builder_.storages()[original.storage].value,
                                            &commit(std::move(pending))};
                     return copy.id;
                   });
}

void Scope::keep_undoable() {
  if (undo_cost_ > kMaxUndoCost) throw Cut{};
  is_undoable_ = true;
}

void Scope::freeze(int tensor) {
  const int storage = builder_.tensor(tensor).storage;
  frozen_.insert(storage);
  // Inputs may share memory in some run.
  inputs_frozen_ = inputs_frozen_ || builder_.storages()[storage].is_input;
}

std::vector<int> Scope::add_procedure(Call call, const std::vector<Foreign>& results) {
  return record_op([name = call.name] { return std::string(name); },
                   [&] {
                     ops::Effects& effects = builder_.effects();
                     for (const auto& [role, subgraph] : call.procedure->subgraphs) {
                       effects.fallible = effects.fallible || subgraph->is_fallible;
                       effects.random = effects.random || subgraph->is_random;
                     }
                     // The results have eager's residence already.
                     effects.results_on_host = true;
                     Arg tensors(Arg::Kind::Tuple);
                     for (const Foreign& result : results) {
                       const Port& layout = result.layout;
                       const ops::Tensor& tensor = builder_.foreign_result(
                           layout.dtype, {layout.sizes, layout.strides}, result.grad);
                       builder_.storages()[tensor.storage].is_resident = result.is_resident;
                       tensors.items.emplace_back(tensor);
                     }
                     const std::vector<int> slots = commit_op(std::move(call), tensors).results;
                     for (size_t i = 0; i < slots.size(); ++i) {
                       if (results[i].is_opaque) opaque_.insert(slots[i]);
                     }
                     return slots;
                   });
}

// Throws if the op that has just been lowered cannot join this graph.
void Scope::check_admissible(const Call& call) {
  const ops::Effects& effects = builder_.effects();
  for (const auto& [storage, before] : effects.writes) {
    if (is_subgraph_ && before.is_input)
      throw WritesOutside{static_cast<TensorId>(before.root->id)};
    if (frozen_.contains(storage) || (inputs_frozen_ && before.is_input)) throw ops::NeedsResults{};
  }
  if (is_undoable_ && undo_cost_ + undo_cost(effects) > kMaxUndoCost) throw ops::NeedsResults{};
  if (capture_->mispredictions->contains(call)) {
    throw ops::Refusal{BreakKind::UnknownTensorOp,
                       "its result's dtype, layout or memory differed from the prediction"};
  }
  if (effects.needs_gradients) recording_->environment.require_no_saved_tensor_hooks();
  if (call.is_op && op_count_ > 0 &&
      (stands_alone_ || (effects.can_stand_alone && !is_subgraph_ && !is_replayed()))) {
    for (GraphInput& input : capture_->inputs)
      input.is_written_next = builder_.before_op(builder_.tensor(input.slot).storage) != nullptr;
    throw ops::NeedsResults{};
  }
  // A replay writes to inputs as it goes, and could not take that back on a later failure.
  const bool starts_replay = !is_replayed() && !effects.host_graph_reason.empty();
  if (starts_replay && fallible_after_write_) throw ops::NeedsResults{};
  if ((is_replayed() || starts_replay) && effects.fallible && wrote_input_)
    throw ops::NeedsResults{};
}

Call& Scope::commit(Call pending) {
  check_admissible(pending);
  const ops::Effects& effects = builder_.effects();
  Call& call = capture_->plans.calls.emplace_back(std::move(pending));
  call.number = capture_->plans.calls.size();
  call.grad_enabled = recording_->environment.grad_enabled();
  call.host_op_reason = effects.host_op_reason;
  call.writes_input =
      std::ranges::any_of(effects.writes, [](const auto& write) { return write.second.is_input; });

  fallible_after_write_ = fallible_after_write_ || (effects.fallible && wrote_input_);
  undo_cost_ += undo_cost(effects);
  wrote_input_ = wrote_input_ || call.writes_input;
  if (effects.fallible && call.writes_input && !effects.repeatable)
    capture_->replay_needs_backup = true;
  capture_->is_fallible = capture_->is_fallible || effects.fallible;
  capture_->needs_gradients = capture_->needs_gradients || effects.needs_gradients;
  capture_->is_random = capture_->is_random || effects.random;

  const auto is_resident = [this](int slot) { return builder_.is_resident(builder_.tensor(slot)); };
  if (call.number_type != nullptr) {
    numbers_.insert(call.results[0]);
  } else if (!effects.results_on_host && std::ranges::any_of(call.reads, is_resident)) {
    for (const int slot : call.results) {
      ops::Storage& storage = builder_.storages()[builder_.tensor(slot).storage];
      if (builder_.made_by_this_op(*storage.root)) storage.is_resident = true;
    }
  }
  prelude_.add(call);
  return call;
}

Call& Scope::commit_op(Call pending, const Arg& result) {
  ops::Effects& effects = builder_.effects();
  builder_.end_op();
  pending.is_op = true;
  pending.gives_sequence = result.is_sequence();
  result.for_each_tensor([&](const ops::Tensor& tensor) { pending.results.push_back(tensor.id); });
  // Eager refuses a number that its dtype cannot hold.
  effects.fallible = effects.fallible || std::ranges::any_of(pending.numbers, [this](int slot) {
                       return !prelude_.knows(slot);
                     });
  Call& call = commit(std::move(pending));
  ++op_count_;
  if (is_replayed()) return call;
  if (effects.needs_gradients) call.autocast = recording_->environment.autocast_type();
  for (const int slot : call.results) {
    if (call.gives_sequence && builder_.tensor(slot).parent != nullptr)
      builder_.mark_as_one_of_several(slot);
  }
  capture_->plans.host_reason = effects.host_graph_reason;
  stands_alone_ = effects.can_stand_alone && !is_subgraph_;
  if (!is_replayed()) planner_->add_op(call);
  return call;
}

void Scope::drop_needless_copies(std::vector<int>& outputs) {
  std::unordered_set<int> used;
  for (const Call& call : capture_->plans.calls) used.insert(call.reads.begin(), call.reads.end());
  for (int& slot : outputs) {
    const auto found = preserved_.find(slot);
    if (found == preserved_.end() || used.contains(slot)) continue;
    const auto& [original, value, copy] = found->second;
    const ops::Storage& storage = builder_.storages()[builder_.tensor(original).storage];
    if (storage.value != value || (storage.is_input && wrote_input_)) continue;
    copy->callee = torch().tensor_type.attr("detach");
    slot = original;
  }
}

void Scope::note_gradient_nodes() {
  const std::vector<bool> ports = planner_->ports_behind_gradients();
  for (GraphInput& input : capture_->inputs)
    input.shapes_gradients = input.port >= 0 && ports[input.port];
  for (const GradientNode& node : capture_->plans.gradient_nodes) {
    if (node.program) capture_->counters->backward_kernels += node.program->launch_count();
  }
}

std::shared_ptr<const Capture> Scope::finish(std::vector<int> outputs) {
  Capture& capture = *capture_;
  for (GraphInput& input : capture.inputs) {
    const ops::Storage& storage = builder_.storages()[builder_.tensor(input.slot).storage];
    input.written = storage.written;
    input.version_changes = storage.version_changed;
  }
  if (!preserved_.empty()) drop_needless_copies(outputs);
  set_number_limits();
  capture.outputs = outputs;
  capture.slot_count = builder_.tensor_count();
  capture.seeds = builder_.seeds();
  capture.writes_inputs = wrote_input_;
  capture.replay_needs_backup = capture.replay_needs_backup || fallible_after_write_;
  prelude_.finish(capture.plans);
  plan_replay(capture.plans, builder_, outputs);
  std::erase_if(outputs, [this](int slot) { return numbers_.contains(slot); });
  if (!is_replayed()) planner_->finish(outputs, with_gradients_);
  if (is_replayed()) capture.plans.gradient_nodes.clear();
  if (!capture.plans.gradient_nodes.empty()) note_gradient_nodes();

  const Graph& graph = builder_.graph();
  if (!is_replayed() && (!graph.stores().empty() || !graph.checks().empty()))
    capture.program = compile(graph, capture.device);
  if (capture.program) {
    capture.graph = graph;
  } else {
    for (const Port& port : graph.ports()) capture.graph.add_port(port);
  }
  return capture_;
}

}  // namespace vkc::bridge
