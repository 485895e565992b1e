#include "core/trace/concrete/concrete.h"

#include "core/trace/concrete/visible_frames.h"

namespace vkc {
namespace {

static_assert(sizeof(nb::object) == sizeof(PyObject*));

std::span<PyObject* const> pointers(std::span<nb::object> objects) {
  return {reinterpret_cast<PyObject* const*>(objects.data()), objects.size()};
}

// Makes an exception the one that `sys.exception()` gives and new exceptions chain to.
class Handling {
 public:
  explicit Handling(PyObject* exception) : active_(exception != nullptr) {
    if (!active_) return;
    outer_ = nb::steal(PyErr_GetHandledException());
    PyErr_SetHandledException(exception);
  }
  ~Handling() {
    if (active_) PyErr_SetHandledException(outer_.ptr());
  }
  Handling(const Handling&) = delete;
  Handling& operator=(const Handling&) = delete;

 private:
  bool active_;
  nb::object outer_;
};

// Stand-ins that CPython ran have left entries that the same program would not have without them.
void hide_engine_frames(PyObject* exception) {
  if (nb::steal(PyException_GetTraceback(exception)).is_valid()) {
    nb::object cleaned = nb::steal(PyObject_CallOneArg(known<"policy.hide_frames">(), exception));
    PyErr_Clear();  // only a full call stack can stop it, and the exception matters more
  }
}

}  // namespace

CallResult Concrete::call(const Slot& callee, std::span<Slot> arguments, PyObject* keywords,
                          Slot& result) {
  CallResult how = CallResult::Returned;
  const Handling handling(handled());
  const auto operation = [&] {
    const size_t named = keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0;
    result = nb::steal(PyObject_Vectorcall(callee.ptr(), pointers(arguments).data(),
                                           arguments.size() - named, keywords));
    if (result.is_valid()) return;
    result = nb::steal(PyErr_GetRaisedException());
    how = CallResult::Raised;
  };
  if (!run_under_frames(stack_, operation)) {
    result = nb::steal(PyErr_GetRaisedException());
    PyException_SetTraceback(result.ptr(), Py_None);
    return CallResult::Raised;
  }
  if (how == CallResult::Raised) {
    ++raise_count_;
    hide_engine_frames(result.ptr());
  }
  return how;
}

nb::object Concrete::tuple(std::span<Slot> items) { return tuple_of(pointers(items)); }

nb::object Concrete::item(const Slot& tuple, int index) {
  return nb::borrow(PyTuple_GET_ITEM(tuple.ptr(), index));
}

PyObject* Concrete::handled() const {
  for (size_t i = stack_.frames.size(); i-- > 0;) {
    const Slot& exception = stack_.slots[stack_.frames[i].base + kHandled];
    if (!exception.is_none()) return exception.ptr();
  }
  return nullptr;
}

void Concrete::set_context(const Slot& exception, bool own_frame_only) {
  if (own_frame_only && stack_.slots[stack_.frames.back().base + kHandled].is_none()) return;
  const Handling handling(handled());
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  PyErr_Clear();
}

void Concrete::add_traceback(const Slot& exception, const Frame& frame) {
  const nb::object next = nb::steal(PyException_GetTraceback(exception.ptr()));
  const Instruction& at = frame.instruction();
  const nb::object entry = make_traceback(next.is_valid() ? next : nb::none(), frame.code->object,
                                          stack_.slots[frame.base + kGlobals], at.offset, at.line);
  PyException_SetTraceback(exception.ptr(), entry.ptr());
}

nb::object make_traceback(nb::handle next, nb::handle code, nb::handle globals, int offset,
                          int line) {
  const nb::object frame = checked(reinterpret_cast<PyObject*>(PyFrame_New(
      PyThreadState_Get(), reinterpret_cast<PyCodeObject*>(code.ptr()), globals.ptr(), nullptr)));
  return nb::handle(&PyTraceBack_Type)(next, frame, offset, line);
}

Status step_interruptibly(Interpreter<Concrete>& interpreter) {
  if (PyErr_CheckSignals() == 0) return interpreter.step();
  return interpreter.unwind(nb::steal(PyErr_GetRaisedException()), true);
}

nb::object conclude(Status status, nb::object outcome) {
  if (status == Status::Returned) return outcome;
  PyErr_SetRaisedException(outcome.release().ptr());
  throw nb::python_error();
}

}  // namespace vkc
