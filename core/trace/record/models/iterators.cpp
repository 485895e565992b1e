// Iterators over the built-in containers. All others are stand-ins.

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

// The type of `iter(x)` for an x like the example.
Value* start(Recorder& r, PyObject* example, Value* maker, Value* source, const Cursor& cursor) {
  const nb::object sample = nb::handle(maker->ptr())(nb::handle(example));
  Value* iterator = r.make(Py_TYPE(sample.ptr()), maker, {source});
  r.add_cursor(iterator, cursor);
  return iterator;
}

Model iterate_sequence(PyTypeObject* base) {
  return [base](Recorder& r, Args args) -> Value* {
    if (!args.exactly(1)) return nullptr;
    Value* sequence = args[0];
    const bool is_container = base == &PyList_Type || base == &PyTuple_Type;
    if (!is_container && r.type_of(sequence) != base) return nullptr;
    const nb::object example = is_container ? nb::handle(base)() : sequence->object;
    return start(r, example.ptr(), r.constant(find_in_type(base, interned<"__iter__">())), sequence,
                 {sequence, r.integer(0)});
  };
}

Value* watch(Recorder& r, Value* iterator) {
  if (Value* container = iterator->cursor->container)
    r.open_iterators[container].push_back(iterator);
  return iterator;
}

// A set's order depends on its history, so it is read from a real set that has the same one.
Value* set_items(Recorder& r, Value* set) {
  if (set->is_real() && set->mutated) throw Cut{};
  if (!set->is_real() && !is_plain(r, set)) {
    throw Break{BreakKind::OpaqueIterator, "the order of a new set of objects is not known yet"};
  }
  return r.compute(known<"intrinsics.listing">(), {set->is_real() ? set : as_real(r, set)});
}

// iterate_copy(container, source, make_iterator, part, type): `source` is the container or a view
// of it.
Value* iterate_copy(Recorder& r, Args args) {
  Value* container = r.canonical(args[0]);
  const bool is_set =
      r.is_instance(container, &PySet_Type) || r.is_instance(container, &PyFrozenSet_Type);
  Value* items = is_set ? set_items(r, container) : r.tuple(elements(r, container));
  Value* iterator = r.make(as_type(r.pin(args[4])), args[2], {args[1]});
  r.add_cursor(iterator,
               {items, r.integer(0), container, static_cast<Cursor::Yield>(r.pin_index(args[3]))});
  return watch(r, iterator);
}

// A real iterator is read through `__reduce__`, and advanced by effects.
Cursor& cursor_of(Recorder& r, Value* iterator) {
  if (iterator->cursor != nullptr) return *iterator->cursor;
  Value* state = r.compute(known<"iterators.inspect">(), {iterator});
  if (!r.is(state, Py_None)) {
    Cursor cursor{r.item(state, 0), r.item(state, 1)};
    if (Value* container = r.item(state, 2); !r.is(container, Py_None)) {
      r.type_of(container);
      cursor.container = r.canonical(container);
      if (cursor.container->mutated) throw Cut{};
    }
    r.add_cursor(iterator, cursor);
    return *watch(r, iterator)->cursor;
  }
  throw Break{BreakKind::OpaqueIterator, std::format("next() on {}", r.describe(iterator))};
}

// Null at the end.
Value* advance(Recorder& r, Value* iterator) {
  iterator = r.canonical(iterator);
  Cursor& cursor = cursor_of(r, iterator);
  if (cursor.exhausted) return nullptr;
  r.require_own(iterator);
  Value* item = sequence_item(r, cursor.items, cursor.position);
  if (iterator->is_real()) {
    iterator->mutated = true;
    r.add_effect(r.constant(known<"next">()), {iterator, r.none()});
  }
  if (item == nullptr) {
    cursor.exhausted = true;
    return nullptr;
  }
  ++cursor.advanced;
  cursor.position = r.compute(known<"operator.add">(), {cursor.position, r.integer(1)});
  if (cursor.yield == Cursor::Yield::Item) return item;
  Value* value = dict_get(r, cursor.container, item);
  return cursor.yield == Cursor::Yield::DictValue ? value : r.tuple({item, value});
}

bool has_cursor(Recorder& r, Value* iterator) {
  return PySet_Contains(known<"iterators.CURSOR_TYPES">(), as_object(r.type_of(iterator))) == 1;
}

Value* next(Recorder& r, Args args) {
  if (!args.between(1, 2)) return nullptr;
  if (has_cursor(r, args[0])) {
    if (Value* item = advance(r, args[0])) return item;
    if (args.size() == 2) return args[1];
    throw Raised{make_exception(r, PyExc_StopIteration, {})};
  }
  Value* method = r.special(args[0], interned<"__next__">());
  if (method == nullptr) leave_error_to_cpython(r.describe(args[0]) + " is not an iterator");
  if (is_native_method(r, method) && ModelTable::instance().find(r.pin(method)) == nullptr) {
    throw Break{BreakKind::OpaqueIterator, std::format("next() on {}", r.describe(args[0]))};
  }
  return args.size() == 1 ? call_special(r, method, args) : nullptr;
}

Value* iter(Recorder& r, Args args) {
  Value* method = args.exactly(1) ? r.special(args[0], interned<"__iter__">()) : nullptr;
  if (method == nullptr || !is_native_method(r, method)) return nullptr;
  if (wrapped_slot(r.pin(method)) == reinterpret_cast<void*>(PyObject_SelfIter)) return args[0];
  return call(r, method, args);
}

}  // namespace

void add_iterator_models(ModelTable& table) {
  table.add("iter", iter);
  table.add("next", next);
  table.add("intrinsics.iterate_copy", iterate_copy);
  for (PyTypeObject* type :
       {&PyList_Type, &PyTuple_Type, &PyRange_Type, &PyUnicode_Type, &PyBytes_Type}) {
    table.add(type, "__iter__", iterate_sequence(type));
  }
  for (nb::handle type : nb::handle(known<"iterators.CURSOR_TYPES">())) {
    table.add(as_type(type.ptr()), "__next__", next);
  }
}

}  // namespace vkc
