#include "core/trace/record/carried.h"

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

using Kind = Carried::Kind;

constexpr int kMaxDepth = 32;
constexpr size_t kMaxShown = 8;

bool exists_only_in_branch(Recorder& r, Value* value) {
  return r.branch != 0 && value->branch == r.branch && !(value->is_real() && r.is_scalar(value));
}

TensorId number_as_tensor(Recorder& r, Value* number, PyTypeObject* type) {
  Value* dtype = r.constant(PyDict_GetItem(known<"control_flow.DTYPES">(), as_object(type)));
  const nb::object keywords = nb::make_tuple(nb::handle(interned<"dtype">()));
  Value* const arguments[] = {r.tuple({}), number, dtype};
  return tensor_id(
      r, call(r, r.constant(known<"control_flow.torch.full">()), {arguments, keywords.ptr()}));
}

bool is_container(Recorder& r, Value* value, PyTypeObject* type) {
  if (r.is_instance(value, &PyTuple_Type)) return true;
  const bool holds_data =
      r.is_instance(value, &PyList_Type) || r.is_instance(value, &PyDict_Type) ||
      as_object(type) == known<"types.SimpleNamespace">() ||
      r.lookup(type, interned<"__dataclass_fields__">()) != nullptr ||
      (PyDict_GetItem(known<"control_flow.PYTREE_NODES">(), as_object(type)) != nullptr &&
       !r.is_instance(value, deque_type()));
  return holds_data && r.lookup(type, interned<"__del__">()) == nullptr;
}

// The descriptors behind `__slots__`.
std::vector<PyObject*> slots_of(PyTypeObject* type) {
  std::vector<PyObject*> slots;
  for (PyObject* base : tuple_items(type->tp_mro)) {
    if (PyType_FastSubclass(type, Py_TPFLAGS_TUPLE_SUBCLASS)) break;
    if (!PyType_HasFeature(as_type(base), Py_TPFLAGS_HEAPTYPE)) continue;
    for (auto [name, member] : nb::borrow<nb::dict>(as_type(base)->tp_dict)) {
      if (Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type)) slots.push_back(member.ptr());
    }
  }
  return slots;
}

Carried take_apart(Recorder& r, Value* value, int depth) {
  if (depth == kMaxDepth) throw CannotCarry{"a container that holds itself"};
  PyTypeObject* type = value->tensor ? r.library().tensor_type() : r.kind_of(value);
  if (r.library().is_tensor_type(type)) {
    if (exists_only_in_branch(r, value) && value->attributes != nullptr &&
        !elements(r, value->attributes).empty()) {
      throw CannotCarry{"a new tensor with Python attributes"};
    }
    return {Kind::Tensor, r.canonical(value), nullptr, tensor_id(r, value)};
  }
  if (type == &PyLong_Type || type == &PyFloat_Type || type == &PyBool_Type) {
    return {Kind::Number, value, type, number_as_tensor(r, value, type)};
  }
  if (value->late != nullptr || !is_container(r, value, type)) {
    if (exists_only_in_branch(r, value)) throw CannotCarry{"a new " + r.describe(value)};
    return {Kind::Fixed, value, type};
  }

  Carried container{Kind::Container, value, type};
  const auto add = [&](Value* key, Value* item) {
    if (key != nullptr && exists_only_in_branch(r, key) && !is_plain(r, key)) {
      throw CannotCarry{std::format("a dict with a new {} as a key", r.describe(key))};
    }
    container.children.emplace_back(take_apart(r, item, depth + 1)).key = key;
  };
  const auto add_entries = [&](Value* dict) {
    for (Value* key : elements(r, dict)) add(key, dict_get(r, dict, key));
  };
  if (r.is_instance(value, &PyDict_Type)) {
    add_entries(value);
  } else if (r.is_instance(value, &PyTuple_Type) || r.is_instance(value, &PyList_Type)) {
    for (Value* item : elements(r, value)) add(nullptr, item);
  }
  container.item_count = container.children.size();
  if (has_instance_dict(type)) add_entries(attributes_of(r, value));
  for (PyObject* slot : slots_of(type)) {
    if (Value* item = field(r, value, slot)) add(r.constant(slot), item);
  }
  return container;
}

void collect(const Carried& carried, std::vector<TensorId>& tensors) {
  if (carried.kind <= Kind::Number) tensors.push_back(carried.tensor);
  for (const Carried& child : carried.children) collect(child, tensors);
}

bool is_slot(Value* key) { return key->is_real() && Py_IS_TYPE(key->ptr(), &PyMemberDescr_Type); }

bool same_key(Recorder& r, Value* a, Value* b) {
  return a == b || (a != nullptr && b != nullptr && shadow_key(r, a).equal(shadow_key(r, b)));
}

// Whether the two are one object, or one number, in every run.
bool is_shared(Recorder& r, const Carried& a, const Carried& b) {
  Value* first = a.value;
  Value* second = b.value;
  if (first == second) return true;
  if (!first->is_real() || !second->is_real() || a.kind == Kind::Tensor) return false;
  if (a.kind == Kind::Number) {
    if (first->sym && second->sym) return same(resolve(*first->sym), resolve(*second->sym));
    return first->pinned && second->pinned && strictly_equal(first->ptr(), second->ptr());
  }
  if (r.is_scalar(first) && r.is_scalar(second)) return strictly_equal(r.pin(first), r.pin(second));
  return r.same(first, second);
}

Value* new_container(Recorder& r, PyTypeObject* type, Values items) {
  if (type == &PyTuple_Type) return r.tuple(items);
  if (PyType_IsSubtype(type, &PyTuple_Type) != 0) return tuple_subclass(r, type, r.tuple(items));
  PyTypeObject* native = type;
  PyObject* name = interned<"__new__">();
  while (!PyCFunction_Check(find_in_type(native, name))) native = native->tp_base;
  Value* kind = r.constant(type);
  Value* container = allocate(r, find_in_type(native, name), {std::span(&kind, 1)});
  if (PyType_IsSubtype(type, &PyList_Type) != 0) container->shadow = make_list(r, items)->shadow;
  return container;
}

// Notes the tensors that `result` may turn out to be, so that `is` waits for the run.
Value* one_of(Value* result, const Carried& like, const Carried* other) {
  std::unordered_set<Value*> seen;
  for (const Carried* source : {&like, other}) {
    if (source == nullptr) continue;
    const bool is_result = !source->value->may_be.empty();
    for (Value* origin : is_result ? Values(source->value->may_be) : Values(&source->value, 1)) {
      if (seen.insert(origin).second) result->may_be.push_back(origin);
    }
  }
  return result;
}

// Takes its tensors from the front of `tensors`.
Value* assemble(Recorder& r, const Carried& like, const Carried* other,
                std::span<const TensorId>& tensors) {
  if (like.kind == Kind::Fixed || (other != nullptr && is_shared(r, like, *other))) {
    tensors = tensors.subspan(tensors_of(like).size());
    return like.value;
  }
  if (like.kind != Kind::Container) {
    const TensorId tensor = tensors.front();
    tensors = tensors.subspan(1);
    if (like.kind == Kind::Tensor) return one_of(from_operand(r, tensor), like, other);
    return from_operand(r, r.graph().read_number(tensor, current_place(r)));
  }
  std::vector<Value*> parts;
  for (size_t i = 0; i < like.children.size(); ++i) {
    parts.push_back(
        assemble(r, like.children[i], other != nullptr ? &other->children[i] : nullptr, tensors));
  }
  Value* container = new_container(r, like.type, Values(parts).first(like.item_count));
  for (size_t i = 0; i < parts.size(); ++i) {
    Value* key = like.children[i].key;
    if (key == nullptr) continue;
    if (i >= like.item_count && is_slot(key)) {
      set_field(r, container, key->ptr(), parts[i]);
    } else {
      dict_set(r, i < like.item_count ? container : attributes_of(r, container), key, parts[i]);
    }
  }
  return container;
}

}  // namespace

Carried take_apart(Recorder& r, Value* value) { return take_apart(r, value, 0); }

std::vector<TensorId> tensors_of(const Carried& carried) {
  std::vector<TensorId> tensors;
  collect(carried, tensors);
  return tensors;
}

std::string_view difference(Recorder& r, const Carried& a, const Carried& b, bool compare_sizes) {
  if (a.kind == Kind::Number && b.kind == Kind::Number) return a.type == b.type ? "" : "type";
  if (a.kind != b.kind || a.type != b.type || a.item_count != b.item_count ||
      a.children.size() != b.children.size()) {
    return "structure";
  }
  if (a.kind == Kind::Fixed) return is_shared(r, a, b) ? "" : "value";
  if (a.kind == Kind::Tensor) {
    const TensorShape first = r.graph().shape_of(a.tensor);
    const TensorShape second = r.graph().shape_of(b.tensor);
    if (first.dtype != second.dtype) return "dtype";
    if (first.sizes.size() != second.sizes.size()) return "rank";
    return compare_sizes && first.sizes != second.sizes ? "size" : "";
  }
  for (size_t i = 0; i < a.children.size(); ++i) {
    if (!same_key(r, a.children[i].key, b.children[i].key)) return "structure";
    const std::string_view found = difference(r, a.children[i], b.children[i], compare_sizes);
    if (!found.empty()) return found;
  }
  return "";
}

Value* put_together(Recorder& r, const Carried& like, const Carried* other,
                    std::span<const TensorId> tensors) {
  return assemble(r, like, other, tensors);
}

std::string describe(Recorder& r, const Carried& carried) {
  if (carried.kind == Kind::Number) return carried.type->tp_name;
  if (carried.kind != Kind::Container) return r.describe(carried.value);
  std::string items;
  for (size_t i = 0; i < std::min(carried.children.size(), kMaxShown); ++i) {
    const Carried& child = carried.children[i];
    if (i > 0) items += ", ";
    if (child.key != nullptr) {
      items += (is_slot(child.key) ? utf8(PyDescr_NAME(child.key->ptr())) : r.describe(child.key));
      items += ": ";
    }
    items += describe(r, child);
  }
  if (carried.children.size() > kMaxShown) {
    items += std::format(", and {} more", carried.children.size() - kMaxShown);
  }
  if (carried.type == &PyList_Type) return "[" + items + "]";
  if (carried.type == &PyDict_Type) return "{" + items + "}";
  if (carried.type == &PyTuple_Type) return "(" + items + (carried.item_count == 1 ? ",)" : ")");
  return std::format("{}({})", callable_name(as_object(carried.type)), items);
}

}  // namespace vkc
