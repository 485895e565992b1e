#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "core/trace/cpython_compat.h"

namespace vkc {

namespace nb = nanobind;

// Owns the result of a C API call, or throws the error that it left.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline PyObject* as_object(PyTypeObject* type) { return reinterpret_cast<PyObject*>(type); }
inline PyTypeObject* as_type(PyObject* type) { return reinterpret_cast<PyTypeObject*>(type); }

// An unbound variable, a missing key or attribute, the end of an iterator. Programs never see it.
PyObject* absent();

// The object that a dotted name has in `vkcompile._known`, or among the builtins. Kept for good.
PyObject* resolve(std::string_view dotted_name);

template <size_t N>
struct Literal {
  char text[N];
  constexpr Literal(const char (&source)[N]) {  // NOLINT(google-explicit-constructor)
    std::copy_n(source, N, text);
  }
};

// `resolve`, done once. The GIL guards the cache: a C++ static's own lock could deadlock with it.
template <Literal Name>
PyObject* known() {
  static PyObject* object = nullptr;
  if (object == nullptr) object = resolve(Name.text);
  return object;
}

template <Literal Text>
PyObject* interned() {
  static PyObject* object = nullptr;
  if (object == nullptr) object = PyUnicode_InternFromString(Text.text);
  return object;
}

nb::object tuple_of(std::span<PyObject* const> items);
std::span<PyObject* const> tuple_items(PyObject* tuple);

// A str as UTF-8, with lone surrogates escaped.
std::string utf8(nb::handle text);

// A short description that runs none of the program's own code.
std::string describe(PyObject* object);
// The name that users know a callable by.
std::string callable_name(PyObject* callable);

}  // namespace vkc
