#include "core/trace/record/torch_compile_watch.h"

#include <ranges>

#include "core/trace/record/recorder.h"
#include "core/trace/torch_compile_log.h"

namespace vkc {
namespace {

constexpr size_t kMaxArguments = 8;

// Native callables and keyword names, which live as long as the process.
const std::unordered_set<PyObject*>& watched() {
  static std::unordered_set<PyObject*>* table = nullptr;
  if (table == nullptr) {
    const nb::handle listed = known<"torch_compile.WATCHED">();
    auto* fresh = new std::unordered_set<PyObject*>;
    for (nb::handle object : listed) fresh->insert(object.ptr());
    table = fresh;
  }
  return *table;
}

// A Python function is known by its code.
PyObject* subject_of(const Value* callee) {
  if (callee == nullptr || !callee->is_real()) return Py_None;
  return PyFunction_Check(callee->ptr()) ? PyFunction_GET_CODE(callee->ptr()) : callee->ptr();
}

bool is_watched(PyObject* subject) {
  return PyCode_Check(subject) ? code_of(subject).is_watched : watched().contains(subject);
}

bool holds_tensor(const Value* value) {
  if (value->tensor) return true;
  if (value->type == &PyCell_Type && !value->fields.empty()) {
    const Value* contents = value->fields[0].value;
    return contents != nullptr && contents->type != &PyCell_Type && holds_tensor(contents);
  }
  if (value->is_real()) {
    return nb::handle(known<"torch_compile.holds_tensor">())(value->object).is(Py_True);
  }
  // The contents of a new container are not worth reading: they are nearly always tensors.
  return value->shadow.is_valid() || PyType_FastSubclass(value->type, Py_TPFLAGS_TUPLE_SUBCLASS);
}

// A `with` block keeps its manager's bound `__exit__` on the value stack.
PyObject* method_of(const Value* value) {
  if (!value->is_real()) {
    return value->type == &PyMethod_Type ? subject_of(value->parts[0]) : Py_None;
  }
  if (PyMethod_Check(value->ptr())) return PyMethod_GET_FUNCTION(value->ptr());
  return PyCFunction_Check(value->ptr()) ? value->ptr() : Py_None;
}

// TorchDynamo can read an input as a number, but not what the graph computes.
std::string describe_argument(const Recorder& r, Value* value, bool is_item = false) {
  if (value->is_real()) return r.describe(value);
  if (value->tensor) return "computed " + r.describe(value);
  if (value->type != &PyTuple_Type || is_item) return r.describe(value);
  std::string items;
  for (Value* item : value->parts | std::views::take(kMaxArguments)) {
    items += describe_argument(r, item, true) + ", ";
  }
  return "(" + items + ")";
}

nb::object name_of(PyObject* subject) {
  return nb::handle(known<"torch_compile.name_of">())(nb::handle(subject));
}

nb::object describe_frame(const Frame& frame, Values slots) {
  nb::list tensors;
  nb::list methods;
  if (frame.code->origin == Origin::User) {
    for (size_t i = 0; i < frame.code->variables.size(); ++i) {
      if (holds_tensor(slots[kFirstLocal + i])) {
        tensors.append(frame.code->variables[i]);
      }
    }
    for (const Value* value : slots.subspan(frame.code->stack_base())) {
      if (PyObject* method = method_of(value); method != Py_None) methods.append(name_of(method));
    }
  }
  const Instruction& at = frame.instruction();
  return nb::handle(known<"torch_compile.Place">())(
      frame.code->object, at.offset, at.line, frame.code->origin == Origin::User, tensors, methods);
}

// Logs the present call stack with its subject, unless that has been done before.
void note(Recorder& r, PyObject* subject, Args args, const Break* stop) {
  const Stack<Value*>& stack = r.stack();
  uint64_t key = stop != nullptr ? static_cast<uint64_t>(stop->kind) : 0;
  // The callee at a break may be a new object each time.
  key = mix(key, reinterpret_cast<uintptr_t>(stop != nullptr ? nullptr : subject));
  for (const Frame& frame : stack.frames) {
    if (frame.code->origin == Origin::Engine) continue;
    key = mix(key, reinterpret_cast<uintptr_t>(&frame.instruction()));
  }
  TorchCompileLog& log = r.options().torch_compile;
  if (!log.seen.insert(key).second) return;

  nb::list places;
  for (size_t i = 0; i < stack.frames.size(); ++i) {
    const Frame& frame = stack.frames[i];
    if (frame.code->origin == Origin::Engine) continue;
    const size_t end = i + 1 < stack.frames.size() ? stack.frames[i + 1].base : stack.slots.size();
    places.append(describe_frame(frame, Values(stack.slots).subspan(frame.base, end - frame.base)));
  }
  nb::dict arguments;
  const Values shown = args.all.first(std::min(args.all.size(), kMaxArguments));
  for (size_t i = 0; i < shown.size(); ++i) {
    const nb::object name = i < args.size()
                                ? nb::int_(i)
                                : nb::borrow(PyTuple_GET_ITEM(args.keywords, i - args.size()));
    arguments[name] = describe_argument(r, args[i]);
  }
  const nb::object sighting = nb::handle(known<"torch_compile.Sighting">())(
      places, name_of(subject), arguments, std::ranges::any_of(shown, holds_tensor),
      stop != nullptr ? static_cast<int>(stop->kind) : 0, stop != nullptr ? stop->reason : "");
  log.sightings.push_back(sighting);
}

}  // namespace

void TorchCompileWatch::note_call(Recorder& r, Value* callee, Args args) {
  last_callee_ = callee;
  last_arguments_.assign(args.all.begin(), args.all.end());
  last_keywords_ = nb::borrow(args.keywords);
  if (!callee->is_real()) return;
  PyObject* subject = subject_of(callee);
  if (is_watched(subject) ||
      (args.keywords != nullptr && std::ranges::any_of(tuple_items(args.keywords), is_watched))) {
    note(r, subject, args, nullptr);
  }
}

void TorchCompileWatch::note_break(Recorder& r, const Break& stop) {
  note(r, subject_of(last_callee_), {last_arguments_, last_keywords_.ptr()}, &stop);
}

}  // namespace vkc
