#include "python/builtin/natives.h"

#include <array>
#include <deque>
#include <stdexcept>
#include <utility>

#include "python/builtin/eager.h"

namespace vkc::builtin {
namespace {

using namespace nb::literals;

// An op of the table, unless there is an implementation: a callable, or a bool that never changes.
struct Native {
  std::string name;
  nb::object implementation;
  nb::object setter;
  const ops::Op* function = nullptr;
  const ops::Op* method = nullptr;
  PyMethodDef definition{};
  PyGetSetDef attribute{};
};

std::deque<Native>& natives() {
  static auto* const all = new std::deque<Native>;
  return *all;
}

template <typename Work>
PyObject* to_python(const Work& work) {
  try {
    return work().release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

// `self` is null for a function.
[[gnu::noinline]] PyObject* call_native(PyObject* self, PyObject* const* given, Py_ssize_t count,
                                        PyObject* names, const Native& native) {
  return to_python([&] {
    if (PyBool_Check(native.implementation.ptr())) return native.implementation;
    std::vector<PyObject*> arguments;
    if (self != nullptr) arguments.push_back(self);
    const size_t positional = arguments.size() + count;
    arguments.insert(arguments.end(), given,
                     given + count + (names != nullptr ? PyTuple_GET_SIZE(names) : 0));
    if (!native.implementation.is_none())
      return checked(
          PyObject_Vectorcall(native.implementation.ptr(), arguments.data(), positional, names));
    const bool is_method = self != nullptr;
    return run_eagerly(
        {&native.name, is_method ? native.method : native.function, is_method, arguments, names});
  });
}

// A method descriptor has no closure, so each native needs a C function of its own.
constexpr size_t kMaxNatives = 1280;
std::array<const Native*, kMaxNatives> numbered;

template <size_t Number>
PyObject* entry_point(PyObject* self, PyObject* const* given, Py_ssize_t count, PyObject* names) {
  return call_native(self, given, count, names, *numbered[Number]);
}

constexpr auto entry_points = []<size_t... Numbers>(std::index_sequence<Numbers...>) {
  return std::array<decltype(&entry_point<0>), kMaxNatives>{entry_point<Numbers>...};
}(std::make_index_sequence<kMaxNatives>());

PyObject* get_attribute(PyObject* self, void* native) {
  return call_native(self, nullptr, 0, nullptr, *static_cast<Native*>(native));
}

int set_attribute(PyObject* self, PyObject* value, void* native) {
  const nb::object done = nb::steal(to_python([&] {
    return static_cast<Native*>(native)->setter(nb::handle(self),
                                                nb::handle(value != nullptr ? value : Py_None));
  }));
  return done ? 0 : -1;
}

Native& add_native(const std::string& name, nb::object implementation) {
  const size_t number = natives().size();
  if (number == kMaxNatives) throw std::length_error("there are too many native callables");
  Native& native = natives().emplace_back(name, std::move(implementation));
  numbered[number] = &native;
  native.function = ops::op_table().find(name, false);
  native.method = ops::op_table().find(name, true);
  native.definition = {
      native.name.c_str(),
      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry_points[number])),
      METH_FASTCALL | METH_KEYWORDS};
  return native;
}

// Null unless the op or implementation is there.
nb::object make_function(Native& native) {
  if (native.function == nullptr && native.implementation.is_none()) return nb::none();
  return checked(PyCFunction_NewEx(&native.definition, nullptr, interned<"torch">()));
}

nb::object make_method(Native& native, const nb::type_object& owner) {
  if (native.method == nullptr && native.implementation.is_none()) return nb::none();
  return checked(PyDescr_NewMethod(as_type(owner.ptr()), &native.definition));
}

}  // namespace

void define_natives(nb::module_& module) {
  nb::class_<Native>(module, "Native")
      .def("function", make_function)
      .def("method", make_method)
      .def("class_method",
           [](Native& native, const nb::type_object& owner) {
             return checked(PyDescr_NewClassMethod(as_type(owner.ptr()), &native.definition));
           })
      .def(
          "attribute",
          [](Native& native, const nb::type_object& owner, nb::object setter) {
            if (native.method == nullptr && native.implementation.is_none())
              throw nb::key_error(native.name.c_str());
            native.attribute = {native.name.c_str(), get_attribute,
                                setter.is_none() ? nullptr : set_attribute, nullptr, &native};
            native.setter = std::move(setter);
            return checked(PyDescr_NewGetSet(as_type(owner.ptr()), &native.attribute));
          },
          "owner"_a, "setter"_a = nb::none());
  module.def("native", add_native, "name"_a, "implementation"_a = nb::none(),
             nb::rv_policy::reference);
  module.def("has_op",
             [](const std::string& name) { return ops::op_table().find(name, true) != nullptr; });
}

}  // namespace vkc::builtin
