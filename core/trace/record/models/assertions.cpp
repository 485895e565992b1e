// Conditions that the program only asserts become checks in the graph. A run that fails one is done
// again by CPython, which raises the exception.

#include "core/trace/bytecode/jumps.h"
#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

// The truth that an `assert` expects of the result of the call being modelled.
std::optional<bool> asserted_result(Recorder& r) {
  const Frame& frame = r.stack().frames.back();
  const bool is_converted = (&frame.instruction())[1].operand == known<"operator.truth">();
  return asserted_truth(*frame.code, frame.pc + (is_converted ? 2 : 1));
}

bool is_unknown(Recorder& r, Value* value) { return value->number || is_tensor(r, value); }

Value* tensor_truth(Recorder& r, Args args) {
  PyObject* method = known<"late_numbers.Tensor.__bool__">();
  if (!args.exactly(1) || !is_tensor(r, args[0])) return call_library(r, method, args);
  if (const std::optional<bool> expected = asserted_result(r)) {
    require(r, args[0], *expected);
    return r.boolean(*expected);
  }
  if (jumps_on_truth((&r.stack().frames.back().instruction())[1])) {
    return call_library(r, method, args);
  }
  Value* number = read_out(r, method, args[0], BreakKind::BranchOnTensor);
  return number->type == &PyBool_Type ? number : test_late(r, known<"bool">(), number);
}

bool always_alike(Recorder& r, Value* a, Value* b) {
  const TensorShape first = r.graph().shape_of(tensor_id(r, a));
  const TensorShape second = r.graph().shape_of(tensor_id(r, b));
  return first.dtype == second.dtype &&
         std::ranges::equal(first.sizes, second.sizes, [](Sym x, Sym y) { return x == y; });
}

// `equal` and `allclose` give Python a bool, and are otherwise `all` of an elementwise test.
Model comparison(PyObject* whole, PyObject* elementwise) {
  return [=](Recorder& r, Args args) {
    const std::optional<bool> expected = asserted_result(r);
    if (!expected || args.size() < 2 || !is_tensor(r, args[0]) || !is_tensor(r, args[1]) ||
        !always_alike(r, args[0], args[1])) {
      return call_library(r, whole, args);
    }
    Value* each = call_library(r, elementwise, args);
    require(r, call_library(r, known<"late_numbers.Tensor.all">(), {std::span(&each, 1)}),
            *expected);
    return r.boolean(*expected);
  };
}

// torch._check_with(error_type, condition, message), which the `_check` family comes down to.
Value* check(Recorder& r, Args args) {
  if (!args.exactly(3) || r.kind_of(args[1]) != &PyBool_Type) return nullptr;
  if (args[1]->number) {
    require(r, args[1], true);
  } else if (!r.is(args[1], Py_True)) {
    leave_error_to_cpython("the check fails");
  }
  return r.none();
}

}  // namespace

void require(Recorder& r, Value* condition, bool expected) {
  const Operand operand = condition->number
                              ? Operand(LateNumber{*condition->number, condition->type})
                              : Operand(tensor_id(r, condition));
  r.graph().require(operand, expected, current_place(r));
}

void add_assertion_models(ModelTable& table) {
  table.add("late_numbers.Tensor.__bool__", tensor_truth);
  for (auto [whole, elementwise] : nb::borrow<nb::dict>(known<"late_numbers.ELEMENTWISE">())) {
    table.add(whole.ptr(), comparison(whole.ptr(), elementwise.ptr()));
  }
  table.add("late_numbers.torch._check_with", check);
  table.add("late_numbers.torch._assert", [](Recorder& r, Args args) -> Value* {
    if (args.size() == 0 || args.all.size() != 2 || !is_unknown(r, args[0])) return nullptr;
    require(r, args[0], true);
    return r.none();
  });
  table.add("late_numbers.torch._assert_async", [](Recorder& r, Args args) {
    if (!args.between(1, 2) || !is_tensor(r, args[0]) ||
        (args.size() == 2 && r.kind_of(args[1]) != &PyUnicode_Type)) {
      return call_library(r, known<"late_numbers.torch._assert_async">(), args);
    }
    require(r, args[0], true);
    return r.none();
  });
}

}  // namespace vkc
