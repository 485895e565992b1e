#include "python/bridge/operands.h"

#include <algorithm>

#include "python/bridge/torch_api.h"

namespace vkc::bridge {
namespace {

using ops::Arg;
using Kind = Arg::Kind;

nb::object type_object(PyTypeObject& type) {
  return nb::borrow(reinterpret_cast<PyObject*>(&type));
}

Arg constant_to_arg(nb::handle object) {
  PyObject* const raw = object.ptr();
  if (raw == Py_None) return {};
  if (PyBool_Check(raw)) return Arg::boolean(raw == Py_True);
  if (raw == Py_Ellipsis) return Kind::Ellipsis;
  if (PyUnicode_CheckExact(raw) && PyUnicode_IS_ASCII(raw))
    return Arg::string(PyUnicode_AsUTF8(raw));
  if (const std::optional<DType> dtype = to_dtype(object)) return *dtype;
  if (object.is(type_object(PyFloat_Type))) return DType::F64;
  if (object.is(type_object(PyLong_Type))) return DType::I64;
  if (object.is(type_object(PyBool_Type))) return DType::Bool;
  for (size_t i = 0; i < torch().memory_formats.size(); ++i) {
    if (object.is(torch().memory_formats[i])) return static_cast<ops::MemoryFormat>(i);
  }
  if (object.is(torch().strided)) return Kind::Strided;
  return object.type().is(torch().device_type) && object.equal(torch().cpu) ? Kind::Cpu
                                                                            : Kind::Other;
}

Kind group_kind(nb::handle type) {
  if (type.is(type_object(PyList_Type))) return Kind::List;
  if (type.is(type_object(PySlice_Type))) return Kind::Slice;
  return type.is(torch().size_type) ? Kind::Size : Kind::Tuple;
}

nb::object group_type(const Arg& arg) {
  if (arg.kind == Kind::List) return type_object(PyList_Type);
  if (arg.kind == Kind::Size) return torch().size_type;
  if (arg.text.empty()) return type_object(PyTuple_Type);
  return torch().module.attr("return_types").attr(arg.text.c_str());
}

// No op tells a tuple's subclass from a tuple.
template <typename Convert>
nb::object build_group(const OperandGroup& group, const Convert& convert) {
  const std::vector<Operand>& items = group.items;
  const Kind kind = group_kind(group.type);
  if (kind == Kind::Slice) {
    return checked(
        PySlice_New(convert(items[0]).ptr(), convert(items[1]).ptr(), convert(items[2]).ptr()));
  }
  const Py_ssize_t count = std::ssize(items);
  nb::object result = checked(kind == Kind::List ? PyList_New(count) : PyTuple_New(count));
  PyObject** const entries = PySequence_Fast_ITEMS(result.ptr());
  for (Py_ssize_t i = 0; i < count; ++i) entries[i] = convert(items[i]).release().ptr();
  return result;
}

OperandGroup map_items(const OperandGroup& group, Operand (*convert)(const Operand&)) {
  OperandGroup mapped{group.type, {}};
  mapped.items.reserve(group.items.size());
  for (const Operand& item : group.items) mapped.items.push_back(convert(item));
  return mapped;
}

}  // namespace

Arg to_arg(const Operand& operand, const ops::Builder& builder) {
  if (const auto* id = std::get_if<TensorId>(&operand))
    return builder.tensor(static_cast<int>(*id));
  if (const auto* integer = std::get_if<Sym>(&operand)) return *integer;
  if (const auto* real = std::get_if<Real>(&operand)) return *real;
  if (const auto* object = std::get_if<nb::object>(&operand)) return constant_to_arg(*object);
  const auto& group = std::get<OperandGroup>(operand);
  Arg arg(group_kind(group.type));
  arg.items.reserve(group.items.size());
  for (const Operand& item : group.items) arg.items.push_back(to_arg(item, builder));
  return arg;
}

Operand to_operand(const Arg& arg) {
  switch (arg.kind) {
    case Kind::None: return nb::object(nb::none());
    case Kind::Tensor: return static_cast<TensorId>(arg.tensor().id);
    case Kind::Bool: return nb::object(nb::bool_(arg.flag()));
    case Kind::Int: return arg.integer;
    case Kind::DType: return to_object(arg.dtype());
    case Kind::Cpu: return torch().cpu;
    case Kind::Strided: return torch().strided;
    default: break;
  }
  if (!arg.is_sequence()) throw std::logic_error("an op gave a result of an unexpected kind");
  OperandGroup group{group_type(arg), {}};
  for (const Arg& item : arg.items) group.items.push_back(to_operand(item));
  return group;
}

Operand tuple_of(const Shape& values) {
  return OperandGroup{type_object(PyTuple_Type), {values.begin(), values.end()}};
}

Operand fold_constants(const Operand& operand) {
  if (const auto* integer = std::get_if<Sym>(&operand);
      integer != nullptr && integer->is_constant()) {
    return checked(PyLong_FromLongLong(integer->hint()));
  }
  if (const auto* real = std::get_if<Real>(&operand); real != nullptr && real->is_constant()) {
    return checked(PyFloat_FromDouble(real->hint));
  }
  const auto* group = std::get_if<OperandGroup>(&operand);
  if (group == nullptr) return operand;
  OperandGroup folded = map_items(*group, fold_constants);
  const auto is_object = [](const Operand& item) {
    return std::holds_alternative<nb::object>(item);
  };
  if (!std::ranges::all_of(folded.items, is_object)) return folded;
  return build_group(folded, [](const Operand& item) { return std::get<nb::object>(item); });
}

nb::object to_object(const Operand& operand, const Slots& slots, Bindings& bindings) {
  if (const auto* id = std::get_if<TensorId>(&operand)) return slots[static_cast<size_t>(*id)];
  if (const auto* late = std::get_if<LateNumber>(&operand)) return slots[slot_of(late->id)];
  if (const auto* object = std::get_if<nb::object>(&operand)) return *object;
  if (const auto* integer = std::get_if<Sym>(&operand))
    return checked(PyLong_FromLongLong(bindings[*integer]));
  if (const auto* real = std::get_if<Real>(&operand))
    return checked(PyFloat_FromDouble(bindings[*real]));
  return build_group(std::get<OperandGroup>(operand),
                     [&](const Operand& item) { return to_object(item, slots, bindings); });
}

nb::object to_constant(const Operand& operand, Symbols& symbols) {
  if (const auto* object = std::get_if<nb::object>(&operand)) return *object;
  if (const auto* integer = std::get_if<Sym>(&operand)) return nb::int_(integer->specialize());
  if (const auto* real = std::get_if<Real>(&operand)) return nb::float_(symbols.specialize(*real));
  if (const auto* group = std::get_if<OperandGroup>(&operand)) {
    return build_group(*group, [&](const Operand& item) { return to_constant(item, symbols); });
  }
  if (std::holds_alternative<LateNumber>(operand)) throw NeedsValue{};
  throw ops::Refusal{BreakKind::TensorToPython, "it needs a tensor's value in Python"};
}

std::string to_text(nb::handle object) { return nb::repr(object).c_str(); }

std::string to_text(const Operand& operand) {
  if (const auto* id = std::get_if<TensorId>(&operand))
    return "t" + std::to_string(static_cast<int>(*id));
  if (const auto* late = std::get_if<LateNumber>(&operand)) return to_text(late->id);
  if (const auto* object = std::get_if<nb::object>(&operand)) return to_text(nb::handle(*object));
  if (const auto* integer = std::get_if<Sym>(&operand)) return to_string(*integer);
  if (const auto* real = std::get_if<Real>(&operand)) {
    return real->is_constant() ? to_text(nb::handle(nb::float_(real->hint)))
                               : "f" + std::to_string(real->input);
  }
  const auto& group = std::get<OperandGroup>(operand);
  std::string text;
  for (const Operand& item : group.items) text += (text.empty() ? "" : ", ") + to_text(item);
  const Kind kind = group_kind(group.type);
  return kind == Kind::List ? "[" + text + "]"
                            : (kind == Kind::Slice ? "slice(" : "(") + text + ")";
}

}  // namespace vkc::bridge
