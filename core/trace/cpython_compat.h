#pragma once

// Everything that differs between CPython versions, or lies outside the stable C API, apart from
// the bytecode itself.

#include <Python.h>
#include <frameobject.h>

namespace vkc {

// Borrowed, or null. Searches the MRO through CPython's own method cache.
inline PyObject* find_in_type(PyTypeObject* type, PyObject* name) {
  return _PyType_Lookup(type, name);
}

// The C function behind a slot wrapper such as `object.__getattribute__`, or null.
inline void* wrapped_slot(PyObject* object) {
  if (!Py_IS_TYPE(object, &PyWrapperDescr_Type)) return nullptr;
  return reinterpret_cast<PyWrapperDescrObject*>(object)->d_wrapped;
}

inline bool has_instance_dict(PyTypeObject* type) {
  return type->tp_dictoffset != 0 || PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT);
}

}  // namespace vkc
