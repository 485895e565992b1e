#include "core/trace/concrete/visible_frames.h"

namespace vkc {
namespace {

struct Descent {
  const RealStack& stack;
  size_t next;
  Callback operation;
};

thread_local Descent* current_descent = nullptr;

PyObject* descend(PyObject* /*self*/, PyObject* /*unused*/);

// A code object that does nothing but call `descend`, on the frame's line.
PyObject* stub_for(const Frame& frame) {
  static PyMethodDef definition{"descend", descend, METH_NOARGS, nullptr};
  const int line = frame.instruction().line;
  nb::object& stub = frame.code->stubs[line];
  if (!stub.is_valid()) {
    stub = nb::steal(PyObject_CallFunction(known<"make_stub">(), "OiN", frame.code->object.ptr(),
                                           line, PyCFunction_New(&definition, nullptr)));
  }
  return stub.ptr();
}

nb::object variables_of(const RealStack& stack, const Frame& frame) {
  nb::object variables = nb::steal(PyDict_New());
  const Code& code = *frame.code;
  for (size_t i = 0; variables.is_valid() && i < code.variables.size(); ++i) {
    PyObject* value = stack.slots[frame.base + kFirstLocal + i].ptr();
    if (code.is_cell[i] && PyCell_Check(value)) value = PyCell_GET(value);
    if (value == nullptr || value == absent()) continue;
    if (PyDict_SetItem(variables.ptr(), code.variables[i].ptr(), value) < 0) return {};
  }
  return variables;
}

PyObject* descend(PyObject* /*self*/, PyObject* /*unused*/) {
  Descent& descent = *current_descent;
  while (descent.next < descent.stack.frames.size()) {
    const Frame& frame = descent.stack.frames[descent.next++];
    if (frame.code->origin == Origin::Engine) continue;
    PyObject* stub = stub_for(frame);
    if (stub == nullptr) return nullptr;
    const nb::object variables = variables_of(descent.stack, frame);
    if (!variables.is_valid()) return nullptr;
    return PyEval_EvalCode(stub, descent.stack.slots[frame.base + kGlobals].ptr(), variables.ptr());
  }
  descent.operation.run(descent.operation.context);
  Py_RETURN_NONE;
}

}  // namespace

bool run_under_frames(const RealStack& stack, Callback operation) {
  Descent descent{stack, 0, operation};
  Descent* outer = std::exchange(current_descent, &descent);
  const nb::object done = nb::steal(descend(nullptr, nullptr));
  current_descent = outer;
  return done.is_valid();
}

}  // namespace vkc
