// Attribute lookup and assignment, with descriptors.

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

// What a lookup came to: a value, a call that will give it, or nothing.
struct Found {
  Value* value = nullptr;
  Value* getter = nullptr;
  std::vector<Value*> arguments;

  bool missing() const { return value == nullptr && getter == nullptr; }
  Value* take(Recorder& r) const {
    return getter != nullptr ? call(r, getter, {arguments}) : value;
  }
};

bool is_field_descriptor(PyTypeObject* type) {
  return type == &PyMemberDescr_Type || type == &PyGetSetDescr_Type;
}

PyTypeObject* tuple_getter_type() { return as_type(known<"collections._tuplegetter">()); }

bool is_data_descriptor(Recorder& r, Value* attribute) {
  return r.special(attribute, interned<"__set__">()) != nullptr ||
         r.special(attribute, interned<"__delete__">()) != nullptr;
}

bool overrides_instance(Recorder& r, Value* attribute) {
  return attribute != nullptr && r.type_of(attribute) != &PyFunction_Type &&
         r.special(attribute, interned<"__get__">()) != nullptr && is_data_descriptor(r, attribute);
}

// The stand-in that a table has for a native descriptor's getter or setter, or null.
Value* accessor(Recorder& r, PyObject* table, PyObject* descriptor, Value* object) {
  PyObject* standin = PyDict_GetItem(table, descriptor);
  if (standin == nullptr || !r.is_instance(object, PyDescr_TYPE(descriptor))) return nullptr;
  if (r.is_instance(object, r.library().tensor_type())) {
    // A subclass or a function mode would see the stand-in's own reads.
    if (!is_tensor(r, object)) return nullptr;
    tensor_id(r, object);
  }
  return r.constant(standin);
}

// `instance` is null when the attribute is read from the class.
Found describe_binding(Recorder& r, Value* attribute, Value* instance, PyTypeObject* type) {
  const auto as_method = [&] {
    return Found{instance != nullptr ? bind_method(r, attribute, instance) : attribute};
  };
  if (r.type_of(attribute) == &PyFunction_Type) return as_method();
  Value* get = r.special(attribute, interned<"__get__">());
  if (get == nullptr) return {attribute};
  if (!is_native_method(r, get)) {
    return {.getter = get,
            .arguments = {attribute, instance != nullptr ? instance : r.none(), r.constant(type)}};
  }
  PyTypeObject* kind = PyDescr_TYPE(r.pin(get));
  const auto part = [&](PyObject* name) { return field(r, attribute, find_in_type(kind, name)); };
  if (kind == &PyStaticMethod_Type) return {part(interned<"__func__">())};
  if (kind == &PyClassMethodDescr_Type) return {bind_method(r, attribute, r.constant(type))};
  if (kind == &PyClassMethod_Type) {
    Value* function = part(interned<"__func__">());
    if (r.type_of(function) != &PyProperty_Type)
      return {bind_method(r, function, r.constant(type))};
  } else if (PyType_HasFeature(kind, Py_TPFLAGS_METHOD_DESCRIPTOR)) {
    return as_method();
  } else if (is_field_descriptor(kind)) {
    if (instance == nullptr) return {attribute};
    Value* getter = accessor(r, known<"registry.GETTERS">(), r.pin(attribute), instance);
    if (getter != nullptr) return {.getter = getter, .arguments = {instance}};
    return {read_descriptor(r, instance, r.pin(attribute))};
  } else if (kind == &PyProperty_Type) {
    if (instance == nullptr) return {attribute};
    Value* getter = part(interned<"fget">());
    if (!r.is(getter, Py_None)) return {.getter = getter, .arguments = {instance}};
  } else if (kind == tuple_getter_type()) {
    if (instance == nullptr) return {attribute};
    if (!r.is_instance(instance, &PyTuple_Type)) leave_error_to_cpython("it is not a tuple");
    const nb::object index = nb::handle(r.pin(attribute)).attr("__reduce__")()[1][0];
    return {sequence_item(r, instance, r.constant(index.ptr()))};
  }
  throw Break{BreakKind::OpaqueObject,
              std::format("the descriptor {} is implemented in C", r.describe(attribute))};
}

Found find_on_instance(Recorder& r, Value* object, PyObject* name) {
  PyTypeObject* type = r.kind_of(object);
  Value* attribute = r.lookup(type, name);
  if (!overrides_instance(r, attribute) && has_instance_dict(type) &&
      (object->is_real() || object->attributes != nullptr)) {
    if (Value* value = dict_get(r, attributes_of(r, object), r.constant(name))) return {value};
  }
  return attribute != nullptr ? describe_binding(r, attribute, object, type) : Found{};
}

Found find_on_type(Recorder& r, Value* object, PyObject* name) {
  PyTypeObject* type = as_type(r.pin(object));
  Value* from_metatype = r.lookup(Py_TYPE(type), name);
  if (!overrides_instance(r, from_metatype)) {
    if (Value* attribute = r.lookup(type, name))
      return describe_binding(r, attribute, nullptr, type);
  }
  if (from_metatype == nullptr) return {};
  return describe_binding(r, from_metatype, r.constant(type), Py_TYPE(type));
}

Found find_on_module(Recorder& r, Value* module, PyObject* name) {
  if (Found found = find_on_instance(r, module, name); !found.missing()) return found;
  Value* hook = dict_get(r, attributes_of(r, module), r.constant(interned<"__getattr__">()));
  return {.getter = hook, .arguments = {r.constant(name)}};
}

Found find_on_super(Recorder& r, Value* object, PyObject* name) {
  if (r.was_assigned_in_type(name)) throw Cut{};
  Value* self = field<"__self__">(r, object);
  Value* start = field<"__self_class__">(r, object);
  if (name != interned<"__class__">() && !r.is(start, Py_None)) {
    Value* attribute =
        r.present(r.compute(known<"intrinsics.find_after">(),
                            {start, field<"__thisclass__">(r, object), r.constant(name)}));
    if (attribute != nullptr) {
      PyTypeObject* type = as_type(r.pin(start));
      const bool on_class = r.is_instance(self, &PyType_Type) && r.pin(self) == as_object(type);
      return describe_binding(r, attribute, on_class ? nullptr : self, type);
    }
  }
  return find_on_instance(r, object, name);
}

// Does what a native `__getattribute__` would.
Found find_natively(Recorder& r, PyObject* getattribute, Value* object, PyObject* name) {
  const auto is = [slot = wrapped_slot(getattribute)](const PyTypeObject& type) {
    return slot == reinterpret_cast<void*>(type.tp_getattro);
  };
  if (is(PyBaseObject_Type)) return find_on_instance(r, object, name);
  if (is(*as_type(known<"types.UnionType">())) && name != interned<"__module__">()) {
    return find_on_instance(r, object, name);
  }
  if (is(PyModule_Type)) return find_on_module(r, object, name);
  // pybind11's differs only for its own methods, at which `describe_binding` breaks.
  if (is(PyType_Type) || std::string_view(PyDescr_TYPE(getattribute)->tp_name) == "pybind11_type")
    return find_on_type(r, object, name);
  if (is(PySuper_Type)) return find_on_super(r, object, name);
  if (is(PyMethod_Type)) {
    if (name != interned<"__doc__">() && r.lookup(&PyMethod_Type, name) != nullptr) {
      return find_on_instance(r, object, name);
    }
    return {.getter = r.constant(known<"getattr">()),
            .arguments = {field<"__func__">(r, object), r.constant(name)}};
  }
  throw Break{BreakKind::OpaqueObject,
              std::format("{} looks up its attributes in C", r.describe(object))};
}

PyObject* attribute_name(Recorder& r, Value* name) {
  if (r.type_of(name) != &PyUnicode_Type)
    leave_error_to_cpython("an attribute's name is not a str");
  PyObject* text = Py_NewRef(r.pin(name));
  PyUnicode_InternInPlace(&text);
  return r.constant(nb::steal(text).ptr())->ptr();
}

Value* report_missing(Recorder& r, Value* object, Value* name) {
  return call(r, known<"protocols.no_attribute">(), {object, name});
}

Value* get_attribute(Recorder& r, Args args) {
  if (!args.between(2, 3)) return nullptr;
  Value* object = args[0];
  PyObject* name = attribute_name(r, args[1]);
  Value* getattribute = r.special(object, interned<"__getattribute__">());
  if (!is_native_method(r, getattribute)) return nullptr;
  const Found found = find_natively(r, r.pin(getattribute), object, name);
  if (found.value != nullptr) return found.value;

  // The stand-in takes over wherever an AttributeError would have to be caught.
  Value* hook = r.special(object, interned<"__getattr__">());
  const bool has_default = args.size() == 3;
  if (found.getter != nullptr) return hook != nullptr || has_default ? nullptr : found.take(r);
  if (hook != nullptr) return has_default ? nullptr : call_special(r, hook, args);
  return has_default ? args[2] : report_missing(r, object, args[1]);
}

// Deletes when `value` is absent.
Value* assign_through(Recorder& r, Value* descriptor, Value* object, Value* value) {
  const bool deleting = r.is(value, absent());
  Value* method =
      r.special(descriptor, deleting ? interned<"__delete__">() : interned<"__set__">());
  std::vector<Value*> arguments{descriptor, object};
  if (!deleting) arguments.push_back(value);
  if (method == nullptr) leave_error_to_cpython("the descriptor cannot be changed this way");
  return call_special(r, method, {arguments});
}

Value* assign_on_instance(Recorder& r, Value* object, Value* name, Value* value) {
  Value* key = r.constant(attribute_name(r, name));
  Value* attribute = r.special(object, key->ptr());
  if (attribute != nullptr && is_data_descriptor(r, attribute)) {
    return assign_through(r, attribute, object, value);
  }
  if (!has_instance_dict(r.type_of(object)) || r.is_instance(object, &PyType_Type)) {
    leave_error_to_cpython(r.describe(object) + " has no __dict__");
  }
  Value* attributes = attributes_of(r, object);
  if (!r.is(value, absent())) {
    dict_set(r, attributes, key, value);
  } else if (dict_get(r, attributes, key) != nullptr) {
    dict_delete(r, attributes, key);
  } else {
    return report_missing(r, object, key);
  }
  return r.none();
}

// Special names change a class's slots, which plain evaluation relies on.
Value* assign_on_type(Recorder& r, Args args) {
  if (!args.exactly(3)) return nullptr;
  PyTypeObject* type = as_type(r.pin(args[0]));
  PyObject* name = attribute_name(r, args[1]);
  if (r.constant(type)->frozen || utf8(name).starts_with("__") ||
      r.lookup(Py_TYPE(type), name) != nullptr) {
    return nullptr;
  }
  // What has been read through the class's `__dict__` would be out of date.
  if (r.find_canonical(checked(PyType_GetDict(type)).ptr()) != nullptr) throw Cut{};
  r.assign_in_type(type, name, args[2]);
  return r.none();
}

Value* assign_natively(Recorder& r, Args args) {
  if (!args.between(2, 3)) return nullptr;
  return assign_on_instance(r, args[0], args[1], args.size() == 3 ? args[2] : r.constant(absent()));
}

Model assign_by(PyObject* method_name, size_t count) {
  return [=](Recorder& r, Args args) -> Value* {
    if (!args.exactly(count)) return nullptr;
    attribute_name(r, args[1]);
    Value* method = r.special(args[0], method_name);
    const bool generic =
        is_native_method(r, method) &&
        wrapped_slot(r.pin(method)) == reinterpret_cast<void*>(PyObject_GenericSetAttr);
    return generic ? assign_natively(r, args) : call_special(r, method, args);
  };
}

}  // namespace

Value* bind(Recorder& r, Value* attribute, Value* instance, PyTypeObject* type) {
  return describe_binding(r, attribute, instance, type).take(r);
}

void add_attribute_models(ModelTable& table) {
  table.add("getattr", get_attribute);
  table.add("vars", [](Recorder& /*r*/, Args args) -> Value* {
    if (args.exactly(0)) throw Break{BreakKind::FrameInspection, "call to vars()"};
    return nullptr;
  });
  table.add("setattr", assign_by(interned<"__setattr__">(), 3));
  table.add("delattr", assign_by(interned<"__delattr__">(), 2));
  table.add(&PyType_Type, "__setattr__", assign_on_type);
  for (nb::handle type : nb::handle(known<"registry.ATTRIBUTE_BASES">())) {
    PyObject* getattribute = find_in_type(as_type(type.ptr()), interned<"__getattribute__">());
    table.add(getattribute, [getattribute](Recorder& r, Args args) -> Value* {
      if (!args.exactly(2)) return nullptr;
      const Found found = find_natively(r, getattribute, args[0], attribute_name(r, args[1]));
      return found.missing() ? report_missing(r, args[0], args[1]) : found.take(r);
    });
    if (as_type(type.ptr())->tp_setattro != PyObject_GenericSetAttr) continue;
    table.add(as_type(type.ptr()), "__setattr__", assign_natively);
    table.add(as_type(type.ptr()), "__delattr__", assign_natively);
  }
  for (PyTypeObject* type : {&PyMemberDescr_Type, &PyGetSetDescr_Type}) {
    const auto write = [](Recorder& r, Args args) -> Value* {
      if (!args.between(2, 3)) return nullptr;
      Value* setter = accessor(r, known<"registry.SETTERS">(), r.pin(args[0]), args[1]);
      if (setter != nullptr && args.size() == 3) return call(r, setter, args.rest());
      write_descriptor(r, args[1], r.pin(args[0]),
                       args.size() == 3 ? args[2] : r.constant(absent()));
      return r.none();
    };
    table.add(type, "__set__", write);
    table.add(type, "__delete__", write);
  }
  for (PyTypeObject* type : {&PyMemberDescr_Type, &PyGetSetDescr_Type, &PyFunction_Type,
                             &PyProperty_Type, &PyClassMethod_Type, &PyStaticMethod_Type}) {
    table.add(type, "__get__", [type](Recorder& r, Args args) -> Value* {
      if (!args.between(2, 3) || r.type_of(args[0]) != type) return nullptr;
      Value* instance = r.is(args[1], Py_None) ? nullptr : args[1];
      if (args.size() == 3 && r.is_instance(args[2], &PyType_Type)) {
        return bind(r, args[0], instance, as_type(r.pin(args[2])));
      }
      return instance != nullptr ? bind(r, args[0], instance, r.type_of(instance)) : nullptr;
    });
  }
}

}  // namespace vkc
