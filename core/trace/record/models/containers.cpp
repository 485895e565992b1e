// Tuples, lists, deques and sets, and what all containers share.

#include <format>

#include "core/trace/record/finalizers.h"
#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

// Longer plain data is cheaper to handle whole, on each run, than item by item.
constexpr Py_ssize_t kMaxItemised = 256;

bool is_int(Recorder& r, Value* value) {
  return r.type_of(value) == &PyLong_Type || r.type_of(value) == &PyBool_Type;
}

std::vector<Value*> read_items(Recorder& r, Value* sequence) {
  std::vector<Value*> items(r.pin_index(r.read(Step::Length, sequence)));
  for (size_t i = 0; i < items.size(); ++i) items[i] = r.item(sequence, static_cast<int>(i));
  return items;
}

// One guard covers a tuple of plain keys.
std::vector<Value*> read_keys(Recorder& r, Value* container) {
  Value* keys = r.compute(known<"intrinsics.listing">(), {container});
  if (is_flat(keys->ptr(), &r)) r.pin(keys);
  return read_items(r, keys);
}

nb::object boxes(Recorder& r, Values items) {
  nb::list list;
  for (Value* item : items) list.append(nb::handle(r.box(item)));
  return list;
}

nb::object read_shadow(Recorder& r, Value* container) {
  PyObject* object = container->ptr();
  if (PyList_Check(object)) {
    std::vector<Value*> items = read_items(r, container);
    for (const Effect& append : container->writes) items.push_back(append.arguments[1]);
    return boxes(r, items);
  }
  if (PyAnySet_Check(object)) {
    nb::set set;
    for (Value* key : read_keys(r, container)) set.add(shadow_key(r, key));
    return set;
  }
  if (!PyDict_Check(object)) {
    PyObject* maxlen = r.pin(field(r, container, find_in_type(deque_type(), interned<"maxlen">())));
    Value* items = r.compute(known<"intrinsics.listing">(), {container});
    return nb::handle(deque_type())(boxes(r, read_items(r, items)), nb::handle(maxlen));
  }
  r.type_of(container);
  nb::object dict = nb::handle(PyODict_Check(object) ? &PyODict_Type : &PyDict_Type)();
  for (Value* key : read_keys(r, container)) {
    dict[shadow_key(r, key)] = nb::handle(r.box(r.read(Step::DictGet, container, key)));
  }
  for (const Effect& write : container->writes) {
    const nb::object key = shadow_key(r, write.arguments[1]);
    if (write.arguments.size() == 3) {
      dict[key] = nb::handle(r.box(write.arguments[2]));
    } else {
      nb::del(dict[key]);
    }
  }
  return dict;
}

nb::object pinned_index(Recorder& r, Value* index) {
  if (is_int(r, index) || r.is(index, Py_None)) return nb::borrow(r.pin(index));
  if (r.type_of(index) != &PySlice_Type) return {};
  const nb::object start = pinned_index(r, field<"start">(r, index));
  const nb::object stop = pinned_index(r, field<"stop">(r, index));
  const nb::object step = pinned_index(r, field<"step">(r, index));
  if (!start.is_valid() || !stop.is_valid() || !step.is_valid()) return {};
  return checked(PySlice_New(start.ptr(), stop.ptr(), step.ptr()));
}

// The order of a set depends on how the sets merged into it were laid out, which a copy would lose.
Value* set_operand(Recorder& r, Value* target, Value* operand) {
  operand = r.canonical(operand);
  if (operand == target) throw Break{BreakKind::OpaqueCall, "a set is updated from itself"};
  if (!operand->is_real()) {
    if (is_plain(r, operand)) return as_real(r, operand);
    Value* twin = r.container(&PySet_Type);
    twin->shadow = checked(PySet_New(operand->shadow.ptr()));
    twin->writes = operand->writes;
    for (Effect& write : twin->writes) write.arguments[0] = twin;
    return twin;
  }
  if (!target->is_real()) {
    if (operand->mutated) throw Cut{};
    operand->lent = true;
  }
  return operand;
}

nb::object shadow_keys(Recorder& r, Value* target, Value*& argument) {
  if (argument->frozen) return argument->object;
  const bool is_set =
      r.is_instance(argument, &PySet_Type) || r.is_instance(argument, &PyFrozenSet_Type);
  const auto items = is_set ? elements(r, argument) : try_elements(r, argument);
  if (!items) return {};
  nb::list keys;
  for (Value* item : *items) keys.append(shadow_key(r, item));
  if (is_set) {
    argument = set_operand(r, target, argument);
  } else if (r.type_of(argument) == &PyDict_Type) {  // a set makes room for a dict's keys at once
    argument = r.container(&PyDict_Type);
    for (Value* item : *items) dict_set(r, argument, item, r.none());
  } else {
    argument = r.tuple(*items);
  }
  return keys;
}

// What a method gets in place of an argument, by its role. May replace the argument with a copy
// that later changes do not affect. Null if the argument does not suit the role.
nb::object shadow_argument(Recorder& r, char role, Value* self, Value*& argument) {
  if (role == 'v') return nb::borrow(r.box(argument));
  if (role == 'k') return shadow_key(r, argument);
  if (role == 'i') return pinned_index(r, argument);
  if (role == 'c' && r.type_of(argument) != Py_TYPE(self->shadow.ptr())) return {};
  if (role == 'o' && r.canonical(argument) == self) return {};
  if (role == 'K') return shadow_keys(r, self, argument);
  const std::optional<std::vector<Value*>> items = try_elements(r, argument);
  if (!items) return {};
  argument = r.tuple(*items);
  return boxes(r, *items);
}

Value* from_shadow(Recorder& r, Value* self, const nb::object& result) {
  if (result.is(self->shadow)) return self;
  if (!PyList_CheckExact(result.ptr()) && !PyDict_CheckExact(result.ptr())) {
    return r.unbox(result.ptr());
  }
  Value* fresh = r.container(Py_TYPE(result.ptr()));
  fresh->shadow = result;
  return fresh;
}

// Runs a method that moves elements without looking at them, on the container's shadow. There is a
// role for each argument: a value, a key, an index, a container of the same kind, or a sequence of
// values (s; o if it must be another object) or of keys (K).
Value* run_on_shadow(Recorder& r, PyObject* method, std::string_view roles, bool mutates,
                     Args args) {
  if (args.all.size() > roles.size() + 1) return nullptr;
  if (PyDescr_TYPE(method) == &PyDict_Type && r.is_instance(args[0], &PyODict_Type)) return nullptr;
  Value* self = r.canonical(args[0]);
  // Reading all of a long container in each segment would make a loop over it quadratic.
  if (!self->shadow.is_valid() &&
      nb::cast<int64_t>(r.read(Step::Length, self)->object) > kMaxItemised) {
    r.is(r.compute(known<"operator.gt">(), {r.read(Step::Length, self), r.integer(kMaxItemised)}),
         Py_True);
    if (!mutates) return nullptr;
    throw Break{BreakKind::OpaqueObject,
                std::format("{}() changes a container of more than {} items", callable_name(method),
                            kMaxItemised)};
  }
  std::vector<Value*> arguments(args.all.begin(), args.all.end());
  std::vector<nb::object> converted{nb::borrow(shadow_of(r, self))};
  for (size_t i = 1; i < arguments.size(); ++i) {
    converted.push_back(shadow_argument(r, roles[i - 1], self, arguments[i]));
    if (!converted.back().is_valid()) return nullptr;
  }
  if (mutates && self->is_real() && !std::exchange(self->elements_watched, true)) {
    for (Value* item : elements(r, self)) {
      note_displaced(r, PyDict_Check(self->ptr()) ? dict_get(r, self, item) : item);
    }
  }
  if (mutates) will_change(r, self);
  const nb::object result = nb::steal(PyObject_Vectorcall(
      method, reinterpret_cast<PyObject**>(converted.data()), args.size(), args.keywords));
  if (!result.is_valid()) raise_current_error(r);
  if (mutates && self->is_real()) {
    r.add_effect(r.constant(method), std::move(arguments));
  } else if (mutates && PySet_Check(self->shadow.ptr())) {
    self->writes.push_back({r.constant(method), std::move(arguments)});
  }
  return from_shadow(r, self, result);
}

Value* append(Recorder& r, Args args) {
  if (!args.exactly(2)) return nullptr;
  Value* list = will_change(r, args[0]);
  Effect effect{r.constant(known<"list.append">()), {list, args[1]}};
  if (list->is_real()) r.add_effect(effect.callee, effect.arguments);
  if (list->shadow.is_valid()) {
    nb::borrow<nb::list>(list->shadow).append(nb::handle(r.box(args[1])));
  } else {
    list->writes.push_back(std::move(effect));
  }
  return r.none();
}

Value* index_or_slice(Recorder& r, Args args) {
  if (!args.exactly(2)) return nullptr;
  const bool is_list = r.is_instance(args[0], &PyList_Type);
  if (is_int(r, args[1])) {
    if (Value* item = sequence_item(r, args[0], args[1])) return item;
    PyErr_Format(PyExc_IndexError, "%s index out of range", is_list ? "list" : "tuple");
    raise_current_error(r);
  }
  if (args[0]->is_real() && r.type_of(args[1]) == &PySlice_Type && is_plain(r, args[0]) &&
      (is_list || Py_SIZE(args[0]->ptr()) > kMaxItemised)) {
    return nullptr;  // a list of numbers that grows need not be guarded by its length
  }
  const nb::object index = pinned_index(r, args[1]);
  if (!index.is_valid()) return nullptr;
  const nb::object all =
      is_list ? nb::borrow(shadow_of(r, args[0])) : boxes(r, elements(r, args[0]));
  const nb::object part = nb::steal(PyObject_GetItem(all.ptr(), index.ptr()));
  if (!part.is_valid()) raise_current_error(r);
  Value* list = r.container(&PyList_Type);
  list->shadow = part;
  return is_list ? list : r.tuple(elements(r, list));
}

// The arguments of `list(x)` and `tuple(x)`, unless it is better to copy them whole.
std::optional<std::vector<Value*>> items_to_copy(Recorder& r, Args args) {
  if (args.exactly(0)) return std::vector<Value*>();
  if (!args.exactly(1)) return std::nullopt;
  if (args[0]->is_real() && is_plain(r, args[0]) &&
      PyObject_Length(args[0]->ptr()) > kMaxItemised) {
    return std::nullopt;
  }
  PyErr_Clear();
  return try_elements(r, args[0]);
}

Value* concatenate_tuples(Recorder& r, Args args) {
  if (!args.exactly(2) || !r.is_instance(args[1], &PyTuple_Type)) return nullptr;
  std::vector<Value*> items = elements(r, args[0]);
  for (Value* item : elements(r, args[1])) items.push_back(item);
  return r.tuple(items);
}

struct ShadowMethod {
  const char* name;
  const char* roles;
  bool mutates = true;
};

constexpr ShadowMethod kShadowMethods[] = {
    {"list.extend", "s"},
    {"list.insert", "iv"},
    {"list.pop", "i"},
    {"list.clear", ""},
    {"list.reverse", ""},
    {"list.__delitem__", "i"},
    {"list.__iadd__", "s"},
    {"list.__imul__", "i"},
    {"list.__init__", "o"},
    {"list.copy", "", false},
    {"list.__add__", "c", false},
    {"list.__mul__", "i", false},
    {"list.__rmul__", "i", false},

    {"collections.deque.append", "v"},
    {"collections.deque.appendleft", "v"},
    {"collections.deque.pop", ""},
    {"collections.deque.popleft", ""},
    {"collections.deque.extend", "s"},
    {"collections.deque.extendleft", "s"},
    {"collections.deque.rotate", "i"},
    {"collections.deque.clear", ""},
    {"collections.deque.reverse", ""},
    {"collections.deque.insert", "iv"},
    {"collections.deque.__init__", "oi"},
    {"collections.deque.__setitem__", "iv"},
    {"collections.deque.__delitem__", "i"},
    {"collections.deque.__getitem__", "i", false},

    {"set.add", "k"},
    {"set.discard", "k"},
    {"set.remove", "k"},
    {"set.clear", ""},
    {"set.update", "K"},
    {"set.__init__", "K"},
    {"set.difference_update", "K"},

    {"dict.clear", ""},
    {"dict.popitem", ""},
    {"collections.OrderedDict.clear", ""},
    {"collections.OrderedDict.popitem", "i"},
    {"collections.OrderedDict.move_to_end", "ki"},
};

}  // namespace

PyTypeObject* deque_type() { return as_type(known<"collections.deque">()); }

PyObject* shadow_of(Recorder& r, Value* container) {
  container = r.canonical(container);
  if (!container->shadow.is_valid()) container->shadow = read_shadow(r, container);
  return container->shadow.ptr();
}

std::vector<Value*> elements(Recorder& r, Value* container) {
  if (r.is_instance(container, &PyTuple_Type)) {
    if (container->is_real()) return read_items(r, container);
    return container->type == &PyTuple_Type ? container->parts
                                            : elements(r, container->parts.back());
  }
  std::vector<Value*> items;
  for (nb::handle element : nb::handle(shadow_of(r, container)))
    items.push_back(r.unbox(element.ptr()));
  return items;
}

std::optional<std::vector<Value*>> try_elements(Recorder& r, Value* iterable) {
  PyTypeObject* type = r.type_of(iterable);
  if (type == &PyRange_Type || type == &PyUnicode_Type) {
    Value* items = r.try_compute(known<"tuple">(), {std::span(&iterable, 1)});
    if (items != nullptr) return read_items(r, items);
    PyErr_Clear();
    return std::nullopt;
  }
  for (PyTypeObject* base :
       {&PyTuple_Type, &PyList_Type, &PyODict_Type, &PyDict_Type, deque_type()}) {
    if (PyType_IsSubtype(type, base) == 0) continue;
    PyObject* name = interned<"__iter__">();
    if (!r.is(r.lookup(type, name), find_in_type(base, name))) break;
    return elements(r, iterable);
  }
  return std::nullopt;
}

Value* length(Recorder& r, Value* container) {
  if (r.is_instance(container, &PyTuple_Type)) {
    if (container->is_real()) return r.read(Step::Length, container);
    return container->type == &PyTuple_Type ? r.integer(std::ssize(container->parts))
                                            : length(r, container->parts.back());
  }
  container = r.canonical(container);
  if (container->shadow.is_valid() ||
      (!container->writes.empty() && PyDict_Check(container->ptr()))) {
    return r.integer(PyObject_Length(shadow_of(r, container)));
  }
  Value* before = r.read(Step::Length, container);
  if (container->writes.empty()) return before;
  return r.compute(known<"operator.add">(), {before, r.integer(std::ssize(container->writes))});
}

Value* sequence_item(Recorder& r, Value* sequence, Value* index) {
  if (r.is_instance(sequence, &PyList_Type)) sequence = r.canonical(sequence);
  if (sequence->is_real() && !sequence->shadow.is_valid()) {
    const auto appended = std::ssize(sequence->writes);
    if (appended == 0) return r.present(r.read(Step::Item, sequence, index));
    if (index->pinned && r.pin_index(index) < 0 && r.pin_index(index) >= -appended) {
      return sequence->writes.end()[r.pin_index(index)].arguments[1];
    }
    if (r.is(r.compute(known<"operator.ge">(), {index, r.integer(0)}), Py_True)) {
      if (Value* item = r.present(r.read(Step::Item, sequence, index))) return item;
      Value* beyond = r.compute(known<"operator.sub">(), {index, r.read(Step::Length, sequence)});
      const int64_t position = r.pin_index(beyond);
      return position < appended ? sequence->writes[position].arguments[1] : nullptr;
    }
    shadow_of(r, sequence);
  }
  if (!sequence->shadow.is_valid() && sequence->type != &PyTuple_Type) {
    return sequence_item(r, sequence->parts.back(), index);
  }
  PyObject* shadow = sequence->shadow.ptr();
  const int64_t size = shadow != nullptr ? PyList_GET_SIZE(shadow) : std::ssize(sequence->parts);
  int64_t position = r.pin_index(index);
  if (position < 0) position += size;
  if (position < 0 || position >= size) return nullptr;
  return shadow != nullptr ? r.unbox(PyList_GET_ITEM(shadow, position)) : sequence->parts[position];
}

Value* make_list(Recorder& r, Values items) {
  Value* list = r.container(&PyList_Type);
  list->shadow = boxes(r, items);
  return list;
}

Value* tuple_subclass(Recorder& r, PyTypeObject* type, Value* items) {
  PyTypeObject* native = type;
  PyObject* name = interned<"__new__">();
  while (!PyCFunction_Check(find_in_type(native, name))) native = native->tp_base;
  return r.make(type, r.constant(find_in_type(native, name)), {r.constant(type), items});
}

Value* will_change(Recorder& r, Value* container) {
  container = r.canonical(container);
  r.require_own(container);
  if (container->lent) throw Cut{};
  if (const auto open = r.open_iterators.find(container); open != r.open_iterators.end()) {
    for (Value* iterator : open->second) {
      if (iterator->cursor->exhausted) continue;
      if (!is_reachable(r, iterator)) {
        if (iterator->is_real()) throw Cut{};  // other real objects may still refer to it
        continue;
      }
      throw Break{BreakKind::OpaqueIterator,
                  std::format("{} changes while it is being iterated", r.describe(container))};
    }
    r.open_iterators.erase(open);
  }
  container->mutated = true;
  return container;
}

void add_container_models(ModelTable& table) {
  for (const ShadowMethod& entry : kShadowMethods) {
    table.add(entry.name, [entry, method = resolve(entry.name)](Recorder& r, Args args) {
      // Keywords are left to stand-ins, which pass them on by position.
      if (args.keywords != nullptr) return static_cast<Value*>(nullptr);
      return run_on_shadow(r, method, entry.roles, entry.mutates, args);
    });
  }
  table.add("list.__setitem__", [](Recorder& r, Args args) -> Value* {
    if (!args.exactly(3)) return nullptr;
    const char* roles = r.type_of(args[1]) == &PySlice_Type ? "is" : "iv";
    return run_on_shadow(r, known<"list.__setitem__">(), roles, true, args);
  });
  table.add("list.append", append);
  table.add("list.__getitem__", index_or_slice);
  table.add("tuple.__getitem__", index_or_slice);
  table.add("tuple.__add__", concatenate_tuples);
  for (PyTypeObject* type :
       {&PyTuple_Type, &PyList_Type, &PyDict_Type, &PySet_Type, &PyFrozenSet_Type, deque_type()}) {
    table.add(type, "__len__", [](Recorder& r, Args args) {
      return args.exactly(1) ? length(r, args[0]) : nullptr;
    });
  }
  table.add("instructions.build_tuple", [](Recorder& r, Args args) { return r.tuple(args.all); });
  table.add("instructions.build_list",
            [](Recorder& r, Args args) { return make_list(r, args.all); });
  table.add("list", [](Recorder& r, Args args) {
    const auto items = items_to_copy(r, args);
    return items ? make_list(r, *items) : nullptr;
  });
  table.add("tuple", [](Recorder& r, Args args) -> Value* {
    if (args.exactly(1) && r.type_of(args[0]) == &PyTuple_Type) return args[0];
    const auto items = items_to_copy(r, args);
    return items ? r.tuple(*items) : nullptr;
  });
  table.add("set", [](Recorder& r, Args args) {
    return args.exactly(0) ? r.container(&PySet_Type) : nullptr;
  });
  table.add("instructions.unpack", [](Recorder& r, Args args) -> Value* {
    const auto items =
        r.type_of(args[0]) == &PyRange_Type ? std::nullopt : try_elements(r, args[0]);
    return items && std::ssize(*items) == r.pin_index(args[1]) ? r.tuple(*items) : nullptr;
  });
  table.add("intrinsics.tuple_of_type", [](Recorder& r, Args args) {
    return tuple_subclass(r, as_type(r.pin(args[0])), args[1]);
  });
}

}  // namespace vkc
