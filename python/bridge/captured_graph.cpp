#include "python/bridge/captured_graph.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <exception>
#include <set>

#include "python/bridge/torch_api.h"

namespace vkc::bridge {
namespace {

using Inputs = std::span<PyObject* const>;

Memory memory_of_plain(PyObject* tensor) {
  const std::optional<Memory> memory = memory_of(tensor);
  if (!memory) throw std::runtime_error("a tensor changed while a graph was using it");
  return *memory;
}

// The state of one run.
class Run final : public PortMemory {
 public:
  Run(const Capture& capture, Inputs inputs, Bindings& bindings)
      : capture_(&capture), inputs_(inputs), bindings_(&bindings), slots_(capture.slot_count) {}

  RunResult replay(bool with_backup) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      slots_[capture_->inputs[i].slot] = nb::borrow(inputs_[i]);
      if (!with_backup || !capture_->inputs[i].written) continue;
      const Memory memory = memory_of_plain(inputs_[i]);
      backups_.emplace_back(memory.address,
                            std::vector(memory.address, memory.address + memory.bytes()));
    }
    attempt(capture_->plans.replay);
    if (result_ == RunResult::Done) return result_;
    for (const auto& [address, bytes] : backups_) std::ranges::copy(bytes, address);
    // Running the instructions again would repeat the write, so the error stands as it is.
    if (wrote_input_ && !with_backup && refusal_) fatal_ = refusal_;
    return result_;
  }

  RunResult launch() {
    const std::vector<Stage>& stages = capture_->plans.stages;
    ports_.resize(capture_->graph.ports().size());
    for (size_t i = 0; i < inputs_.size(); ++i)
      bind(capture_->inputs[i].port, nb::borrow(inputs_[i]));
    if (!attempt(stages[0].before) || !run_stages()) {
      return result_ == RunResult::Done ? RunResult::Failed : result_;
    }
    bump_versions();
    execute(stages.back().after);
    return result_;
  }

  void* address(int port) override { return ports_[port].address; }

  bool finish_stage(int stage) override {
    const nb::gil_scoped_acquire gil;
    const std::vector<Stage>& stages = capture_->plans.stages;
    return attempt(stages[stage].after) && attempt(stages[stage + 1].before);
  }

  nb::object take(int slot) { return std::move(slots_[slot]); }

  // Throws what running the instructions again would not put right.
  void rethrow_if_fatal() const {
    if (fatal_) std::rethrow_exception(fatal_);
  }

 private:
  struct BoundPort {
    nb::object tensor;
    void* address = nullptr;
  };

  void bind(int port, nb::object tensor) {
    void* const address = memory_of_plain(tensor.ptr()).address;
    ports_[port] = {std::move(tensor), address};
  }

  bool run_stages() {
    if (capture_->program) {
      const nb::gil_scoped_release released;
      return capture_->program->run(*bindings_, *this);
    }
    for (int stage = 0; stage + 1 < std::ssize(capture_->plans.stages); ++stage) {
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
    const Port& layout = capture_->plans.predicted_layouts[step.port];
    const std::optional<Memory> memory = memory_of(slots_[step.slot].ptr());
    if (!memory || memory->dtype != layout.dtype || memory->sizes.size() != layout.sizes.size())
      return false;
    for (size_t axis = 0; axis < layout.sizes.size(); ++axis) {
      if (memory->sizes[axis] != (*bindings_)[layout.sizes[axis]]) return false;
      const bool stride_matters = memory->sizes[axis] > 1 && memory->bytes() != 0;
      if (stride_matters && memory->strides[axis] != (*bindings_)[layout.strides[axis]])
        return false;
    }
    const auto is_shared_with = [&](int other) {
      const std::optional<Memory> theirs = memory_of(slots_[other].ptr());
      return other != step.slot && theirs && theirs->overlaps(*memory);
    };
    return std::ranges::none_of(step.call->reads, is_shared_with) &&
           std::ranges::none_of(step.call->results, is_shared_with);
  }

  void execute(const Steps& steps) {
    for (const Step& step : steps) {
      bool as_predicted = true;
      switch (step.kind) {
        case Step::Kind::Call:
          as_predicted = step.call->run(slots_, *bindings_);
          wrote_input_ = wrote_input_ || step.call->writes_input;
          break;
        case Step::Kind::Check: as_predicted = is_as_predicted(step); break;
        case Step::Kind::Release: slots_[step.slot].reset(); break;
        case Step::Kind::PortToSlot: slots_[step.slot] = ports_[step.port].tensor; break;
        case Step::Kind::SlotToPort: bind(step.port, std::move(slots_[step.slot])); break;
      }
      if (as_predicted) continue;
      capture_->mispredictions->add(*step.call);
      result_ = RunResult::Mispredicted;
      return;
    }
  }

  // Lets no exception out, since the device may be the caller.
  bool attempt(const Steps& steps) {
    try {
      execute(steps);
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

  const Capture* capture_;
  Inputs inputs_;
  Bindings* bindings_;
  Slots slots_;
  std::vector<BoundPort> ports_;
  std::vector<std::pair<char*, std::vector<char>>> backups_;
  RunResult result_ = RunResult::Done;
  bool wrote_input_ = false;
  std::exception_ptr refusal_;
  std::exception_ptr fatal_;
};

class CapturedGraph final : public TensorGraph {
 public:
  explicit CapturedGraph(std::unique_ptr<Capture> capture)
      : capture_(std::move(capture)),
        writes_inputs_(std::ranges::any_of(capture_->inputs, &GraphInput::written)) {}

  bool accepts(int input, PyObject* tensor, Bindings& bindings, std::string* why) const override {
    return capture_->inputs[input].guard.accepts(tensor, bindings, why);
  }

  bool accepts_environment(std::string* why) const override {
    return capture_->environment.holds(why);
  }

  RunResult run(Inputs inputs, Bindings& bindings, std::span<nb::object> outputs) override {
    const Capture& capture = *capture_;
    if (capture.plans.calls.empty()) return RunResult::Done;
    for (const auto& [value, largest] : capture.real_limits) {
      if (std::isfinite(bindings[value]) && std::abs(bindings[value]) > largest)
        return RunResult::Failed;
    }
    const bool overlaps = writes_inputs_ && written_input_overlaps(inputs);
    met_overlap_ = met_overlap_ || overlaps;
    const nb::object generator_state = capture.is_random ? torch().get_rng_state() : nb::object();

    Run run(capture, inputs, bindings);
    const RunResult result = uses_device() && !overlaps
                                 ? run.launch()
                                 : run.replay(overlaps || capture.replay_needs_backup);
    if (result == RunResult::Done) {
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = run.take(capture.outputs[i]);
      return result;
    }
    capture.environment.restore();
    run.rethrow_if_fatal();
    if (generator_state.is_valid()) torch().set_rng_state(generator_state);
    return result;
  }

  GraphSummary summary() const override {
    GraphSummary summary;
    std::set<SourceLine> lines;
    for (const Call& call : capture_->plans.calls) {
      if (!call.is_op) continue;
      ++summary.ops;
      lines.insert(call.where());
      if (uses_device() && !call.host_op_reason.empty()) {
        summary.host_ops.push_back({std::string(call.name), call.where(), call.host_op_reason});
      }
    }
    summary.lines.assign(lines.begin(), lines.end());
    summary.kernels = capture_->program ? capture_->program->launch_count() : 0;
    summary.host_reason = capture_->plans.host_reason;
    if (uses_device() && met_overlap_)
      summary.host_reason = "in some runs, a written input shares memory with another input";
    return summary;
  }

  std::string listing() const override {
    std::string text;
    for (const GraphInput& input : capture_->inputs) {
      const Port& layout = input.guard.layout();
      text += "t" + std::to_string(input.slot) + " = input " + std::string(name(layout.dtype)) +
              to_string(layout.sizes) + "\n";
    }
    for (const Call& call : capture_->plans.calls) {
      text += call.text() + "  # " + call.where().file + ":" + std::to_string(call.line) + "\n";
    }
    text += "return";
    for (const int slot : capture_->outputs) text += " t" + std::to_string(slot);
    return text + "\n" + (capture_->program ? "\n" + to_string(capture_->graph) : "");
  }

  std::vector<KernelCode> kernels() const override {
    return capture_->program ? capture_->program->kernels() : std::vector<KernelCode>{};
  }

 private:
  bool uses_device() const { return capture_->has_device && capture_->plans.host_reason.empty(); }

  // The primitives take each input to have memory of its own.
  bool written_input_overlaps(Inputs inputs) const {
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
        ranges.push_back({memory.address, memory.address + bytes, capture_->inputs[i].written});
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

  std::unique_ptr<Capture> capture_;
  bool writes_inputs_;
  bool met_overlap_ = false;
};

}  // namespace

std::unique_ptr<TensorGraph> make_graph(std::unique_ptr<Capture> capture) {
  return std::make_unique<CapturedGraph>(std::move(capture));
}

}  // namespace vkc::bridge
