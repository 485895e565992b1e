// Classes, instances and exceptions.

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

PyTypeObject* base_exception() { return as_type(PyExc_BaseException); }

// The nearest base that is implemented in C.
PyTypeObject* native_base(PyTypeObject* type) {
  while (!PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) &&
         PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
         type->tp_dealloc == as_type(known<"generators.generator">())->tp_dealloc) {
    type = type->tp_base;
  }
  return type;
}

// The kind of shadow that instances have, if any.
PyTypeObject* container_base(PyTypeObject* type) {
  for (PyTypeObject* base :
       {&PyODict_Type, &PyDict_Type, &PyList_Type, &PySet_Type, deque_type()}) {
    if (PyType_IsSubtype(type, base) != 0) return base;
  }
  return nullptr;
}

void start_exception(Recorder& r, Value* exception, Value* arguments) {
  exception->fields = {{interned<"args">(), arguments},
                       {interned<"__cause__">(), r.none()},
                       {interned<"__context__">(), r.none()},
                       {interned<"__suppress_context__">(), r.boolean(false)},
                       {interned<"__traceback__">(), r.none()}};
}

bool can_allocate(PyTypeObject* type) {
  PyTypeObject* base = native_base(type);
  return PySet_Contains(known<"registry.ALLOCATABLE">(), as_object(base)) == 1;
}

bool is_abstract(Recorder& r, PyTypeObject* type) {
  if (Value* methods = r.lookup(type, interned<"__abstractmethods__">())) {
    r.pin(r.read(Step::Truth, methods));  // guards the flag, which is set along with them
  }
  return PyType_HasFeature(type, Py_TPFLAGS_IS_ABSTRACT) != 0;
}

bool overrides(Recorder& r, PyTypeObject* type, PyObject* name) {
  return !r.is(r.lookup(type, name), find_in_type(&PyBaseObject_Type, name));
}

// `object.__new__` and `object.__init__` each ignore arguments only if they are meant for the
// other.
bool ignores_arguments(Recorder& r, PyTypeObject* type, PyObject* own, PyObject* other) {
  return !overrides(r, type, own) && overrides(r, type, other);
}

Value* object_init(Recorder& r, Args args) {
  const bool fits =
      args.all.size() == 1 ||
      ignores_arguments(r, r.type_of(args[0]), interned<"__init__">(), interned<"__new__">());
  return fits ? r.none() : nullptr;
}

// Null where the answer needs a hook, or an object's own `__class__`.
std::optional<bool> derives(Recorder& r, PyTypeObject* type, Value* classes, PyObject* hook) {
  if (r.type_of(classes) == &PyTuple_Type) {
    for (Value* option : elements(r, classes)) {
      if (std::optional<bool> answer = derives(r, type, option, hook); answer != false)
        return answer;
    }
    return false;
  }
  if (!r.is_instance(classes, &PyType_Type)) return std::nullopt;
  PyTypeObject* base = as_type(r.pin(classes));
  if (type == base && hook == interned<"__instancecheck__">()) return true;
  if (!r.is(r.special(classes, hook), find_in_type(&PyType_Type, hook))) return std::nullopt;
  return r.is_subtype(type, base);
}

Value* is_instance(Recorder& r, Args args) {
  if (!args.exactly(2)) return nullptr;
  PyTypeObject* type = r.kind_of(args[0]);
  const std::optional<bool> answer = derives(r, type, args[1], interned<"__instancecheck__">());
  if (!answer || (!*answer && overrides(r, type, interned<"__class__">()))) return nullptr;
  return r.boolean(*answer);
}

Value* is_subclass(Recorder& r, Args args) {
  if (!args.exactly(2) || !r.is_instance(args[0], &PyType_Type)) return nullptr;
  const std::optional<bool> answer =
      derives(r, as_type(r.pin(args[0])), args[1], interned<"__subclasscheck__">());
  return answer ? r.boolean(*answer) : nullptr;
}

Value* make_slice(Recorder& r, Args args) {
  if (!args.between(1, 3)) return nullptr;
  std::vector<Value*> parts(args.all.begin(), args.all.end());
  if (parts.size() == 1) parts.insert(parts.begin(), r.none());
  parts.resize(3, r.none());
  Value* slice = r.make(&PySlice_Type, r.constant(&PySlice_Type), parts);
  slice->fields = {{interned<"start">(), parts[0]},
                   {interned<"stop">(), parts[1]},
                   {interned<"step">(), parts[2]}};
  return slice;
}

Value* make_super(Recorder& r, Args args) {
  if (!args.exactly(2) || !r.is_instance(args[0], &PyType_Type)) return nullptr;
  PyTypeObject* base = as_type(r.pin(args[0]));
  PyTypeObject* start = r.type_of(args[1]);
  if (r.is_instance(args[1], &PyType_Type) && r.is_subtype(as_type(r.pin(args[1])), base)) {
    start = as_type(args[1]->ptr());
  }
  if (!r.is_subtype(start, base)) return nullptr;
  Value* proxy = r.make(&PySuper_Type, r.constant(&PySuper_Type), {args[0], args[1]});
  proxy->fields = {{interned<"__thisclass__">(), args[0]},
                   {interned<"__self__">(), args[1]},
                   {interned<"__self_class__">(), r.constant(start)}};
  return proxy;
}

// assemble(cls, maker, parts, **fields)
Value* assemble(Recorder& r, Args args) {
  Value* object = r.make(as_type(r.pin(args[0])), args[1], elements(r, args[2]));
  if (r.is_instance(object, base_exception())) start_exception(r, object, r.tuple({}));
  for (size_t i = args.size(); i < args.all.size(); ++i) {
    PyObject* name = PyTuple_GET_ITEM(args.keywords, i - args.size());
    object->fields.insert(object->fields.begin(), {name, args[i]});
  }
  return object;
}

// Whether a frame has the real object in a variable, a cell, a dict or an object's attribute.
bool is_held(Recorder& r, Value* object) {
  const auto is_it = [&](Value* value) {
    return value != nullptr && value->ptr() == object->ptr() && r.same(value, object);
  };
  const auto has_it = [&](Value* holder) {
    if (is_it(holder)) return true;
    PyTypeObject* type = holder->is_real() ? Py_TYPE(holder->ptr()) : holder->type;
    if (type == &PyCell_Type) return is_it(field<"cell_contents">(r, holder));
    const bool is_dict = type == &PyDict_Type;
    if (!holder->is_real() || PyType_Check(holder->ptr()) || !(is_dict || has_instance_dict(type)))
      return false;
    const nb::object entries =
        is_dict ? holder->object : checked(read(Step::InstanceDict, holder->ptr(), nullptr));
    for (auto [key, value] : nb::borrow<nb::dict>(entries)) {
      if (value.ptr() != object->ptr() || !PyUnicode_CheckExact(key.ptr())) continue;
      r.type_of(holder);
      return is_it(dict_get(r, is_dict ? holder : attributes_of(r, holder), r.constant(key.ptr())));
    }
    return false;
  };
  return std::ranges::any_of(r.stack().slots, has_it);
}

// The object may have lost its last reference earlier in the segment, so one has to be found.
Value* follow_weak_reference(Recorder& r, Args args) {
  if (!args.exactly(1) || !args[0]->is_real()) return nullptr;
  Value* object = r.try_compute(known<"library.follow">(), args, true);
  if (r.segment().steps > 0 && !r.is(object, Py_None) && !is_held(r, object)) throw Cut{};
  return object;
}

}  // namespace

Value* call_type(Recorder& r, Value* type, Args args) {
  PyTypeObject* cls = as_type(r.pin(type));
  Value* create = r.lookup(cls, interned<"__new__">());
  if (create != nullptr && r.type_of(create) == &PyCFunction_Type && !can_allocate(cls) &&
      ModelTable::instance().find(r.pin(create)) == nullptr) {
    throw Break{BreakKind::OpaqueCall, std::format("call to {}()", callable_name(as_object(cls)))};
  }
  return call_with(r, r.constant(known<"protocols.construct">()), type, args);
}

Value* allocate(Recorder& r, PyObject* native_new, Args args) {
  PyTypeObject* owner = as_type(PyCFunction_GET_SELF(native_new));
  PyTypeObject* type = nullptr;
  if (args.size() > 0 && r.is_instance(args[0], &PyType_Type)) type = as_type(r.pin(args[0]));
  if (type == nullptr || !can_allocate(type) || native_base(type)->tp_new != owner->tp_new ||
      !r.is_subtype(type, owner)) {
    throw Break{BreakKind::OpaqueCall, std::format("call to {}()", callable_name(native_new))};
  }
  if (owner == &PyBaseObject_Type &&
      (is_abstract(r, type) ||
       (args.all.size() > 1 &&
        !ignores_arguments(r, type, interned<"__new__">(), interned<"__init__">())))) {
    leave_error_to_cpython(std::format("{} cannot be created so", callable_name(as_object(type))));
  }
  const bool has_finalizer = r.lookup(type, interned<"__del__">()) != nullptr;
  Value* object = r.make(type, r.constant(native_new), {args[0]});
  if (PyTypeObject* base = container_base(type)) object->shadow = nb::handle(base)();
  if (r.is_instance(object, base_exception())) {
    object->parts.assign(args.all.begin(), args.all.begin() + static_cast<ptrdiff_t>(args.size()));
    start_exception(r, object, r.tuple(Values(object->parts).subspan(1)));
  }
  if (has_finalizer) {
    // Generators come and go in numbers, and the finished ones would crowd out the others.
    std::vector<Value*>& watched = r.finalizable;
    const auto finished = [](Value* earlier) {
      const auto has = [&](PyObject* name, PyObject* flag) {
        const auto found = std::ranges::find(earlier->fields, name, &Field::name);
        return found != earlier->fields.end() && found->value->ptr() == flag;
      };
      // One that is running counts as finished until it yields.
      return as_object(earlier->type) == known<"generators.generator">() &&
             has(interned<"_finished">(), Py_True) && has(interned<"gi_running">(), Py_False);
    };
    while (!watched.empty() && finished(watched.back())) watched.pop_back();
    watched.push_back(object);
  }
  return object;
}

Value* make_exception(Recorder& r, PyObject* type, std::vector<Value*> arguments) {
  Value* tuple = r.tuple(arguments);
  Value* exception = r.make(as_type(type), r.constant(type), std::move(arguments));
  start_exception(r, exception, tuple);
  return exception;
}

void raise_current_error(Recorder& r) {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  const nb::object error = nb::steal(PyErr_GetRaisedException());
  PyTypeObject* type = Py_TYPE(error.ptr());
  // Only a KeyError's arguments can hold boxes, and a TypeError's message could name their type.
  if (type->tp_init != base_exception()->tp_init || !r.constant(type)->frozen ||
      as_object(type) == PyExc_TypeError || as_object(type) == PyExc_MemoryError) {
    leave_error_to_cpython(std::format("it raises {}", type->tp_name));
  }
  throw Raised{make_exception(r, as_object(type), elements(r, r.unbox(error.attr("args").ptr())))};
}

void add_object_models(ModelTable& table) {
  table.add("object.__init__", object_init);
  table.add("isinstance", is_instance);
  table.add("issubclass", is_subclass);
  table.add("slice", make_slice);
  table.add("super", make_super);
  table.add("intrinsics.assemble", assemble);
  table.add("library.follow", follow_weak_reference);
  table.add(&PyType_Type, "__call__",
            [](Recorder& r, Args args) { return call_type(r, args[0], args.rest()); });
  table.add("type", [](Recorder& r, Args args) -> Value* {
    if (!args.exactly(1)) throw Break{BreakKind::ClassDefinition, "call to type() to make a class"};
    Value* imitated = r.special(args[0], interned<"_imitates">());
    return imitated != nullptr ? imitated : r.constant(r.kind_of(args[0]));
  });
  table.add("id", [](Recorder& r, Args args) {
    return args.exactly(1) && args[0]->is_real() ? r.compute(known<"id">(), {args[0]}) : nullptr;
  });
  table.add("sys.exception",
            [](Recorder& r, Args args) { return args.exactly(0) ? r.handled() : nullptr; });
}

}  // namespace vkc
