// Text that is made after the graph has run, from late numbers, tensors and containers of them.
// Making it must not raise, so the same call is first tried on the worst values that could come.

#include <format>

#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

constexpr int kMaxNesting = 16;
// A longer list of tensors from outside is likely to be growing, with a new trace for each length.
constexpr Py_ssize_t kMaxItemised = 8;
// Text is built by recursion over its pieces.
constexpr int kMaxDistance = 256;

// Copies data as it stands, with something else in place of each late value and tensor.
class Copier {
 public:
  using Replace = std::function<Value*(Value*)>;

  Copier(Recorder& r, Replace replace) : r_(r), replace_(std::move(replace)) {}

  // Nothing if one of them holds an object of another kind.
  std::optional<std::vector<Value*>> all(Values values, int depth = 0) {
    std::vector<Value*> copies;
    for (Value* value : values) {
      copies.push_back(copy(value, depth));
      if (copies.back() == nullptr) return std::nullopt;
    }
    return copies;
  }

 private:
  Value* copy(Value* value, int depth) {
    if (value->late != nullptr || is_tensor(r_, value)) return replace_(value);
    PyTypeObject* type = r_.type_of(value);
    if (r_.is_scalar_type(type) || is_plain_class(value)) return value;
    if (depth == kMaxNesting) return nullptr;
    if (type == &PyTuple_Type || type == &PyList_Type || type == &PyDict_Type) {
      return copy_container(type == &PyTuple_Type ? value : r_.canonical(value), type, depth + 1);
    }
    if (!is_plain(r_, value)) return nullptr;
    // A copy of a set may list its items in another order.
    if (type == &PySet_Type && value->is_real()) r_.canonical(value)->lent = true;
    return as_real(r_, value);
  }

  bool is_plain_class(Value* value) {
    const auto is_native = [&](PyObject* name) {
      return is_native_method(r_, r_.special(value, name));
    };
    return r_.is_instance(value, &PyType_Type) && is_native(interned<"__repr__">()) &&
           is_native(interned<"__str__">()) && is_native(interned<"__format__">());
  }

  Value* copy_container(Value* value, PyTypeObject* type, int depth) {
    // Plain data is copied whole, so that it may grow without a new trace.
    if (value->is_real() && !value->shadow.is_valid() && is_flat(value->ptr()) &&
        (type == &PyList_Type || !value->mutated)) {
      r_.pin(r_.compute(known<"intrinsics.is_flat">(), {value}));
      Value* before = build(type, as_object(type), {value});
      if (value->writes.empty()) return before;
      std::vector<Value*> appended;
      for (const Effect& append : value->writes) appended.push_back(append.arguments[1]);
      Value* after = build_from(type, known<"instructions.build_list">(), appended, depth);
      return after != nullptr ? build(type, known<"operator.add">(), {before, after}) : nullptr;
    }
    if (type == &PyList_Type && !value->shadow.is_valid() && Py_SIZE(value->ptr()) > kMaxItemised) {
      return nullptr;
    }
    const std::vector<Value*> items = elements(r_, value);
    if (type == &PyList_Type)
      return build_from(type, known<"instructions.build_list">(), items, depth);
    if (type == &PyTuple_Type)
      return build_from(type, known<"instructions.build_tuple">(), items, depth);
    std::vector<Value*> entries;
    for (Value* key : items) entries.insert(entries.end(), {key, dict_get(r_, value, key)});
    return build_from(type, known<"instructions.build_dict">(), entries, depth);
  }

  Value* build_from(PyTypeObject* type, PyObject* maker, Values items, int depth) {
    std::optional<std::vector<Value*>> copies = all(items, depth);
    return copies ? build(type, maker, *std::move(copies)) : nullptr;
  }

  // The copy is never looked into, so a virtual one needs no shadow.
  Value* build(PyTypeObject* type, PyObject* maker, std::vector<Value*> parts) {
    if (!std::ranges::all_of(parts, &Value::is_real)) {
      return r_.make(type, r_.constant(maker), std::move(parts));
    }
    Value* result = r_.try_compute(maker, {parts}, type != &PyTuple_Type);
    if (result == nullptr) throw nb::python_error();
    return result;
  }

  Recorder& r_;
  Replace replace_;
};

Value* preserved(Recorder& r, Value* value) {
  if (value->late != nullptr) return value;
  return from_operand(r, r.graph().preserve(tensor_id(r, value), current_place(r)));
}

Value* late_text(Recorder& r, PyObject* maker, std::vector<Value*> parts, const Readout* readout) {
  Value* text = r.make(&PyUnicode_Type, r.constant(maker), std::move(parts));
  text->late = readout;
  return text;
}

const Readout* text_readout(Recorder& r, PyObject* callee) {
  return add_readout(
      r, {BreakKind::TensorToPython, std::format("call to {}()", callable_name(callee))});
}

// Null for a tensor whose formatting has more to it than a sample would show.
Value* sample_of(Recorder& r, PyObject* callee, Value* value, PyObject* samples) {
  if (value->late != nullptr) {
    return r.constant(PyDict_GetItem(samples, as_object(value->type)));
  }
  if (wrapped_slot(callee) != nullptr && PyDescr_NAME(callee) == interned<"__repr__">())
    return r.none();
  const bool may_warn = callee == known<"str.__mod__">() &&
                        tensor_says(r, known<"late_numbers.requires_grad">(), value);
  const PyObject* type = as_object(r.type_of(value));
  if (may_warn || (type != known<"late_numbers.Tensor">() &&
                   type != known<"late_numbers.resident.DeviceTensor">())) {
    return nullptr;
  }
  if (!r.graph().shape_of(tensor_id(r, value)).sizes.empty()) {
    return r.constant(known<"late_numbers.SAMPLE_MATRIX">());
  }
  return r.constant(tensor_says(r, known<"late_numbers.Tensor.is_floating_point">(), value)
                        ? known<"late_numbers.SAMPLE_FLOAT_TENSOR">()
                        : known<"late_numbers.SAMPLE_INT_TENSOR">());
}

// Guards that the call gives a str for the samples, whatever its other arguments are in a run.
bool works_on_samples(Recorder& r, PyObject* callee, Args args, PyObject* by_type) {
  const auto samples =
      Copier(r, [&](Value* value) { return sample_of(r, callee, value, by_type); }).all(args.all);
  if (!samples) return false;
  const Value* result = r.try_compute(callee, {*samples, args.keywords});
  if (result == nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  PyErr_Clear();
  return result != nullptr && PyUnicode_CheckExact(result->ptr());
}

// The late values and tensors in the data, or nothing if it holds an object of another kind.
std::optional<std::vector<Value*>> unknowns_in(Recorder& r, Values values) {
  std::vector<Value*> unknowns;
  Copier finder(r, [&](Value* value) { return unknowns.emplace_back(value); });
  return finder.all(values) ? std::optional(unknowns) : std::nullopt;
}

Value* tensor_repr(Recorder& r, PyObject* method, Args args) {
  if (!args.exactly(1) || !is_tensor(r, args[0])) return nullptr;
  return late_text(r, method, {preserved(r, args[0])}, text_readout(r, method));
}

}  // namespace

bool makes_text(PyObject* callee) {
  return PySet_Contains(known<"late_numbers.TEXT">(), callee) == 1;
}

Value* format_late(Recorder& r, PyObject* callee, Args args) {
  const std::optional<std::vector<Value*>> unknowns = unknowns_in(r, args.all);
  if (!unknowns || unknowns->empty()) return nullptr;
  const int distance = 1 + std::ranges::max(*unknowns, {}, &Value::distance)->distance;
  if (distance > kMaxDistance) throw Cut{};
  const bool needs_finite = !works_on_samples(r, callee, args, known<"late_numbers.SAMPLES">());
  if ((needs_finite || std::ranges::any_of(*unknowns, &Value::has_open_type)) &&
      !works_on_samples(r, callee, args, known<"late_numbers.FINITE_SAMPLES">())) {
    if (std::ranges::all_of(*unknowns, [](Value* value) { return value->number.has_value(); }) &&
        !works_on_samples(r, callee, args, known<"late_numbers.EASY_SAMPLES">())) {
      leave_error_to_cpython(std::format("{}() raises", callable_name(callee)));
    }
    return nullptr;
  }
  for (Value* value : *unknowns) {
    if (may_be_huge(value) || (needs_finite && value->type == &PyFloat_Type)) {
      require(r, test_late(r, known<"late_numbers.is_moderate">(), value), true);
    }
  }
  std::vector<Value*> parts;
  if (args.keywords != nullptr) parts = {r.constant(callee), r.constant(args.keywords)};
  for (Value* argument : args.all) parts.push_back(keep_for_showing(r, argument));
  const Readout* readout = unknowns->front()->late;
  Value* text =
      late_text(r, args.keywords != nullptr ? known<"late_numbers.call_with_keywords">() : callee,
                std::move(parts), readout != nullptr ? readout : text_readout(r, callee));
  text->distance = distance;
  return text;
}

bool is_showable(Recorder& r, Value* value) {
  return unknowns_in(r, std::span(&value, 1)).has_value();
}

Value* keep_for_showing(Recorder& r, Value* value) {
  Copier copier(r, [&](Value* unknown) { return preserved(r, unknown); });
  return copier.all(std::span(&value, 1)).value()[0];
}

void add_late_text_models(ModelTable& table) {
  for (PyObject* method :
       {known<"late_numbers.Tensor.__repr__">(), known<"late_numbers.resident.text_of">()}) {
    table.add(method, [method](Recorder& r, Args args) { return tensor_repr(r, method, args); });
  }
  // The other ways to make text of a tensor come down to its `__repr__` or to `item`.
  for (PyObject* method : {known<"str.__mod__">(), known<"str.format">(), known<"list.__repr__">(),
                           known<"tuple.__repr__">(), known<"dict.__repr__">()}) {
    table.add(method, [method](Recorder& r, Args args) {
      Value* text = evaluate_plain(r, method, args);
      return text != nullptr ? text : format_late(r, method, args);
    });
  }
}

}  // namespace vkc
