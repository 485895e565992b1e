// Finds out what a call would run.

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

PyTypeObject* method_wrapper_type() { return as_type(known<"types.MethodWrapperType">()); }

bool is_native_new(PyObject* callee) {
  return PyCFunction_Check(callee) && PyCFunction_GET_SELF(callee) != nullptr &&
         PyType_Check(PyCFunction_GET_SELF(callee)) &&
         std::string_view(reinterpret_cast<PyCFunctionObject*>(callee)->m_ml->ml_name) == "__new__";
}

[[noreturn]] void refuse(BreakKind kind, PyObject* callee) {
  throw Break{kind, std::format("call to {}()", callable_name(callee))};
}

Value* call_native(Recorder& r, PyObject* callee, const Treatment* treatment, Args args) {
  if (is_native_method(r, r.constant(callee)) &&
      (args.size() == 0 || PyType_IsSubtype(r.kind_of(args[0]), PyDescr_TYPE(callee)) == 0)) {
    leave_error_to_cpython(std::format("{}() got the wrong self", callable_name(callee)));
  }
  static const Treatment kUnlisted;
  if (treatment == nullptr) {
    if (r.library().claims(callee)) return call_library(r, callee, args);
    treatment = &kUnlisted;
  }
  if (treatment->refusal) refuse(*treatment->refusal, callee);
  Value* result = treatment->model ? treatment->model(r, args) : nullptr;
  if (result == nullptr &&
      (treatment->pure || is_pure_method(r, callee, treatment->standin != nullptr))) {
    result = evaluate_plain(r, callee, args);
  }
  if (result == nullptr) result = refuse_foreign_operand(r, callee, args);
  if (result != nullptr) return result;
  if (treatment->standin != nullptr) return call_function(r, r.constant(treatment->standin), args);
  if (PyType_Check(callee)) return call_type(r, r.constant(callee), args);
  if (is_native_new(callee)) return allocate(r, callee, args);
  if (PyFunction_Check(callee) && !treatment->pure)
    return call_function(r, r.constant(callee), args);
  refuse(BreakKind::OpaqueCall, callee);
}

Value* call_pinned(Recorder& r, Value* callee, Args args) {
  PyObject* object = r.pin(callee);
  return call_native(r, object, ModelTable::instance().find(object), args);
}

// A real `items.append` is a new object each time, so it is known by its descriptor.
Value* call_builtin(Recorder& r, Value* callee, Args args) {
  if (!callee->is_real()) {
    return call_with(r, callee->parts[0], callee->parts[1], args);
  }
  PyObject* unbind = known<"intrinsics.unbind">();
  if (nb::handle(unbind)(callee->object).is_none()) return call_pinned(r, callee, args);
  return call_with(r, r.compute(unbind, {callee}), field<"__self__">(r, callee), args);
}

Value* call_spread(Recorder& r, Args args) {
  Value* callee = r.is(args[0], absent()) ? args[1] : args[0];
  std::optional<std::vector<Value*>> all = try_elements(r, args[2]);
  if (!all) return nullptr;
  std::vector<PyObject*> names;
  if (!r.is(args[3], Py_None)) {
    for (Value* name : elements(r, args[3])) {
      if (r.type_of(name) != &PyUnicode_Type) leave_error_to_cpython("a keyword is not a string");
      names.push_back(r.pin(name));
      all->push_back(dict_get(r, args[3], name));
    }
  }
  const nb::object keywords = names.empty() ? nb::object() : tuple_of(names);
  return call(r, callee, {*all, keywords.ptr()});
}

}  // namespace

void leave_error_to_cpython(std::string reason) {
  throw Break{BreakKind::OperationRaises, std::move(reason)};
}

bool is_native_method(Recorder& r, Value* callee) {
  PyTypeObject* type = r.type_of(callee);
  return type == &PyMethodDescr_Type || type == &PyWrapperDescr_Type;
}

Value* call(Recorder& r, Value* callee, Args args) {
  r.torch_compile.note_call(r, callee, args);
  if (const Treatment* treatment = ModelTable::instance().find(callee->ptr())) {
    return call_native(r, r.pin(callee), treatment, args);
  }
  PyTypeObject* type = r.type_of(callee);
  if (type == &PyFunction_Type) return call_function(r, callee, args);
  if (type == &PyMethod_Type) {
    return call_with(r, field<"__func__">(r, callee), field<"__self__">(r, callee), args);
  }
  if (PyType_IsSubtype(type, &PyCFunction_Type) != 0 || type == method_wrapper_type()) {
    return call_builtin(r, callee, args);
  }
  if (is_native_method(r, callee) || type == &PyClassMethodDescr_Type) {
    return call_pinned(r, callee, args);
  }
  Value* method = r.lookup(type, interned<"__call__">());
  if (method == nullptr) leave_error_to_cpython(r.describe(callee) + " is not callable");
  if (is_native_method(r, method)) {
    if (wrapped_slot(r.pin(method)) == reinterpret_cast<void*>(PyType_Type.tp_call)) {
      return call_pinned(r, callee, args);
    }
    if (callee->is_real() && ModelTable::instance().find(method->ptr()) == nullptr) {
      refuse(BreakKind::OpaqueCall, callee->ptr());
    }
  }
  std::vector<Value*> all{callee};
  all.insert(all.end(), args.all.begin(), args.all.end());
  return call_special(r, method, {all, args.keywords});
}

Value* call(Recorder& r, PyObject* callee, std::initializer_list<Value*> args) {
  return call(r, r.constant(callee), {args});
}

Value* call_with(Recorder& r, Value* callee, Value* first, Args rest) {
  std::vector<Value*> all;
  all.reserve(rest.all.size() + 1);
  all.push_back(first);
  all.insert(all.end(), rest.all.begin(), rest.all.end());
  return call(r, callee, {all, rest.keywords});
}

Value* call_special(Recorder& r, Value* method, Args args) {
  if (r.type_of(method) == &PyFunction_Type || is_native_method(r, method)) {
    return call(r, method, args);
  }
  return call_with(r, r.constant(known<"protocols.bind_and_call">()), method, args);
}

Value* bind_method(Recorder& r, Value* function, Value* self) {
  PyTypeObject* kind = r.type_of(function);
  Value* method = nullptr;
  if (kind == &PyWrapperDescr_Type || kind == &PyMethodDescr_Type ||
      kind == &PyClassMethodDescr_Type) {
    method = r.make(kind == &PyWrapperDescr_Type ? method_wrapper_type() : &PyCFunction_Type,
                    r.constant(known<"intrinsics.bind_native">()), {function, self});
  } else {
    method = r.make(&PyMethod_Type, r.constant(&PyMethod_Type), {function, self});
  }
  method->fields = {{interned<"__func__">(), function}, {interned<"__self__">(), self}};
  return method;
}

void add_call_models(ModelTable& table) {
  table.add("intrinsics.call_spread", call_spread);
  table.add("operator.call", [](Recorder& r, Args args) {
    return args.size() > 0 ? call(r, args[0], args.rest()) : nullptr;
  });
  table.add("types.MethodType", [](Recorder& r, Args args) {
    const bool fits = args.exactly(2) && !is_native_method(r, args[0]) && !r.is(args[1], Py_None) &&
                      r.special(args[0], interned<"__call__">()) != nullptr;
    return fits ? bind_method(r, args[0], args[1]) : nullptr;
  });
}

}  // namespace vkc
