#include "python/bridge/recorder.h"

#include <algorithm>
#include <stdexcept>

#include "python/bridge/callees.h"
#include "python/bridge/captured_graph.h"
#include "python/bridge/host_ops.h"

namespace vkc::bridge {
namespace {

using ops::Arg;

// Whether a binary operator answers NotImplemented, so that Python asks the other operand.
bool declines(const Callee& callee, const ops::CallArgs& args) {
  if (args.positional.size() != 2 || ops::operator_target(callee.name).empty()) return false;
  const Arg& other = args.positional[1];
  return !other.is_tensor() && !other.is_scalar() && other.kind != Arg::Kind::Other;
}

class Recorder final : public GraphRecorder {
 public:
  Recorder(Symbols& symbols, std::shared_ptr<Device> device,
           std::shared_ptr<Mispredictions> mispredictions)
      : device_(std::move(device)),
        capture_(std::make_unique<Capture>()),
        builder_(symbols, capture_->environment) {
    capture_->mispredictions = std::move(mispredictions);
    capture_->has_device = device_ != nullptr;
    if (device_) planner_ = std::make_unique<DevicePlanner>(capture_->plans, builder_, *device_);
  }

  TensorId add_input(PyObject* tensor, SizeHistory& history) override {
    try {
      // A function mode would see the guard's own reads of the tensor.
      capture_->environment.require_no_modes();
    } catch (const ops::Refusal& refusal) {
      throw Break{refusal.kind, refusal.reason};
    }
    InputGuard guard(tensor, history, builder_.symbols(), known_sizes_, capture_->environment);
    const int port = builder_.graph().add_port(guard.layout());
    const ops::Tensor& input = builder_.input(port, guard.requires_grad());
    capture_->inputs.push_back({std::move(guard), input.id, port});
    if (planner_) planner_->add_input(input, port);
    return static_cast<TensorId>(input.id);
  }

  Operand call(const LibraryCall& request) override {
    const Callee& callee = *find_callee(request.callee.ptr());
    const auto give_up = [&](BreakKind kind, const std::string& reason) {
      builder_.abandon_op();
      return Break{kind, describe_call(callee, request) + ": " + reason};
    };
    builder_.begin_op();
    try {
      return callee.home == Callee::Home::Global ? call_global(callee, request)
                                                 : call_op(callee, request);
    } catch (const ops::Refusal& refusal) {
      throw give_up(refusal.kind, refusal.reason);
    } catch (const std::overflow_error&) {
      throw give_up(BreakKind::OperationRaises, "a size does not fit in 64 bits");
    } catch (const std::logic_error& error) {
      throw give_up(BreakKind::EngineBug, error.what());
    } catch (const ops::NeedsResults&) {
      builder_.abandon_op();
      throw Cut{};
    }
  }

  std::string describe(TensorId id) const override {
    const ops::Tensor& tensor = builder_.tensor(static_cast<int>(id));
    return std::string(name(tensor.dtype)) + to_string(tensor.sizes);
  }

  int op_count() const override { return op_count_; }

  std::unique_ptr<TensorGraph> finish(std::span<const TensorId> outputs) override {
    Capture& capture = *capture_;
    for (GraphInput& input : capture.inputs) {
      const ops::Storage& storage = builder_.storages()[builder_.tensor(input.slot).storage];
      input.written = storage.written;
      input.version_changes = storage.version_changed;
    }
    for (const TensorId output : outputs) capture.outputs.push_back(static_cast<int>(output));
    capture.slot_count = builder_.tensor_count();
    capture.real_limits = builder_.real_limits();
    capture.replay_needs_backup = capture.replay_needs_backup || fallible_after_write_;
    plan_replay(capture.plans, builder_, outputs);
    if (!is_replayed()) planner_->finish(outputs);
    if (!is_replayed()) {
      capture.graph = std::move(builder_.graph());
      if (!capture.graph.stores().empty() || !capture.graph.checks().empty())
        capture.program = compile(capture.graph, device_);
    }
    return make_graph(std::move(capture_));
  }

 private:
  bool is_replayed() const { return !planner_ || !capture_->plans.host_reason.empty(); }

  std::string describe_call(const Callee& callee, const LibraryCall& request) const {
    std::string tensors;
    for (const Operand& argument : request.arguments) {
      if (const auto* id = std::get_if<TensorId>(&argument))
        tensors += (tensors.empty() ? " of " : ", ") + describe(*id);
    }
    return callee.full_name() + tensors;
  }

  static Call prepare(const Callee& callee, const LibraryCall& request) {
    Call call(request.callee, request.arguments, request.keywords);
    call.name = callee.name;
    call.file = nb::borrow(request.place.file);
    call.line = request.place.line;
    return call;
  }

  Operand call_global(const Callee& callee, const LibraryCall& request) {
    Environment::Outcome outcome =
        capture_->environment.call(callee.name, request, builder_.symbols());
    if (outcome.changes_state) {
      const Call& call = capture_->plans.calls.emplace_back(prepare(callee, request));
      if (!is_replayed()) planner_->add_mode_switch(call);
    }
    return std::move(outcome.result);
  }

  Operand call_op(const Callee& callee, const LibraryCall& request) {
    capture_->environment.require_no_modes();
    ops::CallArgs args{.is_method = callee.is_on_tensor()};
    args.positional.reserve(request.arguments.size());
    for (const Operand& argument : request.arguments)
      args.positional.push_back(to_arg(argument, builder_));
    for (const auto& [keyword, value] : request.keywords)
      args.keywords.emplace_back(nb::str(keyword).c_str(), to_arg(value, builder_));
    ops::require(!args.is_method || (!args.positional.empty() && args.positional[0].is_tensor()),
                 "it needs a tensor");
    if (declines(callee, args)) return nb::borrow<nb::object>(Py_NotImplemented);

    std::string uncovered = "it has no kernel";
    if (const ops::Op* op = ops::op_table().find(callee.name, args.is_method)) {
      try {
        const Arg result = ops::apply(*op, builder_, args);
        if (builder_.op_did_anything()) commit(prepare(callee, request), result);
        return to_operand(result);
      } catch (const ops::Uncovered& form) {
        builder_.abandon_op();
        uncovered = form.reason;
      }
    }
    if (std::optional<ops::Refusal> refusal = callee.refusal()) throw *std::move(refusal);
    Call call = prepare(callee, request);
    call.is_guessed = true;
    const std::string target = ops::operator_target(callee.name);
    const Arg result = predict_host_op(request, target.empty() ? callee.name : target, call.reads,
                                       uncovered, builder_);
    Operand operand = to_operand(result);
    commit(std::move(call), result);
    return operand;
  }

  // Throws if the op that has just been lowered cannot join this graph.
  void check_admissible(const Call& call) {
    const ops::Effects& effects = builder_.effects();
    if (capture_->mispredictions->contains(call)) {
      throw ops::Refusal{BreakKind::UnknownTensorOp,
                         "its result's dtype, layout or memory differed from the prediction"};
    }
    if (effects.needs_gradients) capture_->environment.require_no_saved_tensor_hooks();
    // A replay writes to inputs as it goes, and could not take that back on a later failure.
    const bool starts_replay =
        !is_replayed() && (effects.needs_gradients || !effects.host_graph_reason.empty());
    if (starts_replay && fallible_after_write_) throw ops::NeedsResults{};
    if ((is_replayed() || starts_replay) && effects.fallible && wrote_input_)
      throw ops::NeedsResults{};
  }

  void commit(Call pending, const Arg& result) {
    check_admissible(pending);
    const ops::Effects& effects = builder_.effects();
    Call& call = capture_->plans.calls.emplace_back(std::move(pending));
    ++op_count_;
    call.is_op = true;
    call.grad_enabled = capture_->environment.grad_enabled();
    call.host_op_reason = effects.host_op_reason;
    call.gives_sequence = result.is_sequence();
    result.for_each_tensor([&](const ops::Tensor& tensor) { call.results.push_back(tensor.id); });
    call.writes_input = std::ranges::any_of(
        effects.writes, [](const auto& write) { return write.second.is_input; });

    fallible_after_write_ = fallible_after_write_ || (effects.fallible && wrote_input_);
    wrote_input_ = wrote_input_ || call.writes_input;
    if (effects.fallible && call.writes_input && !effects.repeatable)
      capture_->replay_needs_backup = true;
    capture_->is_random = capture_->is_random || effects.random;

    if (is_replayed()) return;
    capture_->plans.host_reason = effects.needs_gradients
                                      ? "it needs gradients, which PyTorch's autograd computes"
                                      : effects.host_graph_reason;
    if (!is_replayed()) planner_->add_op(call);
  }

  std::shared_ptr<Device> device_;
  std::unique_ptr<Capture> capture_;
  ops::Builder builder_;
  std::unique_ptr<DevicePlanner> planner_;
  std::map<int64_t, Sym> known_sizes_;
  int op_count_ = 0;
  bool wrote_input_ = false;
  bool fallible_after_write_ = false;
};

}  // namespace

std::unique_ptr<GraphRecorder> make_recorder(Symbols& symbols, std::shared_ptr<Device> device,
                                             std::shared_ptr<Mispredictions> mispredictions) {
  return std::make_unique<Recorder>(symbols, std::move(device), std::move(mispredictions));
}

}  // namespace vkc::bridge
