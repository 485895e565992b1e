#include "core/trace/intrinsics.h"

#include "core/trace/concrete/concrete.h"
#include "core/trace/engine.h"
#include "core/trace/record/models/models.h"
#include "core/trace/running_entry.h"

namespace vkc {
namespace {

using nb::handle;
using nb::object;

// The arguments are a call's two callee slots, its iterable and its dict. Being native, it puts no
// frame between the callee and its caller.
PyObject* call_spread(PyObject* /*module*/, PyObject* const* args, Py_ssize_t /*count*/) {
  PyObject* callee = args[0] != absent() ? args[0] : args[1];
  if (Py_TYPE(args[2])->tp_iter == nullptr && PySequence_Check(args[2]) == 0) {
    return PyObject_CallFunctionObjArgs(known<"instructions.reject_spread">(), callee, args[2],
                                        nullptr);
  }
  const object positional = nb::steal(PySequence_Tuple(args[2]));
  if (!positional.is_valid()) return nullptr;
  return PyObject_Call(callee, positional.ptr(), args[3] != Py_None ? args[3] : nullptr);
}

// Deletes when `value` is absent.
void write_field(handle target, handle descriptor, handle value) {
  PyObject* assigned = value.ptr() != absent() ? value.ptr() : nullptr;
  if (assigned == nullptr &&
      checked(read(Step::Field, target.ptr(), descriptor.ptr())).is(absent()))
    return;
  if (Py_TYPE(descriptor.ptr())->tp_descr_set(descriptor.ptr(), target.ptr(), assigned) < 0) {
    throw nb::python_error();
  }
}

// The descriptor that a bound native method came from, or None for a free function.
object unbind(handle method) {
  if (!PyCFunction_Check(method.ptr())) {
    return nb::borrow(
        find_in_type(as_type(method.attr("__objclass__").ptr()), method.attr("__name__").ptr()));
  }
  PyObject* self = PyCFunction_GET_SELF(method.ptr());
  if (self == nullptr || PyModule_Check(self)) return nb::none();
  const PyMethodDef* definition = reinterpret_cast<PyCFunctionObject*>(method.ptr())->m_ml;
  const object name = nb::steal(PyUnicode_InternFromString(definition->ml_name));
  for (PyObject* owner : {as_object(Py_TYPE(self)), self}) {
    if (!PyType_Check(owner)) continue;
    for (PyObject* base : tuple_items(as_type(owner)->tp_mro)) {
      PyObject* found = find_in_type(as_type(base), name.ptr());
      if (found != nullptr &&
          (Py_IS_TYPE(found, &PyMethodDescr_Type) || Py_IS_TYPE(found, &PyClassMethodDescr_Type)) &&
          reinterpret_cast<PyMethodDescrObject*>(found)->d_method == definition) {
        return nb::borrow(found);
      }
    }
  }
  return nb::none();
}

object bind_native(handle descriptor, handle self) {
  const bool on_class = Py_IS_TYPE(descriptor.ptr(), &PyClassMethodDescr_Type);
  return checked(Py_TYPE(descriptor.ptr())
                     ->tp_descr_get(descriptor.ptr(), on_class ? nullptr : self.ptr(),
                                    on_class ? self.ptr() : self.type().ptr()));
}

// What `super` finds: the attribute in the classes that follow `start` in the MRO of `type`.
object find_after(handle type, handle start, handle name) {
  const std::span<PyObject* const> order = tuple_items(as_type(type.ptr())->tp_mro);
  bool passed = false;
  for (PyObject* base : order) {
    if (passed) {
      const object attributes = checked(PyType_GetDict(as_type(base)));
      if (PyObject* found = PyDict_GetItem(attributes.ptr(), name.ptr())) return nb::borrow(found);
    }
    passed |= base == start.ptr();
  }
  return nb::borrow(absent());
}

// A container's keys or items in order, whatever its class overrides.
object listing(handle container) {
  for (PyTypeObject* base :
       {&PyODict_Type, &PyDict_Type, &PySet_Type, &PyFrozenSet_Type, deque_type()}) {
    if (PyObject_TypeCheck(container.ptr(), base)) {
      return checked(PySequence_Tuple(checked(base->tp_iter(container.ptr())).ptr()));
    }
  }
  throw nb::type_error("not a built-in container");
}

// Whether closing a generator that is suspended at `pc` would run any of its code.
bool in_try(handle code_object, int pc) {
  if (code_object.is(known<"library.SEQUENCE_ITERATION">())) return false;
  const Code& code = code_of(code_object.ptr());
  const int32_t handler = code.instructions[pc].handler;
  return handler >= 0 && code.instructions[code.handlers[handler].target].operand !=
                             known<"exceptions.leave_generator">();
}

}  // namespace

void define_intrinsics(nb::module_& module, Journal& (*journal)()) {
  // NOLINTNEXTLINE(bugprone-casting-through-void): how the C API takes a METH_FASTCALL function
  static PyMethodDef spread{"call_spread",
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call_spread)),
                            METH_FASTCALL, nullptr};
  module.attr("call_spread") = checked(PyCFunction_New(&spread, nullptr));
  // Stand-ins keep this one in variables and containers, where the engine's own would mean a gap.
  module.attr("ABSENT") = handle(&PyBaseObject_Type)();

  const auto any = nb::arg().none();
  module.def("write_field", write_field, any, any, any);
  module.def("unbind", unbind);
  module.def("bind_native", bind_native, any, any);
  module.def("find_after", find_after);
  module.def("listing", listing);
  module.def("in_try", in_try);
  module.def("make_traceback", make_traceback, any, any, any, any, any);
  module.def("is_flat", [](handle container) {
    PyTypeObject* type = Py_TYPE(container.ptr());
    return (PyTuple_Check(container.ptr()) || type == &PyList_Type || type == &PyDict_Type ||
            PyAnySet_CheckExact(container.ptr())) &&
           is_flat(container.ptr());
  });
  module.def("instance_dict",
             [](handle owner) { return checked(read(Step::InstanceDict, owner.ptr(), nullptr)); });
  module.def(
      "special",
      [](handle owner, handle name) {
        PyObject* found = find_in_type(Py_TYPE(owner.ptr()), name.ptr());
        return nb::borrow(found != nullptr ? found : known<"intrinsics.ABSENT">());
      },
      any, any);
  module.def("is_empty", [](handle slot) { return slot.is(absent()); }, any);
  module.def("type_name", [](handle owner) { return Py_TYPE(owner.ptr())->tp_name; }, any);
  module.def("set_stress_interval", [](int64_t steps) { stress_interval() = steps; });
  module.def("running_entry", RunningEntry::entry);
  module.def("first_node_number", RunningEntry::first_node);
  module.def("error_on_break", [] { return static_cast<int>(error_on_break_setting()); });
  module.def("set_error_on_break",
             [](uint8_t setting) { error_on_break_setting() = static_cast<Strictness>(setting); });
  module.def(
      "resume",
      [journal](handle state, handle value, handle error) {
        return resume_concretely(journal(), state, value, error);
      },
      any, any, any);
}

}  // namespace vkc
