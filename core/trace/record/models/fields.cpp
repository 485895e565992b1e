// State that objects keep outside their `__dict__`, behind native descriptors.

#include <format>

#include "core/trace/record/finalizers.h"
#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

constexpr int kObjectMember = 6;  // structmember.h's T_OBJECT: reads as None when unset

const PyMemberDef* member_of(PyObject* descriptor) {
  if (!Py_IS_TYPE(descriptor, &PyMemberDescr_Type)) return nullptr;
  return reinterpret_cast<PyMemberDescrObject*>(descriptor)->d_member;
}

[[noreturn]] void refuse(Recorder& r, Value* object, PyObject* descriptor) {
  throw Break{BreakKind::OpaqueObject,
              std::format("attribute `{}` of {} is implemented in C",
                          utf8(PyDescr_NAME(descriptor)), r.describe(object))};
}

// A field that was never given to a virtual object.
Value* initial_field(Recorder& r, Value* object, PyObject* descriptor) {
  if (const PyMemberDef* member = member_of(descriptor)) {
    if (r.is_instance(object, &PyTuple_Type)) {  // a struct sequence, such as torch.max's result
      const auto index = (member->offset - offsetof(PyTupleObject, ob_item)) / sizeof(PyObject*);
      return sequence_item(r, object, r.integer(static_cast<int64_t>(index)));
    }
    if (member->type == Py_T_OBJECT_EX) return nullptr;
    if (member->type == kObjectMember && (member->flags & Py_READONLY) == 0) return r.none();
  } else if (object->type == &PyFunction_Type &&
             PyDescr_NAME(descriptor) == interned<"__annotations__">()) {
    Value* annotations = r.container(&PyDict_Type);
    set_field(r, object, descriptor, annotations);
    return annotations;
  } else if (object->type == &PyFunction_Type &&
             PyDescr_NAME(descriptor) == interned<"__annotate__">()) {
    return r.none();
  } else if (object->tensor && PyDescr_NAME(descriptor) == interned<"grad">()) {
    return r.none();
  } else if (object->shadow.is_valid() && PyDescr_NAME(descriptor) == interned<"maxlen">()) {
    return r.constant(object->shadow.attr("maxlen").ptr());
  }
  refuse(r, object, descriptor);
}

// From Python 3.14 a function's `__annotate__` gives its `__annotations__`, and setting either
// clears the other. Once the segment has set one, the other is left to CPython.
void refuse_mixed_annotations(Recorder& r, Value* object, PyObject* descriptor) {
  if (object->type != &PyFunction_Type) return;
  PyObject *name = interned<"__annotate__">(), *other = interned<"__annotations__">();
  if (PyDescr_NAME(descriptor) == other) std::swap(name, other);
  if (PyDescr_NAME(descriptor) != name) return;
  const auto& fields = r.canonical(object)->fields;
  if (std::ranges::find(fields, other, &Field::name) != fields.end()) refuse(r, object, descriptor);
}

// Getters of other native types may compute anything, from state that the segment has changed.
bool has_passive_getters(Recorder& r, PyTypeObject* owner) {
  return r.is_scalar_type(owner) || PyExceptionClass_Check(as_object(owner)) ||
         PySequence_Contains(known<"registry.PASSIVE_TYPES">(), as_object(owner)) == 1;
}

bool accepts(Recorder& r, PyObject* descriptor, Value* value) {
  const PyMemberDef* member = member_of(descriptor);
  if (member != nullptr && (member->type == kObjectMember || member->type == Py_T_OBJECT_EX)) {
    return (member->flags & Py_READONLY) == 0 &&
           (member->type == Py_T_OBJECT_EX || !r.is(value, absent()));
  }
  PyObject* types = PyDict_GetItem(known<"registry.ASSIGNABLE">(), descriptor);
  return types != nullptr && PyObject_IsSubclass(as_object(r.kind_of(value)), types) == 1;
}

}  // namespace

Value* field(Recorder& r, Value* object, PyObject* descriptor) {
  // Bound methods and the like are read-only, so two reads of one need not agree on identity.
  if (object->type != &PyMethod_Type && object->type != &PySlice_Type) object = r.canonical(object);
  const auto found = std::ranges::find(object->fields, PyDescr_NAME(descriptor), &Field::name);
  if (found != object->fields.end()) return r.present(found->value);
  if (!object->is_real()) return initial_field(r, object, descriptor);
  Value* value = r.read(Step::Field, object, r.constant(descriptor));
  const bool always_set = object->type == &PyFunction_Type || object->type == &PyMethod_Type;
  return always_set ? value : r.present(value);
}

void set_field(Recorder& r, Value* object, PyObject* descriptor, Value* value) {
  object = r.canonical(object);
  r.require_own(object);
  const Field assigned{PyDescr_NAME(descriptor), value, descriptor};
  const auto found = std::ranges::find(object->fields, assigned.name, &Field::name);
  if (found != object->fields.end()) {
    *found = assigned;
  } else {
    object->fields.push_back(assigned);
  }
  if (object->is_real()) {
    note_displaced(r, r.read(Step::Field, object, r.constant(descriptor)));
    object->mutated = true;
    r.add_effect(r.constant(known<"intrinsics.write_field">()),
                 {object, r.constant(descriptor), value});
  }
}

Value* attributes_of(Recorder& r, Value* object) {
  if (object->is_real()) return r.read(Step::InstanceDict, r.canonical(object));
  if (object->attributes == nullptr) {
    object->attributes = r.container(&PyDict_Type);
    object->attributes->maker = r.constant(known<"intrinsics.instance_dict">());
    object->attributes->parts = {object};
    object->attributes->branch = object->branch;
  }
  return object->attributes;
}

Value* read_descriptor(Recorder& r, Value* object, PyObject* descriptor) {
  PyObject* name = PyDescr_NAME(descriptor);
  PyTypeObject* owner = PyDescr_TYPE(descriptor);
  if (!r.is_instance(object, owner)) leave_error_to_cpython("a descriptor got the wrong object");
  if (owner == &PyBaseObject_Type && name == interned<"__class__">()) {
    return r.constant(r.kind_of(object));
  }
  if (name == interned<"__dict__">() && has_instance_dict(owner) &&
      !r.is_instance(object, &PyType_Type)) {
    return attributes_of(r, object);
  }
  if (r.library().claims(descriptor) && !r.is_scalar(object)) {
    Value* value = call_library(r, descriptor, {std::span(&object, 1)});
    if (name == interned<"data">()) value->parts = {r.canonical(object)};  // for `is_data_of`
    return value;
  }
  if (member_of(descriptor) == nullptr && !has_passive_getters(r, owner)) {
    refuse(r, object, descriptor);
  }
  refuse_mixed_annotations(r, object, descriptor);
  return field(r, object, descriptor);
}

void write_descriptor(Recorder& r, Value* object, PyObject* descriptor, Value* value) {
  refuse_mixed_annotations(r, object, descriptor);
  if (!r.is_instance(object, PyDescr_TYPE(descriptor)) || !accepts(r, descriptor, value) ||
      (r.is(value, absent()) && field(r, object, descriptor) == nullptr)) {
    refuse(r, object, descriptor);
  }
  set_field(r, object, descriptor, value);
  if (PyDescr_NAME(descriptor) == interned<"__cause__">()) {
    PyObject* suppress = find_in_type(PyDescr_TYPE(descriptor), interned<"__suppress_context__">());
    if (suppress != nullptr) set_field(r, object, suppress, r.boolean(true));
  }
}

}  // namespace vkc
