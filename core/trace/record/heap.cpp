#include "core/trace/record/heap.h"

namespace vkc {
namespace {

const char* const kBoxName = "vkcompile.value";

uint64_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool is_mutable_type(PyObject* object) {
  return PyType_Check(object) && !PyType_HasFeature(as_type(object), Py_TPFLAGS_IMMUTABLETYPE) &&
         find_in_type(as_type(object), interned<"_is_standin">()) == nullptr;
}

// Such as a member of an IntEnum, which is a constant when it comes from a dict's keys.
bool is_scalar_with_attributes(PyObject* object) {
  return (PyLong_Check(object) || PyUnicode_Check(object) || PyFloat_Check(object) ||
          PyBytes_Check(object)) &&
         is_mutable_type(as_object(Py_TYPE(object)));
}

}  // namespace

size_t Heap::ReadKeyHash::operator()(const ReadKey& key) const {
  return mix(mix(address(key.a), address(key.b)), static_cast<uint64_t>(key.step));
}

Value* Heap::constant(PyObject* object) {
  Value*& value = constants_[object];
  if (value != nullptr) return value;
  value = &values_.emplace_back();
  value->object = nb::borrow(object);
  value->type = Py_TYPE(object);
  value->pinned = true;
  value->frozen = !is_mutable_type(object) && !is_scalar_with_attributes(object);
  const bool by_value = PyLong_CheckExact(object) || PyUnicode_CheckExact(object);
  value->source = by_value ? PyObject_Hash(object) : address(value->type);
  return value;
}

Value* Heap::in_register(nb::object object, Reg reg, uint64_t source) {
  Value* value = &values_.emplace_back();
  value->object = std::move(object);
  value->reg = reg;
  value->source = source;
  return value;
}

Value* Heap::symbolic(Sym sym) {
  if (sym.is_constant()) return integer(sym.hint());
  Value* value = in_register(nb::int_(sym.hint()), new_register(), 0);
  value->type = &PyLong_Type;
  value->sym = sym;
  value->rests_on_symbol = true;
  tape_.guards.push_back({.step = Step::Evaluate, .out = value->reg, .b = add_sym(sym)});
  return value;
}

Reg Heap::add_sym(Sym value) {
  tape_.syms.push_back(value);
  return static_cast<Reg>(tape_.syms.size() - 1);
}

Value* Heap::make(PyTypeObject* type, Value* maker, std::vector<Value*> parts) {
  Value* value = &values_.emplace_back();
  value->type = type;
  value->branch = branch;
  value->maker = maker;
  value->parts = std::move(parts);
  return value;
}

Value* Heap::tuple(Values items) {
  if (items.empty()) return constant(tuple_of({}).ptr());  // CPython has only one
  return make(&PyTuple_Type, constant(known<"instructions.build_tuple">()),
              {items.begin(), items.end()});
}

Value* Heap::container(PyTypeObject* type) {
  Value* value = make(type, constant(type), {});
  value->shadow = nb::handle(type)();
  return value;
}

Cursor* Heap::add_cursor(Value* iterator, Cursor cursor) {
  return iterator->cursor = &cursors_.emplace_back(cursor);
}

Reg Heap::reg(Value* value) {
  if (value->reg == kNoReg) {
    require_known(value);
    value->reg = ~static_cast<Reg>(tape_.constants.size());
    tape_.constants.push_back(value->object);
  }
  return value->reg;
}

TapeOp Heap::with_operands(TapeOp op, std::span<const Reg> operands) {
  op.first_operand = static_cast<uint32_t>(tape_.operands.size());
  op.operand_count = static_cast<uint32_t>(operands.size());
  tape_.operands.insert(tape_.operands.end(), operands.begin(), operands.end());
  return op;
}

void Heap::check(Step step, Value* a, Reg b) {
  tape_.guards.push_back({.step = step, .a = reg(a), .b = b});
}

Value* Heap::read(Step step, Value* a, Value* b) {
  require_known(a);
  if (b != nullptr) require_known(b);
  Value*& result = reads_[{step, a, b}];
  if (result != nullptr) return result;
  nb::object object = checked(vkc::read(step, a->ptr(), b != nullptr ? b->ptr() : nullptr));
  if (a->frozen && (b == nullptr || b->pinned)) return result = constant(object.ptr());
  const uint64_t source = mix(mix(a->source, b != nullptr ? b->source : 0), static_cast<int>(step));
  result = in_register(std::move(object), new_register(), source);
  tape_.guards.push_back({step, result->reg, reg(a), b != nullptr ? reg(b) : kNoReg});
  return result;
}

Value* Heap::try_compute(PyObject* callee, Args args, bool every_run) {
  std::vector<PyObject*> objects;
  uint64_t source = address(callee);
  for (Value* argument : args.all) {
    require_known(argument);
    objects.push_back(argument->ptr());
    source = mix(source, argument->source);
    every_run |= !argument->frozen;
  }
  nb::object object =
      nb::steal(PyObject_Vectorcall(callee, objects.data(), args.size(), args.keywords));
  if (!object.is_valid()) return nullptr;
  if (!every_run) return constant(object.ptr());

  const bool builds_tuple = callee == known<"instructions.build_tuple">();
  std::vector<Reg> operands;
  if (!builds_tuple) operands.push_back(reg(constant(callee)));
  for (Value* argument : args.all) operands.push_back(reg(argument));
  Value* result = in_register(std::move(object), new_register(), source);
  result->rests_on_symbol = std::ranges::any_of(args.all, [](const Value* argument) {
    return argument->rests_on_symbol && !argument->pinned;
  });
  if (Py_REFCNT(result->ptr()) == 1) result->branch = branch;  // a new object
  const Reg keywords = args.keywords != nullptr ? reg(constant(args.keywords)) : kNoReg;
  tape_.guards.push_back(
      with_operands({builds_tuple ? Step::Tuple : Step::Call, result->reg, keywords}, operands));
  return result;
}

Value* Heap::compute(PyObject* callee, Values args) {
  Value* result = try_compute(callee, {args});
  if (result == nullptr) throw nb::python_error();
  return result;
}

Value* Heap::observe(PyObject* callee) {
  Value*& result = reads_[{Step::Call, constant(callee), nullptr}];
  if (result == nullptr) result = try_compute(callee, {}, true);
  if (result == nullptr) throw nb::python_error();
  return result;
}

PyTypeObject* Heap::type_of(Value* value) {
  require_known(value);
  if (value->type == nullptr) {
    value->type = Py_TYPE(value->ptr());
    check(Step::TypeIs, value, reg(constant(value->type)));
  }
  return value->type;
}

bool Heap::is_subtype(PyTypeObject* type, PyTypeObject* base) {
  return type == base || is(read(Step::IsSubtype, constant(type), constant(base)), Py_True);
}

// Assigning to __bases__ cannot change which built-in layout a class has, so this needs no guard.
bool Heap::is_instance(Value* value, PyTypeObject* base) {
  if (PyType_IsSubtype(kind_of(value), base) == 0) return false;
  if (base != &PyBaseObject_Type) require_known(value);
  return true;
}

PyObject* Heap::pin(Value* value) {
  require_known(value);
  if (!value->pinned) {
    PyObject* object = value->ptr();
    const bool by_value = is_scalar_type(Py_TYPE(object)) || PyTuple_CheckExact(object);
    if (value->sym) {
      value->sym->specialize();
    } else {
      check(by_value ? Step::Equal : Step::Is, value, reg(constant(object)));
    }
    value->pinned = true;
    value->frozen = by_value || (PyType_Check(object) && !is_mutable_type(object)) ||
                    PyCode_Check(object) || PyCFunction_Check(object);
    value->type = Py_TYPE(object);
  }
  return value->ptr();
}

int64_t Heap::pin_index(Value* value) { return PyNumber_AsSsize_t(pin(value), nullptr); }

bool Heap::is(Value* value, PyObject* object) {
  if (value->type == Py_TYPE(object) || (value->has_open_type() && PyNumber_Check(object) != 0)) {
    require_known(value);
  }
  if (!value->is_real()) return false;
  const bool result = value->ptr() == object;
  if (value->pinned || (value->type != nullptr && value->type != Py_TYPE(object))) return result;
  if (result) {
    check(Step::Is, value, reg(constant(object)));
    value->pinned = true;
    value->frozen = constant(object)->frozen;
    value->type = Py_TYPE(object);
  } else if (checked_.insert({Step::IsNot, value, constant(object)}).second) {
    check(Step::IsNot, value, reg(constant(object)));
  }
  return result;
}

bool Heap::same(Value* a, Value* b) {
  if (a == b) return true;
  for (int turn = 0; turn < 2; ++turn, std::swap(a, b)) {
    for (Value* candidate : a->may_be) {
      if (same(candidate, b)) throw Cut{};
    }
  }
  if ((a->late != nullptr || b->late != nullptr) && kind_of(a) == kind_of(b)) {
    require_known(a);
    require_known(b);
  }
  if (!a->is_real() || !b->is_real()) return false;
  // Two equal strings or numbers may be one object in one run and two in the next.
  const auto is_fixed = [](Value* value) { return value->pinned && value->reg < 0; };
  if (is_fixed(a) && is_fixed(b)) return a->ptr() == b->ptr();
  for (int turn = 0; turn < 2; ++turn, std::swap(a, b)) {
    if (is_fixed(b) && !a->pinned) return is(a, b->ptr());
  }
  const bool result = a->ptr() == b->ptr();
  check(result ? Step::Is : Step::IsNot, a, reg(b));
  return result;
}

Value* Heap::canonical(Value* value) {
  if (!value->is_real() || value->frozen) return value;
  Value*& first = canonical_[value->ptr()];
  if (first == nullptr) {
    first = value;
    canonical_order_.push_back(value);
  } else if (first != value && checked_.insert({Step::Is, value, first}).second) {
    check(Step::Is, value, reg(first));
  }
  if (first->stale) throw Cut{};
  if (first->type == nullptr) first->type = value->type;
  return first;
}

Value* Heap::lookup(PyTypeObject* type, PyObject* name) {
  for (size_t i = type_assignments_.size(); i-- > 0;) {
    const TypeAssignment& assignment = type_assignments_[i];
    if (assignment.name != name || !is_subtype(type, assignment.type)) continue;
    if (assignment.type != type) throw Cut{};  // a class in between may hide it
    return assignment.value;
  }
  return present(read(Step::TypeLookup, constant(type), constant(name)));
}

void Heap::assign_in_type(PyTypeObject* type, PyObject* name, Value* value) {
  add_effect(constant(find_in_type(&PyType_Type, interned<"__setattr__">())),
             {constant(type), constant(name), value});
  std::erase_if(type_assignments_, [&](const TypeAssignment& earlier) {
    return earlier.type == type && earlier.name == name;
  });
  type_assignments_.push_back({type, name, value});
}

bool Heap::was_assigned_in_type(PyObject* name) const {
  return std::ranges::find(type_assignments_, name, &TypeAssignment::name) !=
         type_assignments_.end();
}

bool Heap::is_scalar_type(PyTypeObject* type) const {
  return type == &PyLong_Type || type == &PyUnicode_Type || type == &PyFloat_Type ||
         type == &PyBool_Type || type == Py_TYPE(Py_None) || type == &PyBytes_Type ||
         type == &PyComplex_Type || type == &PyRange_Type || type == &PyEllipsis_Type ||
         type == Py_TYPE(Py_NotImplemented) || library_.is_constant_type(type);
}

PyObject* Heap::box(Value* value) {
  if (!value->box.is_valid()) value->box = checked(PyCapsule_New(value, kBoxName, nullptr));
  return value->box.ptr();
}

Value* Heap::boxed(PyObject* element) {
  if (!PyCapsule_CheckExact(element)) return nullptr;
  return static_cast<Value*>(PyCapsule_GetPointer(element, kBoxName));
}

Value* Heap::unbox(PyObject* element) {
  if (Value* value = boxed(element)) return value;
  if (!PyTuple_CheckExact(element)) return constant(element);
  std::vector<Value*> items;
  for (PyObject* item : tuple_items(element)) items.push_back(unbox(item));
  return tuple(items);
}

PyObject* Heap::identity_key(Value* value) {
  value = canonical(value);
  if (value->is_real() && checked_.insert({Step::Distinct, value, nullptr}).second) {
    identity_keys_.push_back(value);
  }
  return box(value);
}

void Heap::add_effect(Value* callee, std::vector<Value*> arguments) {
  effects_.push_back({callee, std::move(arguments)});
}

void Heap::guard_distinct(const std::vector<Value*>& first, const std::vector<Value*>& others) {
  if (first.empty() || first.size() + others.size() < 2) return;
  std::vector<Reg> operands;
  for (Value* value : first) operands.push_back(reg(value));
  for (Value* value : others) operands.push_back(reg(value));
  tape_.guards.push_back(
      with_operands({.step = Step::Distinct, .b = static_cast<Reg>(first.size())}, operands));
}

void Heap::guard_aliasing() {
  // Only objects of one type can turn out to be one object. A namespace's type is not guarded.
  const auto kind = [](Value* value) {
    return PyDict_Check(value->ptr()) ? &PyDict_Type : Py_TYPE(value->ptr());
  };
  std::unordered_set<PyTypeObject*> mutated_kinds;
  std::vector<Value*> mutated;
  std::vector<Value*> others;
  for (Value* value : canonical_order_) {
    if (value->mutated) mutated_kinds.insert(kind(value));
  }
  for (Value* value : canonical_order_) {
    if (mutated_kinds.contains(kind(value))) (value->mutated ? mutated : others).push_back(value);
  }
  guard_distinct(mutated, others);
  guard_distinct(identity_keys_, {});
}

}  // namespace vkc
