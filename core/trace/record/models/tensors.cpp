// Hands calls to the tensor library, and turns Python values into its operands and back.

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

// Longer lists are data, which CPython turns into a tensor faster than a graph could.
constexpr Py_ssize_t kMaxListOperand = 4096;
constexpr int kMaxDepth = 8;

class InputHistory : public SizeHistory {
 public:
  InputHistory(const RecordOptions& options, const Value& tensor)
      : options_(options), tensor_(tensor) {}

  bool varies(int axis, bool is_stride, int64_t value) override {
    const bool changed =
        options_.history.varies(mix(tensor_.source, (2 * axis) + (is_stride ? 1 : 0)), value);
    if (!options_.dynamic) return changed;
    // Even when asked for, a parameter's sizes are symbolic only once they have changed.
    return *options_.dynamic && (changed || tensor_.type == options_.library.tensor_type());
  }

 private:
  const RecordOptions& options_;
  const Value& tensor_;
};

TensorId tensor_id(Recorder& r, Value* value) {
  value = r.canonical(value);
  if (value->tensor) return *value->tensor;
  InputHistory history(r.options(), *value);
  try {
    value->tensor = r.graph().add_input(value->ptr(), history);
  } catch (const Break& refusal) {
    // Otherwise the break would also be taken for the ordinary tensors that come later.
    if (refusal.kind == BreakKind::UnusualTensor) {
      r.pin(r.compute(known<"pytorch.peculiarities">(), {value}));
    }
    throw;
  }
  r.tensors[*value->tensor] = value;
  std::vector<Reg>& inputs = r.segment().inputs;
  r.check(Step::Tensor, value, static_cast<Reg>(inputs.size()));
  inputs.push_back(r.reg(value));
  return *value->tensor;
}

Sym to_sym(Recorder& r, Value* value, int depth);

// Redoes integer arithmetic on symbols, so that `n + 1` is known to be one more than `n`.
std::optional<Sym> derive(Recorder& r, Value* value, int depth) {
  if (value->maker == nullptr || depth == kMaxDepth || value->parts.size() != 2)
    return std::nullopt;
  for (Value* part : value->parts) {
    if (part->type != &PyLong_Type || !nb::isinstance<int32_t>(part->object)) return std::nullopt;
  }
  PyObject* callee = value->maker->ptr();
  const auto a = [&] { return to_sym(r, value->parts[0], depth + 1); };
  const auto b = [&] { return to_sym(r, value->parts[1], depth + 1); };
  if (callee == known<"operator.add">() || callee == known<"operator.iadd">()) return a() + b();
  if (callee == known<"operator.sub">() || callee == known<"operator.isub">()) return a() - b();
  if (callee == known<"operator.mul">() || callee == known<"operator.imul">()) return a() * b();
  if (callee == known<"min">()) return min(a(), b());
  if (callee == known<"max">()) return max(a(), b());
  if (callee == known<"operator.floordiv">()) return floor_div(a(), b());
  if (callee == known<"operator.mod">()) return floor_mod(a(), b());
  return std::nullopt;
}

Sym to_sym(Recorder& r, Value* value, int depth) {
  const auto hint = nb::cast<int64_t>(value->object);
  if (value->pinned) return hint;
  if (!value->sym) value->sym = derive(r, value, depth);
  if (value->sym) return *value->sym;
  const RecordOptions& options = r.options();
  if (!options.dynamic.value_or(options.history.varies(value->source, hint))) {
    return r.pin_index(value);
  }
  value->sym = r.segment().symbols.new_integer(hint);
  r.check(Step::BindInt, value, r.add_sym(*value->sym));
  return *value->sym;
}

Real to_real(Recorder& r, Value* value) {
  const double hint = PyFloat_AS_DOUBLE(value->ptr());
  if (value->pinned) return {hint};
  if (!value->real_input) {
    value->real_input = r.segment().symbols.new_real(hint);
    r.check(Step::BindReal, value, value->real_input->input);
  }
  return *value->real_input;
}

// Beside a tensor, a subclass such as numpy.float64 counts as the float that it is.
bool acts_as_float(Recorder& r, Value* value) {
  return r.is_instance(value, &PyFloat_Type) &&
         r.special(value, interned<"__torch_function__">()) == nullptr;
}

Operand to_operand(Recorder& r, PyObject* callee, Value* value, int depth = 0) {
  PyTypeObject* type = r.type_of(value);
  if (is_tensor(r, value)) return tensor_id(r, value);
  if (type == &PyLong_Type && nb::isinstance<int64_t>(value->object)) return to_sym(r, value, 0);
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
  for (Value* item : *items) group.items.push_back(to_operand(r, callee, item, depth + 1));
  return group;
}

Value* from_operand(Recorder& r, const Operand& operand) {
  if (const auto* id = std::get_if<TensorId>(&operand)) {
    Value*& value = r.tensors[*id];
    if (value == nullptr) {
      value = r.make(r.library().tensor_type(), nullptr, {});
      value->tensor = *id;
    }
    return value;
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

}  // namespace

bool is_tensor(Recorder& r, Value* value) { return r.library().is_tensor_type(r.type_of(value)); }

Value* call_library(Recorder& r, PyObject* callee, Args args) {
  LibraryCall call{.callee = callee};
  for (size_t i = 0; i < args.all.size(); ++i) {
    const bool is_float = i > 0 && is_tensor(r, args[0]) && acts_as_float(r, args[i]);
    Operand operand = is_float ? to_real(r, args[i]) : to_operand(r, callee, args[i]);
    if (i < args.size()) {
      call.arguments.push_back(std::move(operand));
    } else {
      call.keywords.emplace_back(nb::borrow(PyTuple_GET_ITEM(args.keywords, i - args.size())),
                                 std::move(operand));
    }
  }
  const std::vector<Frame>& frames = r.stack().frames;
  const Frame* frame = reported_frame(frames);
  call.file = frame != nullptr ? frame->code->file.ptr() : interned<"<compiled call>">();
  call.line = frame != nullptr ? frame->instruction().line : 0;
  return from_operand(r, r.graph().call(call));
}

}  // namespace vkc
