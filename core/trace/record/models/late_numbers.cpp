// Reads tensors as Python numbers, and has the graph do the arithmetic on them.

#include <format>

#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

bool is_listed(PyObject* table, PyObject* callee) { return PySet_Contains(table, callee) == 1; }

bool is_number_type(PyTypeObject* type) {
  return type == &PyFloat_Type || type == &PyLong_Type || type == &PyBool_Type;
}

// Values for whatever changes between runs. The sign of an exponent decides a power's type.
struct Sample {
  double real;
  int64_t integer;
  bool open_is_float;
};
constexpr Sample kSamples[] = {{0.5, 1, true}, {2.0, -1, false}, {2.0, 1, false}};

// A call with operands that a run can supply, and what its numbers have in common.
class NumberCall {
 public:
  NumberCall(Recorder& r, PyObject* callee)
      : call{.callee = callee, .place = current_place(r)}, r_(r) {}

  bool add(Args args) {
    for (size_t i = 0; i < args.all.size(); ++i) {
      std::optional<Operand> operand = convert(args[i], false);
      if (!operand) return false;
      if (i < args.size()) {
        call.arguments.push_back(*std::move(operand));
      } else {
        call.keywords.emplace_back(nb::borrow(PyTuple_GET_ITEM(args.keywords, i - args.size())),
                                   *std::move(operand));
      }
    }
    return true;
  }

  // The result for some made-up values, which shows its type. Null if that raises.
  nb::object try_with(const Sample& values) const {
    nb::list arguments;
    nb::dict keywords;
    for (const Operand& argument : call.arguments) arguments.append(sample(argument, values));
    for (const auto& [name, value] : call.keywords) keywords[name] = sample(value, values);
    nb::object result =
        nb::steal(PyObject_Call(call.callee.ptr(), nb::tuple(arguments).ptr(), keywords.ptr()));
    if (!result.is_valid() && PyErr_ExceptionMatches(PyExc_Exception) == 0)
      throw nb::python_error();
    PyErr_Clear();
    return result;
  }

  Value* record(PyTypeObject* type) {
    Value* result = late_number(r_, r_.graph().compute(call, type, may_raise(type)), readout_);
    result->distance = 1;
    return result;
  }

  LibraryCall call;
  bool has_mixed_types = false;
  bool has_open_type = false;

 private:
  std::optional<Operand> convert(Value* value, bool is_item) {
    PyTypeObject* type = value->number ? value->type : r_.kind_of(value);
    if (type == &PyTuple_Type || type == &PyList_Type) {
      // A list from outside may grow, and would then be traced again for each length.
      if (is_item || (type == &PyList_Type && value->is_real())) return std::nullopt;
      OperandGroup group{nb::borrow(as_object(type))};
      for (Value* item : elements(r_, value)) {
        std::optional<Operand> operand = convert(item, true);
        if (!operand) return std::nullopt;
        group.items.push_back(*std::move(operand));
      }
      return group;
    }
    if (type == Py_TYPE(Py_None)) return nb::none();
    if (!value->number && !is_number_type(type)) return std::nullopt;
    has_mixed_types |= last_type_ != nullptr && last_type_ != type;
    last_type_ = type;
    if (value->number) {
      if (readout_ == nullptr) readout_ = value->late;
      has_open_type |= value->has_open_type();
      has_unbounded_int_ |= may_be_huge(value);
      return LateNumber{*value->number, type};
    }
    if (type == &PyFloat_Type) return to_real(r_, value);
    if (type == &PyBool_Type) return nb::borrow(r_.pin(value));
    return integer(value);
  }

  // Unlike a size, a counter gains nothing from being constant, so it is a symbol from the start.
  std::optional<Operand> integer(Value* value) {
    if (!nb::isinstance<int64_t>(value->object)) {
      has_unbounded_int_ = true;
      return value->pinned ? std::optional<Operand>(value->object) : std::nullopt;
    }
    if (value->pinned || value->sym) return to_sym(r_, value);
    const Sym symbol = r_.segment().symbols.new_integer(nb::cast<int64_t>(value->object));
    r_.check(Step::BindInt, value, r_.add_sym(symbol));
    return symbol;
  }

  static nb::object sample(const Operand& operand, const Sample& values) {
    if (const auto* number = std::get_if<LateNumber>(&operand)) {
      const bool is_open = number->type == &PyBaseObject_Type;
      if (is_open ? values.open_is_float : number->type == &PyFloat_Type)
        return nb::float_(values.real);
      return nb::handle(is_open ? &PyLong_Type : number->type)(values.integer);
    }
    if (const auto* sym = std::get_if<Sym>(&operand)) {
      return nb::int_(sym->is_constant() ? sym->hint() : values.integer);
    }
    if (const auto* value = std::get_if<Real>(&operand)) {
      return nb::float_(value->is_constant() ? value->hint : values.real);
    }
    if (const auto* object = std::get_if<nb::object>(&operand)) return *object;
    const auto& group = std::get<OperandGroup>(operand);
    nb::list items;
    for (const Operand& item : group.items) items.append(sample(item, values));
    return group.type(items);
  }

  bool divides_by_constant() const {
    if (!is_listed(known<"late_numbers.DIVISIONS">(), call.callee.ptr())) return false;
    const auto* sym = std::get_if<Sym>(&call.arguments.back());
    const auto* real = std::get_if<Real>(&call.arguments.back());
    return (sym != nullptr && sym->is_constant()) || (real != nullptr && real->is_constant());
  }

  bool may_raise(PyTypeObject* type) const {
    if (has_open_type) return true;
    if (is_listed(known<"late_numbers.TOTAL">(), call.callee.ptr())) return false;
    if (has_unbounded_int_ && type != &PyLong_Type) return true;
    return !is_listed(known<"late_numbers.TOTAL_IF_INTS_FIT">(), call.callee.ptr()) &&
           !divides_by_constant();
  }

  Recorder& r_;
  const Readout* readout_ = nullptr;
  PyTypeObject* last_type_ = nullptr;
  bool has_unbounded_int_ = false;
};

// For a function that gives several numbers, as `divmod` does.
Value* record_each(Recorder& r, NumberCall& number_call, PyObject* sample) {
  LibraryCall& call = number_call.call;
  call.arguments.insert(call.arguments.begin(), {Sym(0), nb::borrow(call.callee)});
  call.callee = known<"late_numbers.part_of_result">();
  std::vector<Value*> items;
  for (PyObject* item : tuple_items(sample)) {
    call.arguments[0] = Sym(std::ssize(items));
    items.push_back(number_call.record(Py_TYPE(item)));
  }
  return r.tuple(items);
}

// A method that reads a tensor's one element, and converts it if `type` is given.
Model conversion(PyObject* method, PyTypeObject* type) {
  return [=](Recorder& r, Args args) {
    if (!args.exactly(1) || !is_tensor(r, args[0])) return call_library(r, method, args);
    Value* number = read_out(r, method, args[0], BreakKind::TensorToPython);
    if (type != nullptr && number->type != type) {
      number = compute_late(r, as_object(type), {std::span(&number, 1)});
    }
    // Once in a process, `float` warns that it drops the gradient.
    if (type == &PyFloat_Type && tensor_says(r, known<"late_numbers.requires_grad">(), args[0]) &&
        r.is(call_library(r, known<"late_numbers.is_grad_enabled">(), {}), Py_True) &&
        r.branch == 0) {
      call_for_warning(r, method, r.constant(known<"late_numbers.NEEDS_GRADIENT">()));
    }
    return number;
  };
}

}  // namespace

const Readout* add_readout(Recorder& r, Break stop) {
  return &r.readouts.emplace_back(std::move(stop), r.stack().frames, r.error_on_break, r.branch);
}

Value* late_number(Recorder& r, LateNumber number, const Readout* readout) {
  Value*& value = r.tensors[number.id];
  if (value == nullptr) {
    value = r.make(number.type, nullptr, {});
    value->number = number.id;
    value->late = readout;
  }
  return value;
}

Value* read_out(Recorder& r, PyObject* method, Value* tensor, BreakKind kind) {
  const TensorId id = tensor_id(r, tensor);
  const LateNumber number = r.graph().read_number(id, current_place(r));
  const std::string call = std::format("{} of {}", callable_name(method), r.graph().describe(id));
  return late_number(r, number, add_readout(r, {kind, call}));
}

bool is_arithmetic(PyObject* callee) {
  return is_listed(known<"late_numbers.ARITHMETIC">(), callee);
}

Value* compute_late(Recorder& r, PyObject* callee, Args args) {
  NumberCall call(r, callee);
  if (!call.add(args)) return nullptr;
  PyTypeObject* type = nullptr;
  bool always_raises = true;
  for (const Sample& values : kSamples) {
    const nb::object sample = call.try_with(values);
    if (!sample.is_valid()) continue;
    always_raises = false;
    if (sample.ptr() == Py_NotImplemented)
      return call.has_open_type ? nullptr : r.constant(sample.ptr());
    if (is_listed(known<"late_numbers.GIVE_PAIRS">(), callee)) {
      return call.has_open_type ? nullptr : record_each(r, call, sample.ptr());
    }
    // A run that meets a complex power fails.
    if (!is_number_type(Py_TYPE(sample.ptr()))) continue;
    type = type == nullptr || type == Py_TYPE(sample.ptr()) ? Py_TYPE(sample.ptr())
                                                            : &PyBaseObject_Type;
  }
  if (always_raises) leave_error_to_cpython(std::format("{}() raises", callable_name(callee)));
  if (type == nullptr) return nullptr;
  const bool chooses = callee == known<"min">() || callee == known<"max">();
  return call.record(chooses && call.has_mixed_types ? &PyBaseObject_Type : type);
}

bool may_be_huge(const Value* value) {
  return value->distance > 0 && (value->type == &PyLong_Type || value->has_open_type());
}

Value* beside_tensor(Recorder& r, Value* value, Value* tensor) {
  if (!is_tensor(r, tensor) ||
      !tensor_says(r, known<"late_numbers.Tensor.is_floating_point">(), tensor)) {
    return value;
  }
  return compute_late(r, known<"float">(), {std::span(&value, 1)});
}

bool tensor_says(Recorder& r, PyObject* question, Value* tensor) {
  return r.is(call_library(r, question, {std::span(&tensor, 1)}), Py_True);
}

Value* test_late(Recorder& r, PyObject* function, Value* number) {
  NumberCall call(r, function);
  if (!call.add({std::span(&number, 1)})) require_known(number);
  return call.record(&PyBool_Type);
}

void add_late_number_models(ModelTable& table) {
  for (const auto& [name, type] : {std::pair<const char*, PyTypeObject*>{"item", nullptr},
                                   {"__int__", &PyLong_Type},
                                   {"__float__", &PyFloat_Type}}) {
    PyObject* method = resolve(std::string("late_numbers.Tensor.") + name);
    table.add(method, conversion(method, type));
  }
  add_late_text_models(table);
  add_assertion_models(table);
}

}  // namespace vkc
