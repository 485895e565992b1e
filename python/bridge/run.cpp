#include "python/bridge/run.h"

#include <algorithm>
#include <cmath>
#include <exception>

#include "python/bridge/autograd.h"
#include "python/bridge/resident.h"

namespace vkc::bridge {
namespace {

bool exceeds(double value, double largest) {
  return std::isfinite(value) && std::abs(value) > largest;
}

// The primitives take each input to have memory of its own.
bool written_input_overlaps(const Capture& capture, Inputs inputs) {
  struct Range {
    char* begin;
    char* end;
    bool written;
  };
  std::vector<Range> ranges;
  ranges.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Memory memory = memory_of_plain(inputs[i]);
    const size_t bytes = memory.bytes();
    if (bytes != 0)
      ranges.push_back({memory.address, memory.address + bytes, capture.inputs[i].written});
  }
  std::ranges::sort(ranges, {}, &Range::begin);
  char* end_of_any = nullptr;
  char* end_of_written = nullptr;
  for (const Range& range : ranges) {
    if (range.begin < (range.written ? end_of_any : end_of_written)) return true;
    end_of_any = std::max(end_of_any, range.end);
    if (range.written) end_of_written = range.end;
  }
  return false;
}

std::span<char> host_bytes(PyObject* tensor, Access access) {
  if (is_resident(tensor)) use_on_host(tensor, access);
  const Memory memory = memory_of_plain(tensor);
  return {memory.address, memory.bytes()};
}

// The state of one run.
class Run final : public Ports {
 public:
  Run(const std::shared_ptr<const Capture>& capture, Inputs inputs, Bindings& bindings)
      : Ports(capture->graph.ports(), capture->device.get(), *capture->counters),
        capture_(capture),
        plans_(capture->plans),
        inputs_(inputs),
        bindings_(bindings),
        slots_(capture->slot_count) {}

  RunResult execute() {
    fill_inputs();
    const bool overlaps = capture_->writes_inputs && written_input_overlaps(*capture_, inputs_);
    if (overlaps) {
      note_replay("in some runs, a written input shares memory with another input");
    } else if (!plans_.prelude.empty() && attempt(plans_.prelude)) {
      fill_inputs();
    }
    if (result_ == RunResult::Done) {
      if (capture_->uses_device() && !overlaps && !must_save_as_eager()) {
        launch();
      } else {
        replay(overlaps || capture_->replay_needs_backup);
      }
    }
    // Running the instructions again would not put this right.
    if (fatal_) std::rethrow_exception(fatal_);
    return result_;
  }

  const nb::object& slot(int number) const { return slots_[number]; }

  bool finish_stage(int stage) override {
    const nb::gil_scoped_acquire gil;
    return attempt(plans_.stages[stage].after) && start_stage(stage + 1);
  }

 private:
  void note_replay(const char* reason) const {
    if (capture_->uses_device()) capture_->counters->host_reason = reason;
  }

  // A checkpoint matches the tensors of two passes by order, and they may be cut into different
  // graphs.
  bool must_save_as_eager() const {
    if (!capture_->needs_gradients || !is_checkpointing()) return false;
    note_replay("a checkpoint must see each op save its tensors");
    return true;
  }

  void fill_inputs() {
    for (size_t i = 0; i < inputs_.size(); ++i)
      slots_[capture_->inputs[i].slot] = nb::borrow(inputs_[i]);
  }

  void replay(bool with_backup) {
    std::optional<Backup> backup;
    if (with_backup) backup.emplace(*capture_, inputs_);
    wrote_input_ = false;
    if (attempt(plans_.replay)) return;
    if (backup) backup->restore();
    // Running the instructions again would repeat the write, so the error stands as it is.
    if (wrote_input_ && !with_backup && refusal_) fatal_ = refusal_;
  }

  void launch() {
    open();
    if (!plans_.gradient_nodes.empty()) nodes_.emplace(capture_, inputs_);
    std::optional<TransferLock> lock;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const GraphInput& input = capture_->inputs[i];
      if (input.port < 0) continue;
      bind(input.port, nb::borrow(inputs_[i]), Access::Read);
      if (input.written && !lock && is_resident(inputs_[i])) lock.emplace();
    }
    for (const Sym seed : capture_->seeds) bindings_.bind(seed, next_seed());
    if (!start_stage(0) || !run_stages()) {
      if (result_ == RunResult::Done) result_ = RunResult::Failed;
      return;
    }
    lock.reset();
    bump_versions();
    perform(plans_.stages.back().after);
  }

  bool start_stage(int stage) {
    if (!attempt(plans_.stages[stage].before)) return false;
    if (capture_->writes_inputs && stage + 1 == std::ssize(plans_.stages)) {
      for (const GraphInput& input : capture_->inputs) {
        if (input.written) will_update(input.port);
      }
    }
    return guarded([this] { locate_resident(); });
  }

  bool run_stages() {
    if (capture_->program) {
      const nb::gil_scoped_release released;
      return capture_->program->run(bindings_, *this);
    }
    for (int stage = 0; stage + 1 < std::ssize(plans_.stages); ++stage) {
      if (!finish_stage(stage)) return false;
    }
    return true;
  }

  void bump_versions() const {
    if (std::ranges::none_of(capture_->inputs, &GraphInput::version_changes)) return;
    nb::list changed;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (capture_->inputs[i].version_changes) changed.append(nb::handle(inputs_[i]));
    }
    torch().increment_version(changed);
  }

  bool is_as_predicted(const Step& step) const {
    PyObject* const result = slots_[step.slot].ptr();
    if (!has_layout(result, plans_.predicted_layouts[step.index], bindings_)) return false;
    const Memory memory = memory_of_plain(result);
    const auto is_shared_with = [&](int other) {
      const std::optional<Memory> theirs = memory_of(slots_[other].ptr());
      return other != step.slot && theirs && theirs->overlaps(memory);
    };
    return std::ranges::none_of(step.call->reads, is_shared_with) &&
           std::ranges::none_of(step.call->results, is_shared_with);
  }

  // False if an op that takes the number would refuse it.
  bool bind_number(const NumberInput& input, PyObject* number) {
    if (const Real* real = std::get_if<Real>(&input.symbol)) {
      bindings_.bind(*real, PyFloat_AS_DOUBLE(number));
      return !exceeds(PyFloat_AS_DOUBLE(number), input.largest);
    }
    int overflow = 0;
    bindings_.bind(std::get<Sym>(input.symbol), PyLong_AsLongLongAndOverflow(number, &overflow));
    return overflow == 0;
  }

  RunResult make_views(const Call& call, int number) {
    views_.resize(plans_.view_count);
    if (number >= 0 && !views_[number].empty()) {
      for (size_t i = 0; i < call.results.size(); ++i) slots_[call.results[i]] = views_[number][i];
      return RunResult::Done;
    }
    const RunResult result = call.run_in_own_grad_mode(slots_, bindings_);
    if (number < 0) return result;
    for (const int slot : call.results) views_[number].push_back(slots_[slot]);
    return result;
  }

  RunResult perform(const Step& step) {
    switch (step.kind) {
      case Step::Kind::Call: {
        const RunResult result = step.call->run(slots_, bindings_);
        wrote_input_ = wrote_input_ || step.call->writes_input;
        return result;
      }
      case Step::Kind::Check:
        return is_as_predicted(step) ? RunResult::Done : RunResult::Mispredicted;
      case Step::Kind::Release: slots_[step.slot].reset(); break;
      case Step::Kind::Allocate:
      case Step::Kind::AllocateResident: {
        const bool stays = step.kind == Step::Kind::AllocateResident;
        const Port& layout = capture_->graph.ports()[step.index];
        bind(step.index, allocate(layout, bindings_, stays ? capture_->device : nullptr),
             Access::Write);
        break;
      }
      case Step::Kind::PortToSlot: slots_[step.slot] = tensor(step.index); break;
      case Step::Kind::SlotToPort:
        bind(step.index, std::move(slots_[step.slot]), Access::Read);
        break;
      case Step::Kind::PortToNumber: slots_[step.slot] = number(step.index); break;
      case Step::Kind::MakeViews: return make_views(*step.call, step.index);
      case Step::Kind::Attach: nodes_.value().attach(step.index, *this, slots_, bindings_); break;
      case Step::Kind::BindNumber:
        if (!bind_number(plans_.number_inputs[step.index], slots_[step.slot].ptr()))
          return RunResult::Failed;
        break;
    }
    return RunResult::Done;
  }

  void perform(const Steps& steps) {
    for (const Step& step : steps) {
      result_ = perform(step);
      if (result_ == RunResult::Done) continue;
      if (result_ == RunResult::Mispredicted && !step.call->procedure)
        capture_->mispredictions->add(*step.call);
      return;
    }
  }

  bool attempt(const Steps& steps) {
    return guarded([&] { perform(steps); });
  }

  // Lets no exception out, since the device may be the caller.
  template <typename Work>
  bool guarded(const Work& work) {
    try {
      work();
    } catch (nb::python_error& error) {
      const bool is_refusal = error.matches(PyExc_Exception) && !error.matches(PyExc_MemoryError);
      (is_refusal ? refusal_ : fatal_) = std::current_exception();
      result_ = RunResult::Failed;
    } catch (...) {
      fatal_ = std::current_exception();
      result_ = RunResult::Failed;
    }
    return result_ == RunResult::Done;
  }

  const std::shared_ptr<const Capture>& capture_;
  const Plans& plans_;
  Inputs inputs_;
  Bindings& bindings_;
  Slots slots_;
  std::vector<std::vector<nb::object>> views_;
  std::optional<NodeMaker> nodes_;
  RunResult result_ = RunResult::Done;
  bool wrote_input_ = false;
  std::exception_ptr refusal_;
  std::exception_ptr fatal_;
};

}  // namespace

Backup::Backup(const Capture& capture, Inputs inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!capture.inputs[i].written) continue;
    const std::span<char> bytes = host_bytes(inputs[i], Access::Read);
    const nb::object tensor = nb::borrow(inputs[i]);
    const bool has_version = !torch().is_inference(tensor).is(Py_True);
    copies_.push_back({tensor,
                       {bytes.begin(), bytes.end()},
                       has_version ? nb::object(tensor.attr("_version")) : nb::object()});
  }
}

void Backup::restore() const {
  for (const auto& [tensor, bytes, version] : copies_) {
    std::ranges::copy(bytes, host_bytes(tensor.ptr(), Access::Update).data());
    if (!version.is_valid()) continue;
    torch()
        .core.attr("_autograd")
        .attr("_unsafe_set_version_counter")(nb::make_tuple(tensor), nb::make_tuple(version));
  }
}

RunResult run(const std::shared_ptr<const Capture>& capture, Inputs inputs, Bindings& bindings,
              std::span<nb::object> outputs) {
  if (capture->always_fails) return RunResult::Failed;
  if (capture->plans.calls.empty() && outputs.empty()) return RunResult::Done;
  for (const auto& [value, largest] : capture->real_limits) {
    if (exceeds(bindings[value], largest)) return RunResult::Failed;
  }
  Run state(capture, inputs, bindings);
  const RunResult result = state.execute();
  for (size_t i = 0; result == RunResult::Done && i < outputs.size(); ++i)
    outputs[i] = state.slot(capture->outputs[i]);
  return result;
}

}  // namespace vkc::bridge
