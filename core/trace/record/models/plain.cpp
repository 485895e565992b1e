// Pure operations on plain data are left to CPython: at once if the data is constant, and otherwise
// on the tape, so that a counter or a message may change without a new trace.

#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

constexpr int kMaxNesting = 16;

bool is_builtin_scalar(PyObject* object) {
  return PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyUnicode_CheckExact(object) ||
         PyBool_Check(object) || object == Py_None || PyBytes_CheckExact(object) ||
         PyComplex_CheckExact(object);
}

// Tuple subclasses written in C, such as torch.Size, count.
bool is_plain_tuple_type(PyTypeObject* type) {
  return PyType_FastSubclass(type, Py_TPFLAGS_TUPLE_SUBCLASS) &&
         !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE);
}

bool is_mutable_container(PyTypeObject* type) {
  return type == &PyList_Type || type == &PyDict_Type || type == &PySet_Type;
}

bool is_immutable_data(PyObject* object, const Heap* heap, int depth);

bool holds_immutable_data(PyObject* container, const Heap* heap, int depth) {
  const auto check = [&](nb::handle item) {
    return is_immutable_data(item.ptr(), heap, depth + 1);
  };
  if (PyDict_Check(container)) {
    for (auto [key, value] : nb::borrow<nb::dict>(container)) {
      if (!check(key) || !check(value)) return false;
    }
    return true;
  }
  if (PyList_Check(container) || PyTuple_Check(container)) {
    return std::ranges::all_of(std::span(PySequence_Fast_ITEMS(container), Py_SIZE(container)),
                               check);
  }
  for (nb::handle item : nb::handle(container)) {
    if (!check(item)) return false;
  }
  return true;
}

bool is_immutable_data(PyObject* object, const Heap* heap, int depth) {
  if (is_builtin_scalar(object) || (heap != nullptr && heap->is_scalar_type(Py_TYPE(object)))) {
    return true;
  }
  return depth < kMaxNesting &&
         (is_plain_tuple_type(Py_TYPE(object)) || PyFrozenSet_CheckExact(object)) &&
         holds_immutable_data(object, heap, depth);
}

// Decides whether a value is plain but for late values, and notes what it has inside.
class PlainCheck {
 public:
  explicit PlainCheck(Recorder& r) : r_(r) {}

  bool operator()(Value* value, int depth = 0) {
    if (value->late != nullptr) {
      if (late == nullptr) late = value;
      return true;
    }
    PyTypeObject* type = r_.type_of(value);
    if (r_.is_scalar_type(type)) return true;
    if (type == &PySlice_Type) {
      return all({{field<"start">(r_, value), field<"stop">(r_, value), field<"step">(r_, value)}},
                 depth);
    }
    if (is_mutable_container(type)) {
      nested_mutable |= depth > 0;
      value = r_.canonical(value);
    } else if (!is_plain_tuple_type(type) && type != &PyFrozenSet_Type) {
      return false;
    }
    if (depth == kMaxNesting || (type == &PySet_Type && value->is_real() && value->mutated))
      return false;
    if (type == &PySet_Type && !value->is_real()) {  // its whole history is replayed
      return std::ranges::all_of(value->writes, [&](const Effect& write) {
        return std::ranges::all_of(Values(write.arguments).subspan(1),
                                   [&](Value* argument) { return is_plain(r_, argument); });
      });
    }
    if (value->is_real() && !value->shadow.is_valid() &&
        (type == &PyList_Type || !value->mutated)) {
      // Declining is always sound, so only a "yes" is guarded.
      if (is_flat(value->ptr())) {
        r_.pin(r_.compute(known<"intrinsics.is_flat">(), {value}));
        return std::ranges::all_of(value->writes, [&](const Effect& append) {
          if (append.arguments[1]->late != nullptr) late_in_log = append.arguments[1];
          return (*this)(append.arguments[1], depth + 1);
        });
      }
      if (!looks_plain(value->ptr(), depth)) return false;
    }
    const std::vector<Value*> items = elements(r_, value);
    if (type != &PyDict_Type) return all(items, depth);
    return all(items, depth) && std::ranges::all_of(items, [&](Value* key) {
             return (*this)(dict_get(r_, value, key), depth + 1);
           });
  }

  bool nested_mutable = false;
  Value* late = nullptr;
  // One that has been appended to a list from outside. Going through such a list item by item would
  // trace again for each length, which costs more than a break.
  Value* late_in_log = nullptr;

 private:
  bool all(const std::vector<Value*>& items, int depth) {
    return std::ranges::all_of(items, [&](Value* item) { return (*this)(item, depth + 1); });
  }

  // Saves guarding every item of a list of tensors only to refuse it.
  bool looks_plain(PyObject* container, int depth) const {
    const nb::object items =
        checked(PyDict_Check(container) ? PyDict_Values(container) : PySequence_List(container));
    return std::ranges::all_of(
        std::span(PySequence_Fast_ITEMS(items.ptr()), Py_SIZE(items.ptr())), [&](PyObject* item) {
          if (is_immutable_data(item, &r_, depth) || PySlice_Check(item)) return true;
          return (is_mutable_container(Py_TYPE(item)) || PyTuple_CheckExact(item));
        });
  }

  Recorder& r_;
};

Value* compute_from(Recorder& r, PyObject* maker, std::vector<Value*> parts) {
  for (Value*& part : parts) part = as_real(r, part);
  return r.compute(maker, parts);
}

Value* replay_set(Recorder& r, Value* set) {
  std::vector<Value*> history;
  for (const Effect& write : set->writes) {
    history.push_back(write.callee);
    history.push_back(r.tuple(Values(write.arguments).subspan(1)));
  }
  return compute_from(r, known<"containers.replay_set">(), std::move(history));
}

// A method of int, float or str reads only the built-in part of a subclass, such as an IntEnum.
bool reads_builtin_part(Recorder& r, PyObject* callee, Value* argument, bool is_self) {
  if (!is_native_method(r, r.constant(callee)) || !argument->is_real()) return false;
  PyTypeObject* owner = PyDescr_TYPE(callee);
  if (owner == &PyLong_Type || owner == &PyFloat_Type) {
    return r.is_instance(argument, &PyLong_Type) || r.is_instance(argument, &PyFloat_Type);
  }
  const bool compares =
      wrapped_slot(callee) != nullptr && !utf8(PyDescr_NAME(callee)).ends_with("mod__");
  return owner == &PyUnicode_Type && (is_self || compares) && r.is_instance(argument, owner) &&
         PyDescr_NAME(callee) != interned<"__format__">();
}

void note_arithmetic(Recorder& r, Value* result, PyObject* callee, Args args) {
  if (!PyLong_Check(result->ptr()) || result->frozen) return;
  result->maker = r.constant(callee);
  result->parts.assign(args.all.begin(), args.all.end());
}

// Null to leave it to a stand-in, which may not have to look at the late values.
Value* evaluate_late(Recorder& r, PyObject* callee, Args args, const PlainCheck& plain) {
  const bool is_text =
      makes_text(callee) && (!is_arithmetic(callee) || args[0]->type == &PyUnicode_Type);
  Value* result = nullptr;
  if (is_text) {
    result = format_late(r, callee, args);
  } else if (is_arithmetic(callee)) {
    result = compute_late(r, callee, args);
  } else if (const Treatment* treatment = ModelTable::instance().find(callee);
             treatment != nullptr && treatment->standin != nullptr &&
             plain.late_in_log == nullptr) {
    return nullptr;
  }
  if (result == nullptr) require_known(plain.late);
  return result;
}

}  // namespace

bool is_flat(PyObject* object, const Heap* heap) { return holds_immutable_data(object, heap, 0); }

bool is_plain(Recorder& r, Value* value) {
  PlainCheck plain(r);
  if (!plain(value)) return false;
  if (plain.late_in_log != nullptr) require_known(plain.late_in_log);
  return plain.late == nullptr;
}

Value* as_real(Recorder& r, Value* value) {
  PyTypeObject* type = r.type_of(value);
  if (is_mutable_container(type)) value = r.canonical(value);
  if (value->is_real() && !value->shadow.is_valid() && !value->mutated) {
    const bool may_hide_changes =
        (PyTuple_Check(value->ptr()) || is_mutable_container(type)) && !is_flat(value->ptr());
    if (!may_hide_changes) return value;
  }
  if (type == &PyList_Type) {
    std::vector<Value*> items;
    if (value->shadow.is_valid() || !is_flat(value->ptr())) {
      return compute_from(r, known<"instructions.build_list">(), elements(r, value));
    }
    for (const Effect& append : value->writes) items.push_back(append.arguments[1]);
    return r.compute(known<"operator.add">(),
                     {value, compute_from(r, known<"instructions.build_list">(), items)});
  }
  if (type == &PyDict_Type) {
    std::vector<Value*> entries;
    for (Value* key : elements(r, value))
      entries.insert(entries.end(), {key, dict_get(r, value, key)});
    return compute_from(r, known<"instructions.build_dict">(), std::move(entries));
  }
  if (type == &PyTuple_Type)
    return compute_from(r, known<"instructions.build_tuple">(), elements(r, value));
  if (value->is_real()) return value;
  return type == &PySet_Type ? replay_set(r, value)
                             : compute_from(r, value->maker->ptr(), value->parts);
}

Value* evaluate_plain(Recorder& r, PyObject* callee, Args args) {
  PlainCheck plain(r);
  for (size_t i = 0; i < args.all.size(); ++i) {
    if (!plain(args[i]) && !reads_builtin_part(r, callee, args[i], i == 0)) return nullptr;
  }
  if (plain.late != nullptr) return evaluate_late(r, callee, args, plain);
  std::vector<Value*> real(args.all.begin(), args.all.end());
  for (Value*& argument : real) argument = as_real(r, argument);

  const Args real_args{real, args.keywords};
  Value* result = r.try_compute(callee, real_args);
  if (result == nullptr) {
    // The exception is the same on every run only if the arguments are.
    nb::python_error error;
    if (std::ranges::all_of(real,
                            [&](Value* value) { return value->frozen || r.is_scalar(value); })) {
      for (Value* value : real) r.pin(value);
      error.restore();
      raise_current_error(r);
    }
    leave_error_to_cpython(std::string("it raises ") + as_type(error.type().ptr())->tp_name);
  }
  if (is_immutable_data(result->ptr(), &r, 0)) {
    if (!is_builtin_scalar(result->ptr()) && plain.nested_mutable) return nullptr;
    note_arithmetic(r, result, callee, args);
    return result;
  }
  // A copy of an argument, or of a part of one, must not pass for the original.
  const bool is_argument = std::ranges::find(real, result->ptr(), &Value::ptr) != real.end();
  const bool is_data = is_mutable_container(Py_TYPE(result->ptr())) || PyTuple_Check(result->ptr());
  if (!is_data || is_argument || plain.nested_mutable) return nullptr;
  return result->frozen ? r.try_compute(callee, real_args, true) : result;
}

bool is_pure_method(Recorder& r, PyObject* callee, bool has_standin) {
  if (!is_native_method(r, r.constant(callee))) return false;
  PyTypeObject* owner = PyDescr_TYPE(callee);
  // torch.Size's stand-ins keep its items apart, so that symbolic sizes stay symbolic.
  if (is_plain_tuple_type(owner)) return owner == &PyTuple_Type || !has_standin;
  // Of a library's types only the operators are known: a torch.device is also a context manager.
  if (r.library().is_constant_type(owner)) return wrapped_slot(callee) != nullptr;
  return r.is_scalar_type(owner) || owner == &PyFrozenSet_Type || owner == &PySlice_Type;
}

}  // namespace vkc
