// Dicts, and the keys of dicts and sets. A real dict is read key by key, so that a segment depends
// only on the entries that it uses.

#include <cmath>
#include <format>

#include "core/trace/record/finalizers.h"
#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

enum class KeyKind : uint8_t { ByValue, Tuple, ByIdentity };

bool hashes_without_effects(Recorder& r, Value* hash) {
  if (is_native_method(r, hash)) {
    return r.pin(hash) != find_in_type(&PyTuple_Type, interned<"__hash__">());
  }
  return r.type_of(hash) == &PyFunction_Type &&
         nb::handle(known<"policy.is_pure_hash">())(nb::handle(r.pin(field<"__code__">(r, hash))))
             .is(Py_True);
}

KeyKind key_kind(Recorder& r, Value* key) {
  PyTypeObject* type = r.type_of(key);
  if (r.is_scalar_type(type)) return KeyKind::ByValue;
  if (type == &PyTuple_Type) return KeyKind::Tuple;
  Value* hash = r.lookup(type, interned<"__hash__">());
  if (r.is(hash, Py_None)) leave_error_to_cpython(r.describe(key) + " is not hashable");
  Value* equal = r.lookup(type, interned<"__eq__">());
  if (hashes_without_effects(r, hash) && is_native_method(r, equal)) {
    PyTypeObject* owner = PyDescr_TYPE(r.pin(equal));
    const bool lasting = PyType_IsSubtype(type, &PyType_Type) != 0 || key->frozen;
    if (owner == &PyBaseObject_Type || is_tensor(r, key)) {
      return lasting ? KeyKind::ByValue : KeyKind::ByIdentity;
    }
    if (key->is_real() && (r.is_scalar_type(owner) || owner == &PyCFunction_Type)) {
      return KeyKind::ByValue;
    }
  }
  throw Break{
      BreakKind::OpaqueObject,
      std::format("{} is used as a key, and has its own __hash__ or __eq__", r.describe(key))};
}

// The key as a real value, or null if it holds a new object, which no real dict can have.
Value* real_key(Recorder& r, Value* key) {
  if (key_kind(r, key) != KeyKind::Tuple) return key->is_real() ? key : nullptr;
  std::vector<Value*> items = elements(r, key);
  for (Value*& item : items) item = real_key(r, item);
  if (std::ranges::find(items, nullptr) != items.end()) return nullptr;
  return key->is_real() ? key : r.try_compute(known<"instructions.build_tuple">(), {items});
}

// Writes pin their keys only once a read has to be compared with them.
PyObject* written_entries(Recorder& r, Value* dict) {
  if (!dict->written.is_valid()) dict->written = nb::dict();
  for (; dict->writes_indexed < dict->writes.size(); ++dict->writes_indexed) {
    const std::vector<Value*>& write = dict->writes[dict->writes_indexed].arguments;
    dict->written[shadow_key(r, write[1])] =
        nb::handle(r.box(write.size() == 3 ? write[2] : r.constant(absent())));
  }
  return dict->written.ptr();
}

// Stores, or deletes when given no value.
void write_entry(Recorder& r, std::vector<Value*> arguments) {
  Value* dict = arguments[0] = r.canonical(arguments[0]);
  Value* key = arguments[1];
  r.require_own(dict, key);
  const bool storing = arguments.size() == 3;
  const nb::object shadowed = dict->shadow.is_valid() ? shadow_key(r, key) : nb::object();
  if (Value* real = dict->is_real() ? real_key(r, key) : nullptr) {
    note_displaced(r, r.read(Step::DictGet, dict, real));
  }

  // Replacing a value upsets only an iterator that has already copied the values.
  const auto open = r.open_iterators.find(dict);
  if (!storing || open == r.open_iterators.end() || dict_get(r, dict, key) == nullptr ||
      std::ranges::any_of(open->second, &Value::is_real)) {
    will_change(r, dict);
  }
  dict->mutated = true;

  if (dict->is_real()) {
    // A namespace is always written as a plain dict, so its type needs no guard.
    const bool ordered = dict->type != nullptr && PyODict_Check(dict->ptr());
    Value* method =
        r.constant(find_in_type(ordered ? &PyODict_Type : &PyDict_Type,
                                storing ? interned<"__setitem__">() : interned<"__delitem__">()));
    r.add_effect(method, arguments);
    if (!shadowed.is_valid()) dict->writes.push_back({method, arguments});
  }
  if (!shadowed.is_valid()) return;
  if (storing) {
    dict->shadow[shadowed] = nb::handle(r.box(arguments[2]));
  } else {
    nb::del(dict->shadow[shadowed]);
  }
}

[[noreturn]] void raise_key_error(Recorder& r, Value* key) {
  throw Raised{make_exception(r, PyExc_KeyError, {key})};
}

Value* get_item(Recorder& r, Args args) {
  if (!args.exactly(2)) return nullptr;
  if (Value* value = dict_get(r, args[0], args[1])) return value;
  if (Value* hook = r.special(args[0], interned<"__missing__">()))
    return call_special(r, hook, args);
  raise_key_error(r, args[1]);
}

Value* set_item(Recorder& r, Args args) {
  if (!args.exactly(3)) return nullptr;
  dict_set(r, args[0], args[1], args[2]);
  return r.none();
}

Value* delete_item(Recorder& r, Args args) {
  if (!args.exactly(2)) return nullptr;
  if (dict_get(r, args[0], args[1]) == nullptr) raise_key_error(r, args[1]);
  dict_delete(r, args[0], args[1]);
  return r.none();
}

Value* set_contains(Recorder& r, Args args) {
  if (!args.exactly(2)) return nullptr;
  Value* set = r.canonical(args[0]);
  if (set->shadow.is_valid()) {
    return r.boolean(PySet_Contains(set->shadow.ptr(), shadow_key(r, args[1]).ptr()) == 1);
  }
  Value* key = real_key(r, args[1]);
  if (key == nullptr) return r.boolean(false);
  PyTypeObject* base = PySet_Check(set->ptr()) ? &PySet_Type : &PyFrozenSet_Type;
  return r.compute(find_in_type(base, interned<"__contains__">()), {set, key});
}

Value* build_dict(Recorder& r, Values keys, Values values, size_t stride) {
  Value* dict = r.container(&PyDict_Type);
  for (size_t i = 0; i < values.size(); i += stride) dict_set(r, dict, keys[i], values[i]);
  return dict;
}

// merge_keywords(source, target, ...), in the usual case of a dict with no name repeated.
Value* merge_keywords(Recorder& r, Args args) {
  if (r.type_of(args[0]) != &PyDict_Type) return nullptr;
  const std::vector<Value*> keys = elements(r, args[0]);
  for (Value* key : keys) {
    if (dict_get(r, args[1], key) != nullptr) return nullptr;
  }
  for (Value* key : keys) dict_set(r, args[1], key, dict_get(r, args[0], key));
  return r.none();
}

}  // namespace

nb::object shadow_key(Recorder& r, Value* key) {
  switch (key_kind(r, key)) {
    case KeyKind::ByValue:
      if (PyFloat_Check(r.pin(key)) && std::isnan(PyFloat_AS_DOUBLE(key->ptr()))) {
        throw Break{BreakKind::OpaqueObject, "nan is used as a key, and equals no other nan"};
      }
      return key->object;
    case KeyKind::ByIdentity: return nb::borrow(r.identity_key(key));
    default: {
      nb::list items;
      for (Value* item : elements(r, key)) items.append(shadow_key(r, item));
      return nb::tuple(items);
    }
  }
}

Value* dict_get(Recorder& r, Value* dict, Value* key) {
  dict = r.canonical(dict);
  if (dict->shadow.is_valid() || !dict->writes.empty()) {
    PyObject* entries = dict->shadow.is_valid() ? dict->shadow.ptr() : written_entries(r, dict);
    if (PyObject* found = PyDict_GetItem(entries, shadow_key(r, key).ptr())) {
      Value* value = r.unbox(found);
      return value->ptr() != absent() ? value : nullptr;
    }
    if (dict->shadow.is_valid()) return nullptr;
  }
  key = real_key(r, key);
  return key != nullptr ? r.present(r.read(Step::DictGet, dict, key)) : nullptr;
}

void dict_set(Recorder& r, Value* dict, Value* key, Value* value) {
  write_entry(r, {dict, key, value});
}

void dict_delete(Recorder& r, Value* dict, Value* key) { write_entry(r, {dict, key}); }

void add_dict_models(ModelTable& table) {
  table.add("dict.__getitem__", get_item);
  for (PyTypeObject* type : {&PyDict_Type, &PyODict_Type}) {
    // A plain dict's methods would put an OrderedDict out of step with its order.
    const auto for_own_kind = [type](Value* (*model)(Recorder&, Args)) {
      return [=](Recorder& r, Args args) {
        const bool ordered = r.is_instance(args[0], &PyODict_Type);
        return ordered == (type == &PyODict_Type) ? model(r, args) : nullptr;
      };
    };
    table.add(type, "__setitem__", for_own_kind(set_item));
    table.add(type, "__delitem__", for_own_kind(delete_item));
  }
  table.add("dict.get", [](Recorder& r, Args args) -> Value* {
    if (!args.between(2, 3)) return nullptr;
    if (Value* value = dict_get(r, args[0], args[1])) return value;
    return args.size() == 3 ? args[2] : r.none();
  });
  table.add("dict.__contains__", [](Recorder& r, Args args) {
    return args.exactly(2) ? r.boolean(dict_get(r, args[0], args[1]) != nullptr) : nullptr;
  });
  table.add("set.__contains__", set_contains);
  table.add("frozenset.__contains__", set_contains);
  table.add("instructions.merge_keywords", merge_keywords);
  table.add("instructions.build_dict", [](Recorder& r, Args args) {
    return build_dict(r, args.all, args.all.subspan(args.all.empty() ? 0 : 1), 2);
  });
  table.add("instructions.build_keyed_dict", [](Recorder& r, Args args) {
    return build_dict(r, elements(r, args.all.back()), args.all.first(args.size() - 1), 1);
  });
}

}  // namespace vkc
