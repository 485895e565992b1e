#include "core/trace/engine.h"

#include <chrono>

#include "core/trace/concrete/concrete.h"
#include "core/trace/record/recorder.h"

namespace vkc {
namespace {

thread_local int calls_in_this_thread = 0;
int calls_in_all_threads = 0;

struct RunningCall {
  RunningCall() { count(1); }
  ~RunningCall() { count(-1); }
  static void count(int change) {
    calls_in_this_thread += change;
    calls_in_all_threads += change;
  }
};

// Where vkcompile's own is unset, TorchDynamo's `error_on_graph_break` may be around the call.
bool forbids_breaks(Strictness setting) {
  if (setting != Strictness::Unset) return setting != Strictness::Allow;
  PyObject* theirs = PyDict_GetItem(PyImport_GetModuleDict(), interned<"torch._dynamo.utils">());
  return theirs != nullptr && PyModule_Check(theirs) &&
         PyDict_GetItem(PyModule_GetDict(theirs), interned<"_error_on_graph_break">()) == Py_True;
}

uint64_t variant_of(const CompileOptions& options, PyObject* target) {
  const void* owner = nullptr;
  if (PyMethod_Check(target)) {
    owner = Py_TYPE(PyMethod_GET_SELF(target));
    target = PyMethod_GET_FUNCTION(target);
  }
  const void* kind =
      PyFunction_Check(target) ? PyFunction_GET_CODE(target) : as_object(Py_TYPE(target));
  const uint64_t device = mix(reinterpret_cast<uintptr_t>(options.device.get()),
                              options.dynamic ? 1 + static_cast<int>(*options.dynamic) : 0);
  return mix(mix(device, reinterpret_cast<uintptr_t>(owner)), reinterpret_cast<uintptr_t>(kind));
}

// One call of a compiled function: segment, break, segment, until no frame is left.
class Call {
 public:
  Call(Engine& engine, Compilation& compilation, nb::handle target, nb::handle args,
       nb::handle kwargs)
      : engine_(engine),
        compilation_(compilation),
        variant_(variant_of(compilation.options, target.ptr())),
        concrete_(stack_),
        interpreter_(concrete_, stack_) {
    PyObject* entry = known<"instructions.enter">();
    PyObject* globals = PyFunction_GET_GLOBALS(entry);
    stack_.frames.push_back({&code_of(PyFunction_GET_CODE(entry)), 0, 0});
    stack_.slots.reserve(kUsualRegisters);
    for (PyObject* slot :
         {globals, known<"builtins.__dict__">(), Py_None, target.ptr(), args.ptr(), kwargs.ptr()}) {
      stack_.slots.push_back(nb::borrow(slot));
    }
  }

  nb::object run() {
    Status status = Status::Running;
    while (status == Status::Running) {
      // Failures that are not the program's still pass through its `finally` and `with` blocks.
      try {
        status = run_with_output();
      } catch (nb::python_error& error) {
        status = raise(error);
      } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
        status = raise(nb::python_error());
      } catch (const std::runtime_error& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
        status = raise(nb::python_error());
      }
    }
    return conclude(status, std::move(interpreter_.outcome()));
  }

 private:
  static constexpr size_t kUsualRegisters = 128;

  Status raise(const nb::python_error& error) {
    return interpreter_.unwind(nb::borrow(error.value()), true);
  }

  Status run_with_output() {
    decides_in_python_ = std::exchange(subgraphs_failed_, false);
    try {
      return run_next_segment();
    } catch (const OutputFailed& failure) {
      return raise_from_output(failure);
    }
  }

  // Does the segment's work again as far as the output call, and raises the exception there.
  Status raise_from_output(const OutputFailed& failure) {
    Journal& journal = engine_.journal();
    journal.note_uncompiled(stack_, "printing or logging raised, so the segment was traced again");
    History history;
    history.decides_in_python = decides_in_python_;
    const CompileOptions& options = compilation_.options;
    const std::shared_ptr<Segment> segment =
        record_segment(stack_, {engine_.library(), options.device, options.dynamic, history,
                                journal.torch_compile(), failure.index});
    {
      TapeRun run(segment->tape, stack_.slots, segment->symbols, segment->graph.get());
      if (segment->guards_hold(run)) segment->execute(run, stack_);
    }
    if (!stack_.frames.empty()) concrete_.set_context(failure.exception, false);
    return interpreter_.unwind(failure.exception, true);
  }

  Status run_next_segment() {
    const std::shared_ptr<Site> site =
        engine_.cache().site(variant_ + (decides_in_python_ ? 1 : 0), stack_.frames);
    for (size_t i = 0; i < site->segments.size(); ++i) {
      const std::shared_ptr<Segment> segment = site->segments[i];
      if (const std::optional<Status> status = attempt(*site, segment, i)) return *status;
    }
    if (Engine::stance == Stance::FailOnRecompile) {
      return refuse(Journal::make_recompile_error(stack_, recompile_cause(*site)));
    }
    if (Engine::stance == Stance::EagerOnRecompile) {
      engine_.journal().note_uncompiled(stack_, "the stance is \"eager_on_recompile\"");
      return finish_function_uncompiled();
    }
    std::shared_ptr<Segment> segment;
    try {
      segment = trace(*site);
    } catch (const std::logic_error& error) {
      return survive_engine_bug(error.what());
    } catch (const Uncaptured& error) {
      const nb::object exception = Journal::make_error(error);
      concrete_.set_context(exception, false);
      return interpreter_.unwind(exception, true);
    } catch (const ViolatesMark& violation) {
      return refuse(nb::handle(known<"size_marks.violation">())(violation.message));
    }
    if (const std::optional<Status> status = attempt(*site, segment, 0)) return *status;
    // Another thread has changed something since it was read.
    std::erase(site->segments, segment);
    engine_.journal().note_uncompiled(stack_, "state changed while it was being traced: " +
                                                  explain_failed_guard(*segment, stack_));
    return interpreter_.step();
  }

  Status survive_engine_bug(const std::string& what) {
    const BreakEntry entry = engine_.journal().note_engine_bug(stack_, what);
    if (compilation_.options.fullgraph || forbids_breaks(error_on_break_setting())) {
      return refuse(Journal::make_error(entry));
    }
    engine_.journal().note_uncompiled(stack_, what);
    return finish_function_uncompiled();
  }

  std::string recompile_cause(const Site& site) {
    if (site.segments.empty()) return "";
    return explain_failed_guard(*std::shared_ptr(site.segments[0]), stack_);
  }

  std::shared_ptr<Segment> trace(Site& site) {
    const CompileOptions& options = compilation_.options;
    Compilation::Visits& visits = compilation_.visits[site.id];
    const int configured = nb::cast<int>(nb::handle(known<"config.recompile_limit">())());
    const bool keep = visits.traces < options.recompile_limit.value_or(configured);
    const std::string cause = visits.traces > 0 ? recompile_cause(site) : "";
    visits.history.decides_in_python = decides_in_python_;
    visits.history.foresight = {marked_sizes_, counted_tensors()};
    std::shared_ptr<Segment> segment =
        record_segment(stack_, {engine_.library(), options.device, options.dynamic, visits.history,
                                engine_.journal().torch_compile()});
    for (const MarkedSize& marked : segment->marked_sizes) {
      marked_sizes_.push_back(marked.size.hint());
    }
    Journal& journal = engine_.journal();
    journal.note_device(options.device_name);
    if (!cause.empty()) journal.note_recompile(stack_, *segment, cause, !keep);
    if (keep || visits.overflow == nullptr) {
      segment->graph_entry = journal.add_graph(*segment, stack_);
      engine_.remember(segment);
    }
    if (keep) {
      ++visits.traces;
      note_traced_values(*segment, stack_);
      site.add(segment);
    } else if (visits.overflow == nullptr) {
      visits.overflow = segment->graph_entry;
    } else if (segment->graph != nullptr && segment->graph->summary().ops > 0) {
      segment->graph_entry = visits.overflow;
    }
    return segment;
  }

  // The results of the last operation, if their sizes came from data.
  std::vector<const void*> counted_tensors() const {
    if (last_break_ != BreakKind::DataDependentShape) return {};
    PyObject* result = stack_.slots.back().ptr();
    if (!PyTuple_Check(result)) return {result};
    return {tuple_items(result).begin(), tuple_items(result).end()};
  }

  // Nothing if a guard fails.
  std::optional<Status> attempt(Site& site, const std::shared_ptr<Segment>& segment, size_t index) {
    RunResult result = RunResult::Failed;
    bool strict = false;
    {
      TapeRun run(segment->tape, stack_.slots, segment->symbols, segment->graph.get());
      if (!segment->guards_hold(run)) return std::nullopt;
      if (index > 0 && index < site.segments.size()) site.promote(index);
      if (segment->exit == Exit::Break) {
        strict =
            compilation_.options.fullgraph ||
            forbids_breaks(static_cast<Strictness>(PyLong_AsLong(run[segment->error_on_break])));
      }
      // An operation that raises is the program's own error, and no reason to refuse.
      if (!strict || segment->stop.kind == BreakKind::OperationRaises) {
        result = segment->execute(run, stack_);
        strict &= result == RunResult::Done;
      } else {
        result = RunResult::Done;
      }
    }
    if (result != RunResult::Done) return recover(site, segment, result);
    if (strict && segment->stop.kind != BreakKind::OperationRaises) return refuse(site, *segment);
    if (segment->graph_entry != nullptr) ++segment->graph_entry->runs;
    last_break_ = segment->exit == Exit::Break ? std::optional(segment->stop.kind) : std::nullopt;
    switch (segment->exit) {
      case Exit::Break: return take_break(site, *segment, strict);
      case Exit::Handoff: return interpreter_.step();
      case Exit::Cut:
        // Any Python code will let signals and other threads in.
        checked(PyObject_CallNoArgs(known<"instructions.build_tuple">()));
        return Status::Running;
      default:
        interpreter_.outcome() = std::move(stack_.slots[0]);
        return segment->exit == Exit::Return ? Status::Returned : Status::Raised;
    }
  }

  Status take_break(const Site& site, Segment& segment, bool strict) {
    const BreakKind kind = segment.stop.kind;
    const auto started = std::chrono::steady_clock::now();
    Status status = Status::Running;
    if (kind == BreakKind::OperationRaises) {
      const int raised_before = concrete_.raise_count();
      status = interpreter_.step();
      if (status == Status::Raised) return status;
      if (strict && concrete_.raise_count() == raised_before) return refuse(site, segment);
    }
    BreakEntry& entry = engine_.journal().entry_for(segment, site.frames);
    ++entry.count;
    if (segment.graph_entry != nullptr && segment.graph_entry->summary.kernels > 0)
      ++entry.read_backs;
    if (kind == BreakKind::StepUnsupported || kind == BreakKind::SkipFrame ||
        kind == BreakKind::EngineBug) {
      engine_.journal().note_uncompiled(stack_, entry.reason);
      status = finish_function_uncompiled(kind == BreakKind::SkipFrame);
    } else if (kind != BreakKind::OperationRaises && segment.readout.empty()) {
      if (kind == BreakKind::Disabled || kind == BreakKind::Coroutine ||
          kind == BreakKind::TooDeep) {
        engine_.journal().note_uncompiled(stack_, entry.reason);
      }
      status = interpreter_.step();
    }
    entry.seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
    return status;
  }

  Status finish_function_uncompiled(bool compile_callees = false) {
    size_t depth = stack_.frames.size();
    while (depth > 1 && stack_.frames[depth - 1].code->origin == Origin::Engine) --depth;
    Status status = Status::Running;
    while (status == Status::Running && stack_.frames.size() >= depth) {
      if (compile_callees) compile_next_callee();
      status = step_interruptibly(interpreter_);
    }
    return status;
  }

  // If the next instruction calls a function or module of the user's, makes that a compiled call.
  void compile_next_callee() {
    const Instruction& next = stack_.frames.back().instruction();
    const bool spreads = next.op == Op::Apply && next.operand == known<"intrinsics.call_spread">();
    if (next.op != Op::Call && !spreads) return;
    auto callee = stack_.slots.end() - next.arg - (spreads ? 0 : 2);
    if (callee->is(absent())) ++callee;
    if (!nb::handle(known<"sources.is_worth_compiling">())(*callee).is(Py_True)) return;
    *callee =
        nb::cpp_function([this, target = *callee](const nb::args& args, const nb::kwargs& kwargs) {
          return Call(engine_, compilation_, target, args, kwargs).run();
        });
  }

  // The graph has changed nothing. Running its instructions in CPython raises eager's exception, in
  // eager's place, after the effects that come before it.
  Status recover(Site& site, const std::shared_ptr<Segment>& segment, RunResult result) {
    if (result == RunResult::Mispredicted) {
      std::erase(site.segments, segment);
      engine_.journal().drop_graph(segment->graph_entry);
      return Status::Running;
    }
    // CPython would meet PyTorch's own `cond`, which has other rules and wraps exceptions.
    if (segment->graph->summary().subgraphs > 0 && Engine::stance == Stance::Default) {
      engine_.journal().note_uncompiled(
          stack_, "a graph with cond() or while_loop() failed, so Python made their choices");
      subgraphs_failed_ = true;
      return Status::Running;
    }
    engine_.journal().note_uncompiled(
        stack_, result == RunResult::Declined
                    ? "a checkpoint is recomputing, and must stop where eager would"
                    : "an op in the graph refused its data, so the segment ran again in Python");
    const int raised_before = concrete_.raise_count();
    Status status = Status::Running;
    for (int64_t step = 0; step <= segment->steps && status == Status::Running &&
                           concrete_.raise_count() == raised_before;
         ++step) {
      status = interpreter_.step();
    }
    return status;
  }

  Status refuse(const Site& site, Segment& segment) {
    return refuse(engine_.journal().make_error(segment, site.frames));
  }

  // Raises the error from the compiled call. The live frames see a private BaseException instead,
  // so that their clean-up runs and their handlers cannot swallow it.
  Status refuse(const nb::object& error) {
    const nb::object signal = nb::handle(known<"exceptions.Abandoned">())();
    for (Status status = interpreter_.unwind(signal, false); status == Status::Running;) {
      const bool in_flight =
          std::ranges::find(stack_.slots, signal.ptr(), &nb::object::ptr) != stack_.slots.end();
      status = in_flight ? interpreter_.step() : interpreter_.unwind(signal, false);
    }
    interpreter_.outcome() = error;
    return Status::Raised;
  }

  Engine& engine_;
  Compilation& compilation_;
  uint64_t variant_;
  RealStack stack_;
  Concrete concrete_;
  Interpreter<Concrete> interpreter_;
  std::optional<BreakKind> last_break_;
  std::vector<int64_t> marked_sizes_;
  // The first makes the second true, for one segment.
  bool subgraphs_failed_ = false, decides_in_python_ = false;
};

}  // namespace

Strictness& error_on_break_setting() {
  thread_local Strictness setting = Strictness::Unset;
  return setting;
}

nb::object Engine::call(Compilation& compilation, nb::handle target, nb::handle args,
                        nb::handle kwargs) {
  const RunningCall running;
  const bool is_first = !std::exchange(compilation.was_called, true);
  if (stance == Stance::ForceEager || (stance == Stance::EagerThenCompile && is_first)) {
    journal_.note_uncompiled({}, "the stance asks for an eager call");
    return checked(
        PyObject_Call(target.ptr(), args.ptr(), kwargs.is_none() ? nullptr : kwargs.ptr()));
  }
  return Call(*this, compilation, target, args, kwargs).run();
}

bool Engine::is_running() { return calls_in_this_thread > 0; }

void Engine::reset() {
  cache_.clear();
  if (history_) return;
  journal_.clear();
  if (calls_in_all_threads == 0) forget_dead_code();
}

void Engine::remember(const std::shared_ptr<Segment>& segment) {
  if (history_ && segment->graph_entry != nullptr) history_->push_back(segment);
}

std::vector<std::shared_ptr<Segment>> Engine::all_segments() {
  return history_ ? *history_ : cache_.all_segments();
}

nb::object resume_concretely(Journal& journal, nb::handle state, nb::handle value,
                             nb::handle error) {
  const std::span<PyObject* const> saved = tuple_items(state.ptr());
  RealStack stack;
  stack.frames.push_back({&code_of(saved[0]), nb::cast<int32_t>(nb::handle(saved[1])), 0});
  for (PyObject* slot : saved.subspan(2)) stack.slots.push_back(nb::borrow(slot));
  stack.slots.insert(stack.slots.end(), {nb::borrow(value), nb::borrow(error)});
  journal.note_uncompiled(stack, "a generator was resumed from outside compiled code");

  Concrete concrete(stack);
  Interpreter interpreter(concrete, stack);
  Status status = Status::Running;
  while (status == Status::Running) status = step_interruptibly(interpreter);
  return conclude(status, std::move(interpreter.outcome()));
}

}  // namespace vkc
