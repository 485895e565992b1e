#include "core/trace/engine.h"

#include <chrono>

#include "core/trace/concrete/concrete.h"
#include "core/trace/record/recorder.h"

namespace vkc {
namespace {

uint64_t variant_of(const CompileOptions& options, PyObject* target) {
  if (PyMethod_Check(target)) target = PyMethod_GET_FUNCTION(target);
  const void* kind =
      PyFunction_Check(target) ? PyFunction_GET_CODE(target) : as_object(Py_TYPE(target));
  const uint64_t device = mix(reinterpret_cast<uintptr_t>(options.device.get()),
                              options.dynamic ? 1 + static_cast<int>(*options.dynamic) : 0);
  return mix(device, reinterpret_cast<uintptr_t>(kind));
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
        status = run_next_segment();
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

  Status run_next_segment() {
    const std::shared_ptr<Site> site = engine_.cache().site(variant_, stack_.frames);
    for (size_t i = 0; i < site->segments.size(); ++i) {
      const std::shared_ptr<Segment> segment = site->segments[i];
      if (const std::optional<Status> status = attempt(*site, segment, i)) return *status;
    }
    const std::shared_ptr<Segment> segment = trace(*site);
    if (segment == nullptr) return finish_function_uncompiled();
    if (const std::optional<Status> status = attempt(*site, segment, 0)) return *status;
    // Another thread has changed something since it was read.
    std::erase(site->segments, segment);
    engine_.journal().note_uncompiled(stack_, "state changed while it was being traced: " +
                                                  explain_failed_guard(*segment, stack_));
    return interpreter_.step();
  }

  // Null if the engine failed.
  std::shared_ptr<Segment> trace(Site& site) {
    const CompileOptions& options = compilation_.options;
    Compilation::Visits& visits = compilation_.visits[site.id];
    const bool keep = visits.traces < Engine::recompile_limit;
    const std::string cause = visits.traces > 0 && !site.segments.empty()
                                  ? explain_failed_guard(*std::shared_ptr(site.segments[0]), stack_)
                                  : "";
    std::shared_ptr<Segment> segment;
    try {
      segment = record_segment(stack_, {engine_.library(), options.device, options.dynamic,
                                        visits.history, engine_.journal().torch_compile()});
    } catch (const std::logic_error& error) {
      engine_.journal().note_engine_bug(stack_, error.what());
      return nullptr;
    }
    Journal& journal = engine_.journal();
    journal.note_device(options.device_name);
    if (!cause.empty()) journal.note_recompile(stack_, *segment, cause, !keep);
    if (keep || visits.overflow == nullptr)
      segment->graph_entry = journal.add_graph(*segment, stack_);
    if (keep) {
      ++visits.traces;
      site.add(segment);
    } else if (visits.overflow == nullptr) {
      visits.overflow = segment->graph_entry;
    } else if (segment->graph != nullptr && segment->graph->summary().ops > 0) {
      segment->graph_entry = visits.overflow;
    }
    return segment;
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
        strict = compilation_.options.fullgraph || run[segment->error_on_break] == Py_True;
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
    switch (segment->exit) {
      case Exit::Break: return take_break(site, *segment, strict);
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
    if (kind == BreakKind::StepUnsupported || kind == BreakKind::SkipFrame ||
        kind == BreakKind::EngineBug) {
      engine_.journal().note_uncompiled(stack_, entry.reason);
      status = finish_function_uncompiled();
    } else if (kind != BreakKind::OperationRaises) {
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

  Status finish_function_uncompiled() {
    size_t depth = stack_.frames.size();
    while (depth > 1 && stack_.frames[depth - 1].code->origin == Origin::Engine) --depth;
    Status status = Status::Running;
    while (status == Status::Running && stack_.frames.size() >= depth)
      status = step_interruptibly(interpreter_);
    return status;
  }

  // The graph has changed nothing. Running its instructions in CPython raises eager's exception, in
  // eager's place, after the effects that come before it.
  Status recover(Site& site, const std::shared_ptr<Segment>& segment, RunResult result) {
    if (result == RunResult::Mispredicted) {
      std::erase(site.segments, segment);
      engine_.journal().drop_graph(segment->graph_entry);
      return Status::Running;
    }
    engine_.journal().note_uncompiled(
        stack_, "an op in the graph refused its data, so the segment ran again in Python");
    const int raised_before = concrete_.raise_count();
    Status status = Status::Running;
    for (int64_t step = 0; step <= segment->steps && status == Status::Running &&
                           concrete_.raise_count() == raised_before;
         ++step) {
      status = interpreter_.step();
    }
    return status;
  }

  // Raises Unsupported from the compiled call. The live frames see a private BaseException instead,
  // so that their clean-up runs and their handlers cannot swallow it.
  Status refuse(const Site& site, Segment& segment) {
    const nb::object error = engine_.journal().make_error(segment, site.frames);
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
};

}  // namespace

bool& error_on_break_setting() {
  thread_local bool setting = false;
  return setting;
}

nb::object Engine::call(Compilation& compilation, nb::handle target, nb::handle args,
                        nb::handle kwargs) {
  return Call(*this, compilation, target, args, kwargs).run();
}

void Engine::reset() {
  cache_.clear();
  journal_.clear();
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
