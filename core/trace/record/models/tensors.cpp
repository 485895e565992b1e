// Hands calls to the tensor library, and turns Python values into its operands and back.

#include <format>

#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

// Longer lists are data, which CPython turns into a tensor faster than a graph could.
constexpr Py_ssize_t kMaxListOperand = 4096;
constexpr int kMaxDepth = 8;

// Beside a tensor, a subclass such as numpy.float64 counts as the float that it is.
bool acts_as_float(Recorder& r, Value* value) {
  return value->late == nullptr && r.is_instance(value, &PyFloat_Type) &&
         r.special(value, interned<"__torch_function__">()) == nullptr;
}

// Leaves the last late number that it meets in `late`.
Operand to_operand(Recorder& r, PyObject* callee, Value* value, Value*& late, int depth = 0) {
  if (value->number && !value->has_open_type()) {
    late = value;
    return LateNumber{*value->number, value->type};
  }
  PyTypeObject* type = r.type_of(value);
  if (is_tensor(r, value)) return tensor_id(r, value);
  if (type == &PyLong_Type && nb::isinstance<int64_t>(value->object)) return to_sym(r, value);
  if (type == &PyFloat_Type) return to_real(r, value);
  if (r.is_scalar_type(type) || type == &PyType_Type) return nb::borrow(r.pin(value));

  std::optional<std::vector<Value*>> items;
  if (type == &PySlice_Type) {
    items = {field<"start">(r, value), field<"stop">(r, value), field<"step">(r, value)};
  } else if ((type == &PyList_Type || r.is_instance(value, &PyTuple_Type)) && depth < kMaxDepth &&
             (!value->is_real() || Py_SIZE(value->ptr()) <= kMaxListOperand)) {
    items = elements(r, value);
    if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) type = &PyTuple_Type;
  }
  if (!items) {
    const bool subclass = PyType_IsSubtype(type, r.library().tensor_type()) != 0;
    throw Break{subclass ? BreakKind::UnusualTensor : BreakKind::OpaqueObject,
                std::format("{}() is given {}", callable_name(callee), r.describe(value))};
  }
  OperandGroup group{nb::borrow(as_object(type))};
  for (Value* item : *items) group.items.push_back(to_operand(r, callee, item, late, depth + 1));
  return group;
}

}  // namespace

Value* from_operand(Recorder& r, const Operand& operand) {
  if (const auto* id = std::get_if<TensorId>(&operand)) {
    Value*& value = r.tensors[*id];
    if (value == nullptr) {
      value = r.make(r.graph().type_of(*id), nullptr, {});
      value->tensor = *id;
    }
    return value;
  }
  if (const auto* number = std::get_if<LateNumber>(&operand)) {
    return late_number(
        r, *number,
        add_readout(r, {BreakKind::TensorToPython, "a number that the graph computes"}));
  }
  if (const auto* sym = std::get_if<Sym>(&operand)) return r.symbolic(*sym);
  if (const auto* real = std::get_if<Real>(&operand)) {
    return r.constant(nb::float_(r.segment().symbols.specialize(*real)).ptr());
  }
  if (const auto* object = std::get_if<nb::object>(&operand)) return r.constant(object->ptr());

  const auto& group = std::get<OperandGroup>(operand);
  std::vector<Value*> items;
  for (const Operand& item : group.items) items.push_back(from_operand(r, item));
  PyTypeObject* type = as_type(group.type.ptr());
  if (type == &PyList_Type) return make_list(r, items);
  return type == &PyTuple_Type ? r.tuple(items) : tuple_subclass(r, type, r.tuple(items));
}

bool is_tensor(Recorder& r, Value* value) {
  return value->late == nullptr && r.library().is_tensor_type(r.type_of(value));
}

Place current_place(Recorder& r) {
  const Frame* frame = reported_frame(r.stack().frames);
  if (frame == nullptr) return {interned<"<compiled call>">(), 0};
  return {frame->code->file.ptr(), frame->instruction().line};
}

Value* call_library(Recorder& r, PyObject* callee, Args args) {
  LibraryCall call{.callee = callee, .place = current_place(r)};
  Value* late = nullptr;
  for (size_t i = 0; i < args.all.size(); ++i) {
    const bool is_float = i > 0 && is_tensor(r, args[0]) && acts_as_float(r, args[i]);
    Value* value = args[i]->has_open_type() ? beside_tensor(r, args[i], args[0]) : args[i];
    Operand operand = is_float ? to_real(r, value) : to_operand(r, callee, value, late);
    if (i < args.size()) {
      call.arguments.push_back(std::move(operand));
    } else {
      call.keywords.emplace_back(nb::borrow(PyTuple_GET_ITEM(args.keywords, i - args.size())),
                                 std::move(operand));
    }
  }
  try {
    return from_operand(r, r.graph().call(call));
  } catch (const NeedsValue&) {
    if (Value* result = call_in_another_form(r, call)) return result;
    throw ValueNeeded{late->late->stop, late->late};
  }
}

}  // namespace vkc
