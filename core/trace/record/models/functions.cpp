// Python functions: their frames, variables and creation.

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

class ArgumentBinder {
 public:
  ArgumentBinder(Recorder& r, Value* function, const Code& code, std::span<Value*> locals)
      : r_(r), function_(function), code_(code), raw_(*code.raw()), locals_(locals) {}

  // False if the arguments do not fit.
  bool bind(Args args) {
    size_t extra = raw_.co_argcount + raw_.co_kwonlyargcount;
    const size_t taken = std::min<size_t>(args.size(), raw_.co_argcount);
    std::ranges::copy(args.all.first(taken), locals_.begin());
    if ((raw_.co_flags & CO_VARARGS) != 0) {
      locals_[extra++] = r_.tuple(args.all.subspan(taken, args.size() - taken));
    } else if (taken < args.size()) {
      return false;
    }
    if ((raw_.co_flags & CO_VARKEYWORDS) != 0)
      others_ = locals_[extra] = r_.container(&PyDict_Type);
    for (size_t i = args.size(); i < args.all.size(); ++i) {
      if (!bind_keyword(PyTuple_GET_ITEM(args.keywords, i - args.size()), args[i])) return false;
    }
    for (int i = 0; i < raw_.co_argcount + raw_.co_kwonlyargcount; ++i) {
      if (locals_[i] == nullptr) locals_[i] = default_for(i);
      if (locals_[i] == nullptr) return false;
    }
    return true;
  }

 private:
  bool bind_keyword(PyObject* name, Value* value) {
    for (int i = raw_.co_posonlyargcount; i < raw_.co_argcount + raw_.co_kwonlyargcount; ++i) {
      PyObject* parameter = code_.variables[i].ptr();
      if (parameter == name || PyUnicode_Compare(parameter, name) == 0) {
        return std::exchange(locals_[i], value) == nullptr;
      }
    }
    if (others_ != nullptr) dict_set(r_, others_, r_.constant(name), value);
    return others_ != nullptr;
  }

  Value* default_for(int index) {
    const bool positional = index < raw_.co_argcount;
    Value* defaults =
        positional ? field<"__defaults__">(r_, function_) : field<"__kwdefaults__">(r_, function_);
    if (r_.is(defaults, Py_None)) return nullptr;
    if (positional) return sequence_item(r_, defaults, r_.integer(index - raw_.co_argcount));
    return dict_get(r_, defaults, r_.constant(code_.variables[index].ptr()));
  }

  Recorder& r_;
  Value* function_;
  const Code& code_;
  const PyCodeObject& raw_;
  std::span<Value*> locals_;
  Value* others_ = nullptr;
};

// PyTorch's own code has markers meant for another tracer.
bool is_ignored_marker(Recorder& r, BreakKind kind) {
  return kind == BreakKind::Requested && r.stack().frames.back().code->origin == Origin::Library;
}

// An attribute that one of the decorators has put on a function, or null.
PyObject* mark(Value* function, PyObject* name) {
  if (!function->is_real()) return nullptr;
  PyObject* attributes = reinterpret_cast<PyFunctionObject*>(function->ptr())->func_dict;
  return attributes != nullptr ? PyDict_GetItem(attributes, name) : nullptr;
}

// The words that the program gave a marker, as its argument or as `disable(reason=...)`.
std::string marker_message(Recorder& r, BreakKind kind, Value* function, Args args) {
  PyObject* message = mark(function, interned<"_torchdynamo_disable_msg">());
  if ((kind == BreakKind::Requested || kind == BreakKind::SkipFrame) && args.all.size() == 1 &&
      r.type_of(args[0]) == &PyUnicode_Type) {
    message = args[0]->ptr();
  }
  return message != nullptr && PyUnicode_Check(message) ? ": " + utf8(message) : "";
}

// Runs a function marked `assume_constant_result` now. Null if an argument does not exist yet.
Value* call_for_constant(Recorder& r, Value* function, Args args) {
  std::vector<PyObject*> arguments;
  for (Value* argument : args.all) {
    const bool by_contents = is_plain(r, argument) && !r.is_scalar(argument);
    if (by_contents) argument = as_real(r, argument);
    if (!argument->is_real()) return nullptr;
    if (!is_tensor(r, argument))
      r.pin(by_contents ? r.compute(known<"repr">(), {argument}) : argument);
    arguments.push_back(argument->ptr());
  }
  const nb::object result =
      nb::steal(PyObject_Vectorcall(r.pin(function), arguments.data(), args.size(), args.keywords));
  if (result.is_valid()) return r.constant(result.ptr());
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  PyErr_Clear();
  leave_error_to_cpython(std::format("{}() raises", callable_name(function->ptr())));
}

PyObject* cell_contents() { return find_in_type(&PyCell_Type, interned<"cell_contents">()); }

Value* make_function(Recorder& r, Args args) {
  Value* closure = args[0];
  Value* code = args[1];
  Value* globals = args[2];
  const nb::handle raw = r.pin(code);
  Value* module = dict_get(r, globals, r.constant(interned<"__name__">()));
  // Versions of CPython differ in which code has a docstring.
  const nb::object doc = checked(PyFunction_New(raw.ptr(), nb::dict().ptr())).attr("__doc__");
  Value* function = r.make(&PyFunction_Type, r.constant(&PyFunction_Type),
                           {code, globals, r.none(), r.none(), closure});
  function->fields = {
      {interned<"__code__">(), code},
      {interned<"__globals__">(), globals},
      {interned<"__builtins__">(), args[3]},
      {interned<"__closure__">(), closure},
      {interned<"__defaults__">(), r.none()},
      {interned<"__kwdefaults__">(), r.none()},
      {interned<"__name__">(), r.constant(raw.attr("co_name").ptr())},
      {interned<"__qualname__">(), r.constant(raw.attr("co_qualname").ptr())},
      {interned<"__doc__">(), r.constant(doc.ptr())},
      {interned<"__module__">(), module != nullptr ? module : r.none()},
      {interned<"__type_params__">(), r.tuple({})},
  };
  return function;
}

Value* load_global(Recorder& r, Args args) {
  Value* value = dict_get(r, args[0], args[2]);
  return value != nullptr ? value : dict_get(r, args[1], args[2]);
}

// The frame that `Op::Suspend` saved goes back on the stack.
Value* resume(Recorder& r, Args args) {
  std::vector<Value*> slots = elements(r, args[0]);
  const Code& code = code_of(r.pin(slots[0]));
  const auto pc = static_cast<int32_t>(r.pin_index(slots[1]));
  slots.erase(slots.begin(), slots.begin() + 2);
  slots.insert(slots.end(), {args[1], args[2]});
  return r.enter(code, pc, std::move(slots));
}

}  // namespace

Value* call_function(Recorder& r, Value* function, Args args) {
  const Code& code = code_of(r.pin(field<"__code__">(r, function)));
  if (mark(function, interned<"_dynamo_marked_constant">()) == Py_True) {
    if (Value* result = call_for_constant(r, function, args)) return result;
  }
  if (code.replacement.is_valid()) {
    return call_with(r, r.constant(code.replacement.ptr()), function, args);
  }
  const auto name = [&] {
    return function->is_real() ? callable_name(function->ptr()) : utf8(code.raw()->co_qualname);
  };
  if (code.refusal) {
    if (is_ignored_marker(r, *code.refusal)) return r.none();
    if (*code.refusal == BreakKind::Disabled) {
      // Disabled functions share their wrapper's code, and the report has to tell them apart.
      PyObject* own_name = r.pin(field<"__qualname__">(r, function));
      if (!function->is_real())
        throw Break{*code.refusal, std::format("call to {}()", utf8(own_name))};
      Value* inner = r.compute(known<"policy.disabled_by_pytorch">(), {function});
      if (!r.is(inner, Py_None)) return call(r, inner, args);
    }
    throw Break{*code.refusal, std::format("call to {}(){}", name(),
                                           marker_message(r, *code.refusal, function, args))};
  }

  std::vector<Value*> slots(code.stack_base());
  const std::span<Value*> locals = std::span(slots).subspan(kFirstLocal);
  if (!ArgumentBinder(r, function, code, locals).bind(args)) {
    throw ArgumentsDoNotFit{
        {BreakKind::OperationRaises, std::format("the arguments do not fit {}()", name())}, &code};
  }
  for (int i = 0; i < code.free_count; ++i) {
    locals.last(code.free_count)[i] = r.item(field<"__closure__">(r, function), i);
  }
  std::ranges::replace(locals, nullptr, r.constant(absent()));
  slots[kGlobals] = field<"__globals__">(r, function);
  slots[kBuiltins] = field<"__builtins__">(r, function);
  slots[kHandled] = r.none();
  return r.enter(code, 0, std::move(slots));
}

void add_function_models(ModelTable& table) {
  table.add("instructions.make_function", make_function);
  table.add("instructions.load_global", load_global);
  table.add("intrinsics.resume", resume);
  table.add("instructions.require_bound",
            [](Recorder& r, Args args) { return r.present(args[0]); });
  table.add("instructions.make_cell", [](Recorder& r, Args args) {
    Value* cell = r.make(&PyCell_Type, r.constant(&PyCell_Type), {});
    set_field(r, cell, cell_contents(), args[0]);
    return cell;
  });
  table.add("instructions.load_cell",
            [](Recorder& r, Args args) { return field(r, args[0], cell_contents()); });
  table.add("instructions.store_cell", [](Recorder& r, Args args) {
    set_field(r, args[1], cell_contents(), args[0]);
    return r.none();
  });
}

}  // namespace vkc
