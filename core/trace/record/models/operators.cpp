// The common cases of operators and protocols. The stand-ins have the whole rules.

#include <array>

#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

bool is_scalar_or_late(Recorder& r, Value* value) {
  return value->late != nullptr || r.is_scalar(value);
}

bool is_exactly(Recorder& r, Value* value, PyTypeObject* type) {
  return !value->has_open_type() && r.kind_of(value) == type;
}

bool is_number_or_tensor(Recorder& r, Value* value) {
  PyTypeObject* type = r.kind_of(value);
  return type == &PyLong_Type || type == &PyFloat_Type || is_tensor(r, value);
}

Model binary(PyObject* callee, PyObject* method_name) {
  return [=](Recorder& r, Args args) -> Value* {
    if (!args.exactly(2)) return nullptr;
    if (is_scalar_or_late(r, args[0]) && is_scalar_or_late(r, args[1])) {
      return evaluate_plain(r, callee, args);
    }
    for (const size_t i : {0, 1}) {
      std::array operands{args[0], args[1]};
      const bool is_factor =
          args[i]->number && args[i]->type == &PyBool_Type &&
          (callee == known<"operator.mul">() || callee == known<"operator.imul">());
      if (!is_factor && !args[i]->has_open_type()) continue;
      operands[i] = beside_tensor(r, args[i], args[1 - i]);
      if (operands[i] != args[i]) return call(r, r.constant(callee), {operands});
    }
    // Parameter overrides no operator, so it never goes first for being a subclass.
    if (!is_tensor(r, args[0]) || !is_number_or_tensor(r, args[1])) return nullptr;
    Value* method = r.special(args[0], method_name);
    if (method == nullptr || !is_native_method(r, method)) return nullptr;
    Value* result = call(r, method, args);
    return result->ptr() != Py_NotImplemented ? result : nullptr;
  };
}

// Forwards to a special method whose result needs no checking: any, or only a native one.
Model forward(PyObject* method_name, size_t count, bool only_native) {
  return [=](Recorder& r, Args args) -> Value* {
    Value* method = args.exactly(count) ? r.special(args[0], method_name) : nullptr;
    if (method == nullptr || (only_native && !is_native_method(r, method))) return nullptr;
    return call_special(r, method, args);
  };
}

// Null where a method has to run.
std::optional<bool> truth(Recorder& r, Value* value) {
  if (r.is_scalar(value)) return r.is(r.read(Step::Truth, value), Py_True);
  if (r.special(value, interned<"__bool__">()) != nullptr) return std::nullopt;
  Value* method = r.special(value, interned<"__len__">());
  if (method == nullptr) return true;
  if (!is_native_method(r, method)) return std::nullopt;
  const Treatment* treatment = ModelTable::instance().find(r.pin(method));
  if (treatment == nullptr || !treatment->model) return std::nullopt;
  if (value->is_real() && r.type_of(value)->tp_as_number != nullptr &&
      !PyType_HasFeature(value->type, Py_TPFLAGS_HEAPTYPE) && !r.canonical(value)->mutated) {
    return r.is(r.read(Step::Truth, r.canonical(value)), Py_True);
  }
  return r.is(r.read(Step::Truth, length(r, value)), Py_True);
}

Value* to_bool(Recorder& r, Args args) {
  if (!args.exactly(1)) return args.exactly(0) ? r.boolean(false) : nullptr;
  if (args[0]->number) {
    return args[0]->type == &PyBool_Type ? args[0] : test_late(r, known<"bool">(), args[0]);
  }
  if (const std::optional<bool> answer = truth(r, args[0])) return r.boolean(*answer);
  return forward(interned<"__bool__">(), 1, true)(r, args);
}

Value* negate(Recorder& r, Args args) {
  if (!args.exactly(1)) return nullptr;
  if (args[0]->number) return test_late(r, known<"operator.not_">(), args[0]);
  const std::optional<bool> answer = truth(r, args[0]);
  return answer ? r.boolean(!*answer) : nullptr;
}

}  // namespace

// The built-in types answer NotImplemented to an operand of an unrelated class.
Value* refuse_foreign_operand(Recorder& r, PyObject* callee, Args args) {
  if (!args.exactly(2) || wrapped_slot(callee) == nullptr) return nullptr;
  PyObject* family = PyDict_GetItem(known<"operators.SELECTIVE_METHODS">(), callee);
  const auto is_member = [&](PyObject* type) {
    return PyType_IsSubtype(r.kind_of(args[1]), as_type(type)) != 0;
  };
  if (family == nullptr || std::ranges::any_of(tuple_items(family), is_member)) return nullptr;
  return r.constant(Py_NotImplemented);
}

void add_operator_models(ModelTable& table) {
  for (auto [callee, method_name] : nb::borrow<nb::dict>(known<"operators.BINARY">())) {
    table.add(callee.ptr(), binary(callee.ptr(), method_name.ptr()));
  }
  table.add("operator.getitem", forward(interned<"__getitem__">(), 2, false));
  table.add("operator.setitem", forward(interned<"__setitem__">(), 3, false));
  table.add("operator.delitem", forward(interned<"__delitem__">(), 2, false));
  table.add("operator.contains", forward(interned<"__contains__">(), 2, true));
  table.add("len", forward(interned<"__len__">(), 1, true));
  for (const char* conversion : {"int", "operator.index"}) {  // a symbolic size stays one
    table.add(conversion, [](Recorder& r, Args args) {
      return args.exactly(1) && is_exactly(r, args[0], &PyLong_Type) ? args[0] : nullptr;
    });
  }
  table.add("float", [](Recorder& r, Args args) {
    return args.exactly(1) && is_exactly(r, args[0], &PyFloat_Type) ? args[0] : nullptr;
  });
  table.add("operator.truth", to_bool);
  table.add("bool", to_bool);
  table.add("operator.not_", negate);
  table.add("operator.is_", [](Recorder& r, Args args) {
    return args.exactly(2) ? r.boolean(r.same(args[0], args[1])) : nullptr;
  });
  table.add("operator.is_not", [](Recorder& r, Args args) {
    return args.exactly(2) ? r.boolean(!r.same(args[0], args[1])) : nullptr;
  });
}

}  // namespace vkc
