#include "python/builtin/size.h"

namespace vkc::builtin {
namespace {

// Takes over a tuple, or passes anything else on.
PyObject* as_size(PyObject* result) {
  if (result == nullptr || !PyTuple_Check(result)) return result;
  const nb::object owned = nb::steal(result);
  return PyObject_CallOneArg(size_type().ptr(), result);
}

PyObject* make_size(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  nb::object size = nb::steal(PyTuple_Type.tp_new(type, args, kwargs));
  for (Py_ssize_t i = 0; size && i < PyTuple_GET_SIZE(size.ptr()); ++i) {
    PyObject* integer = PyNumber_Index(PyTuple_GET_ITEM(size.ptr(), i));
    if (integer == nullptr || PyTuple_SetItem(size.ptr(), i, integer) != 0) return nullptr;
  }
  return size.release().ptr();
}

PyObject* describe_size(PyObject* self) {
  const nb::object items = nb::steal(PySequence_List(self));
  return items ? PyUnicode_FromFormat("torch.Size(%R)", items.ptr()) : nullptr;
}

PyObject* subscript(PyObject* self, PyObject* key) {
  return as_size(PyTuple_Type.tp_as_mapping->mp_subscript(self, key));
}

PyObject* join(PyObject* left, PyObject* right) {
  if (!PyTuple_Check(left) || !PyTuple_Check(right)) Py_RETURN_NOTIMPLEMENTED;
  return as_size(PyTuple_Type.tp_as_sequence->sq_concat(left, right));
}

PyObject* count_elements(PyObject* self, PyObject* /*unused*/) {
  nb::object count = nb::steal(PyLong_FromLong(1));
  for (PyObject* size : tuple_items(self)) {
    if (count) count = nb::steal(PyNumber_Multiply(count.ptr(), size));
  }
  return count.release().ptr();
}

}  // namespace

nb::handle size_type() {
  static PyNumberMethods as_number{.nb_add = join};
  static PyMappingMethods as_mapping{.mp_subscript = subscript};
  static PyMethodDef methods[] = {{"numel", count_elements, METH_NOARGS}, {}};
  static PyTypeObject type{.ob_base = PyVarObject_HEAD_INIT(nullptr, 0)  //
                                          .tp_name = "torch.Size",
                           .tp_repr = describe_size,
                           .tp_as_number = &as_number,
                           .tp_as_mapping = &as_mapping,
                           .tp_flags = Py_TPFLAGS_DEFAULT,
                           .tp_methods = static_cast<PyMethodDef*>(methods),
                           .tp_base = &PyTuple_Type,
                           .tp_new = make_size};
  if (PyType_Ready(&type) != 0) throw nb::python_error();
  return as_object(&type);
}

}  // namespace vkc::builtin
