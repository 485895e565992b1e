#include "core/trace/record/recorder.h"

#include <format>

#include "core/trace/bytecode/jumps.h"
#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

// Deeper calls run in CPython, which also has the say on RecursionError.
constexpr size_t kMaxFrames = 400;

Value* exception_field(Recorder& r, Value* exception, PyObject* name) {
  return field(r, exception, find_in_type(as_type(PyExc_BaseException), name));
}

void set_exception_field(Recorder& r, Value* exception, PyObject* name, Value* value) {
  set_field(r, exception, find_in_type(as_type(PyExc_BaseException), name), value);
}

}  // namespace

Recorder::Recorder(Segment& segment, const RealStack& entry, const RecordOptions& options)
    : Heap(segment.tape, options.library), segment_(segment), options_(options) {
  stack_.frames = entry.frames;
  for (const nb::object& object : entry.slots) {
    const Reg reg = new_register();
    stack_.slots.push_back(in_register(object, reg, mix(1, reg)));
  }
  for (const Frame& frame : stack_.frames) use_own_namespace(frame);
}

// A stand-in always has the same globals, which nothing changes: its reads of them need no guards.
void Recorder::use_own_namespace(const Frame& frame) {
  if (frame.code->origin != Origin::Engine) return;
  for (const size_t slot : {kGlobals, kBuiltins}) {
    stack_.slots[frame.base + slot] = constant(stack_.slots[frame.base + slot]->ptr());
  }
}

CallResult Recorder::call(Value* callee, Values arguments, PyObject* keywords, Value*& result) {
  try {
    result = vkc::call(*this, callee, {arguments, keywords});
    return result == &entered_marker_ ? CallResult::Entered : CallResult::Returned;
  } catch (const Raised& raised) {
    result = raised.exception;
  }
  set_context(result, false);
  return CallResult::Raised;
}

Value* Recorder::enter(const Code& code, int32_t pc, std::vector<Value*> slots) {
  const size_t limit = std::min<size_t>(kMaxFrames, Py_GetRecursionLimit());
  if (stack_.frames.size() >= (code.origin == Origin::Engine ? 2 * limit : limit)) {
    if (code.origin == Origin::Engine) {
      std::string chain;
      for (const Frame& frame : std::span(stack_.frames).last(6)) {
        chain += " " + utf8(frame.code->raw()->co_qualname);
      }
      throw std::logic_error("stand-ins call each other without end:" + chain);
    }
    throw Break{BreakKind::TooDeep, std::format("calls are nested more than {} deep", limit)};
  }
  entered_code_ = &code;
  entered_pc_ = pc;
  entered_slots_ = std::move(slots);
  return &entered_marker_;
}

void Recorder::push_entered() {
  if (segment_.first_code == nullptr && entered_code_->origin == Origin::User) {
    segment_.first_code = entered_code_;
  }
  stack_.push(*entered_code_, entered_pc_, entered_slots_);
  use_own_namespace(stack_.frames.back());
}

bool Recorder::test(Value* condition, PyObject* object) {
  if (condition->number && condition->type == &PyBool_Type) {
    const Frame& frame = stack_.frames.back();
    if (const std::optional<bool> expected = asserted_truth(*frame.code, frame.pc)) {
      require(*this, condition, *expected);
      return *expected;
    }
  }
  return is(condition, object);
}

Value* Recorder::item(Value* tuple, int index) {
  return tuple->is_real() ? read(Step::Item, tuple, integer(index)) : tuple->parts[index];
}

Value* Recorder::handled() {
  for (size_t i = stack_.frames.size(); i-- > 0;) {
    Value* exception = stack_.slots[stack_.frames[i].base + kHandled];
    if (!is(exception, Py_None)) return exception;
  }
  return observe(known<"sys.exception">());
}

void Recorder::set_context(Value* exception, bool own_frame_only) {
  Value* context = own_frame_only ? stack_.slots[stack_.frames.back().base + kHandled] : handled();
  if (is(context, Py_None) || same(context, exception)) return;
  // Cut the chain where it would lead back to the exception.
  PyObject* name = interned<"__context__">();
  std::unordered_set<Value*> seen;
  for (Value* link = context; !is(link, Py_None) && seen.insert(canonical(link)).second;) {
    Value* next = exception_field(*this, link, name);
    if (same(next, exception)) {
      set_exception_field(*this, link, name, none());
      break;
    }
    link = next;
  }
  set_exception_field(*this, exception, name, context);
}

void Recorder::add_traceback(Value* exception, const Frame& frame) {
  PyObject* name = interned<"__traceback__">();
  const Instruction& at = frame.instruction();
  Value* next = exception_field(*this, exception, name);
  Value* entry = make(&PyTraceBack_Type, constant(known<"intrinsics.make_traceback">()),
                      {next, constant(frame.code->object.ptr()),
                       stack_.slots[frame.base + kGlobals], integer(at.offset), integer(at.line)});
  set_exception_field(*this, exception, name, entry);
}

GraphRecorder& Recorder::graph() {
  if (graph_ == nullptr) graph_ = options_.library.start_graph(segment_.symbols, options_.device);
  return *graph_;
}

std::string Recorder::describe(Value* value) const {
  if (value->tensor) return graph_->describe(*value->tensor);
  if (value->is_real()) return vkc::describe(value->ptr());
  return std::format("<{}>", utf8(checked(PyType_GetName(value->type))));
}

}  // namespace vkc
