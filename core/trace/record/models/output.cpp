// Printing, logging and warnings are put off until the graph has run, wherever the traced code
// could not tell. `_standins/output.py` knows which streams and handlers allow that.

#include <format>

#include "core/trace/concrete/concrete.h"
#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

// Makes a call beneath stub frames. It is given each frame's globals, the callee and the arguments.
class Emitter {
 public:
  Emitter(std::vector<Frame> frames, PyObject* keywords)
      : frames_(std::move(frames)), keywords_(nb::borrow(keywords)) {}

  void operator()(const nb::args& args) const {
    const std::span<PyObject* const> given = tuple_items(args.ptr());
    RealStack stack;
    for (size_t i = 0; i < frames_.size(); ++i) {
      std::vector slots(frames_[i].code->stack_base(), nb::borrow(absent()));
      slots[kGlobals] = nb::borrow(given[i]);
      slots[kHandled] = nb::none();
      stack.push(*frames_[i].code, frames_[i].pc, slots);
    }
    std::vector<nb::object> call;
    for (PyObject* object : given.subspan(frames_.size())) call.push_back(nb::borrow(object));
    nb::object result;
    const CallResult how =
        Concrete(stack).call(call[0], std::span(call).subspan(1), keywords_.ptr(), result);
    if (how == CallResult::Raised) conclude(Status::Raised, std::move(result));
  }

 private:
  std::vector<Frame> frames_;
  nb::object keywords_;
};

// One call that prints, logs or warns.
class Output {
 public:
  Output(Recorder& r, PyObject* callee, std::string name)
      : r_(r), callee_(callee), name_(std::move(name)) {
    if (r.branch != 0) refuse("it is inside a branch");
  }

  [[noreturn]] void refuse(std::string_view why) const {
    throw Break{BreakKind::InputOutput, std::format("call to {}(): {}", name_, why)};
  }

  // True while tracing again, up to a later call that has raised.
  bool was_made() {
    const std::optional<size_t> failed = r_.options().failed_output;
    if (!failed) return false;
    if (r_.output.size() == *failed) throw Cut{};
    r_.output.emplace_back();
    return true;
  }

  // The survey is a guard, and the call comes before the other effects. So both see the state that
  // the segment began with, and neither may depend on anything that it has changed.
  void check_destination(PyObject* survey, Values subjects) {
    for (Value* subject : subjects) {
      if (!subject->is_real()) refuse(r_.describe(subject) + " may run the program's code");
    }
    std::vector<Value*> question{r_.constant(survey)};
    question.insert(question.end(), subjects.begin(), subjects.end());
    Value*& findings = r_.surveys[question];
    if (findings == nullptr) findings = r_.try_compute(survey, {subjects}, true);
    if (findings == nullptr) {
      if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
      PyErr_Clear();
      refuse("its stream or handler is not in order");
    }
    for (Value* read : elements(r_, r_.item(findings, 1))) {
      if (r_.canonical(read)->mutated) throw Cut{};
    }
    if (PyObject* obstacle = r_.pin(r_.item(findings, 0)); obstacle != Py_None) {
      refuse(utf8(obstacle));
    }
    for (Value* list : elements(r_, r_.item(findings, 2))) {
      Value* earlier = r_.find_canonical(list->ptr());
      if (earlier != nullptr && earlier->stale && r_.same(list, earlier)) continue;
      if (r_.canonical(list)->mutated) throw Cut{};
      appended_to_.push_back(r_.canonical(list));
    }
  }

  std::vector<Value*> keep(Values values) {
    for (Value* value : values) {
      if (!is_showable(r_, value)) {
        refuse(std::format("turning {} into text may run the program's code", r_.describe(value)));
      }
    }
    r_.graph().keep_undoable();
    r_.segment().is_undoable = true;
    std::vector<Value*> kept;
    for (Value* value : values) kept.push_back(keep_for_showing(r_, value));
    return kept;
  }

  Value* add(Args args) {
    std::vector<Frame> frames;
    std::vector<Value*> arguments;
    for (const Frame& frame : r_.stack().frames) {
      // `print` does not look at its callers.
      if (frame.code->origin == Origin::Engine || callee_ == known<"print">()) continue;
      frames.push_back(frame);
      arguments.push_back(r_.stack().slots[frame.base + kGlobals]);
    }
    arguments.push_back(r_.constant(callee_));
    arguments.insert(arguments.end(), args.all.begin(), args.all.end());
    const nb::object emitter = nb::cpp_function(Emitter(std::move(frames), args.keywords));
    r_.output.push_back({r_.constant(emitter.ptr()), std::move(arguments)});
    for (Value* list : appended_to_) list->mutated = list->stale = true;
    return r_.none();
  }

 private:
  Recorder& r_;
  PyObject* callee_;
  std::string name_;
  std::vector<Value*> appended_to_;
};

// Null if it is not given.
Value* argument(Args args, size_t position, PyObject* keyword) {
  for (size_t i = args.size(); i < args.all.size(); ++i) {
    if (PyUnicode_Compare(PyTuple_GET_ITEM(args.keywords, i - args.size()), keyword) == 0) {
      return args[i];
    }
  }
  return position < args.size() ? args[position] : nullptr;
}

Value* print(Recorder& r, Args args) {
  Output output(r, known<"print">(), "print");
  PyObject* file = interned<"file">();
  Value* stream = argument(args, args.size(), file);
  if (stream == nullptr || r.is(stream, Py_None)) {
    stream =
        dict_get(r, r.observe(known<"output.sys_namespace">()), r.constant(interned<"stdout">()));
    if (stream == nullptr) leave_error_to_cpython("sys.stdout is missing");
    if (r.is(stream, Py_None)) output.refuse("sys.stdout is None");
  }
  if (output.was_made()) return r.none();
  output.check_destination(known<"output.survey_stream">(), std::span(&stream, 1));

  std::vector<Value*> values(args.all.begin(),
                             args.all.begin() + static_cast<ptrdiff_t>(args.size()));
  std::vector<PyObject*> names;
  for (size_t i = args.size(); i < args.all.size(); ++i) {
    PyObject* name = PyTuple_GET_ITEM(args.keywords, i - args.size());
    if (PyUnicode_Compare(name, file) == 0) continue;
    names.push_back(name);
    values.push_back(args[i]);
  }
  values = output.keep(values);
  names.push_back(file);
  values.push_back(stream);
  return output.add({values, tuple_of(names).ptr()});
}

// Logger._log(self, level, msg, args, exc_info, ...), which every enabled logging call comes to.
Value* log(Recorder& r, Args args) {
  if (args.size() < 2) return nullptr;
  Output output(r, known<"output.Logger._log">(), "Logger.log");
  if (Value* exception = argument(args, 4, interned<"exc_info">())) {
    if (!r.is(exception, Py_None) && !r.is(exception, Py_False)) {
      output.refuse("it formats an exception");
    }
  }
  if (output.was_made()) return r.none();
  if (r.has_changed_a_type()) throw Cut{};  // such as a handler's `terminator`
  output.check_destination(known<"output.survey_logger">(), args.all.first(2));
  std::vector<Value*> values = output.keep(args.all.subspan(1));
  values.insert(values.begin(), args[0]);
  return output.add({values, args.keywords});
}

Value* warn(Recorder& r, Args args) {
  Output output(r, known<"output.warnings.warn">(), "warnings.warn");
  if (output.was_made()) return r.none();
  Value* message = argument(args, 0, interned<"message">());
  Value* category = argument(args, 1, interned<"category">());
  std::vector<Value*> values(args.all.begin(), args.all.end());
  // A warning that was made for this call is made again from its arguments.
  const bool is_instance = args.size() > 0 && !message->is_real() &&
                           message->attributes == nullptr &&
                           r.is_instance(message, as_type(PyExc_Warning));
  if (is_instance) {
    category = r.constant(message->type);
    values[0] = field<"args">(r, message);
  }
  if (category == nullptr) category = r.none();
  output.check_destination(known<"output.survey_warning">(), std::span(&category, 1));
  values = output.keep(values);
  if (is_instance) {
    values[0] =
        r.make(message->type, r.constant(known<"output.make_warning">()), {category, values[0]});
  }
  return output.add({values, args.keywords});
}

}  // namespace

void call_for_warning(Recorder& r, PyObject* callee, Value* argument) {
  Output output(r, callee, callable_name(callee));
  if (output.was_made()) return;
  Value* category = r.none();
  output.check_destination(known<"output.survey_warning">(), std::span(&category, 1));
  output.add({std::span(&argument, 1)});
}

void add_output_models(ModelTable& table) {
  table.add("print", print);
  table.add("output.Logger._log", log);
  table.add("output.warnings.warn", warn);
}

}  // namespace vkc
