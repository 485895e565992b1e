#include "core/trace/python.h"

#include <ranges>

namespace vkc {

PyObject* absent() {
  static PyObject* const object = PyObject_CallNoArgs(as_object(&PyBaseObject_Type));
  return object;
}

PyObject* resolve(std::string_view dotted_name) {
  nb::object found;
  for (auto part : std::views::split(dotted_name, '.')) {
    nb::str name(part.data(), part.size());
    if (!found.is_valid()) {
      found = nb::module_::import_("vkcompile._known");
      if (!nb::hasattr(found, name)) found = nb::module_::import_("builtins");
    }
    found = found.attr(name);
  }
  return found.release().ptr();
}

nb::object tuple_of(std::span<PyObject* const> items) {
  nb::object tuple = checked(PyTuple_New(std::ssize(items)));
  for (Py_ssize_t i = 0; i < std::ssize(items); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, Py_NewRef(items[i]));
  }
  return tuple;
}

std::span<PyObject* const> tuple_items(PyObject* tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(PyTuple_GET_SIZE(tuple))};
}

std::string utf8(nb::handle text) {
  nb::object bytes = checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

std::string describe(PyObject* object) {
  if (object == absent()) return "nothing";
  return utf8(nb::handle(known<"describe">())(nb::handle(object)));
}

std::string callable_name(PyObject* callable) {
  return utf8(nb::handle(known<"callable_name">())(nb::handle(callable)));
}

}  // namespace vkc
