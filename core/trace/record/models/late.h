#pragma once

// Late values: the numbers that only a run will know, and the text that is made from them or from
// tensors. Whatever cannot be put off until then throws ValueNeeded.

#include "core/trace/record/models/models.h"

namespace vkc {

// late_numbers.cpp
const Readout* add_readout(Recorder& r, Break stop);
Value* late_number(Recorder& r, LateNumber number, const Readout* readout);
// `Tensor.item`, on behalf of `method`, whose break would be of this kind.
Value* read_out(Recorder& r, PyObject* method, Value* tensor, BreakKind kind);
bool is_arithmetic(PyObject* callee);
// Calls such a function on plain data that has late values in it. Null if it cannot be put off.
Value* compute_late(Recorder& r, PyObject* callee, Args args);
// `function(number)`, for a function that gives a bool and never raises.
Value* test_late(Recorder& r, PyObject* function, Value* number);
// Whether it may be an int that no float can hold.
bool may_be_huge(const Value* value);
// The late number as a float if `tensor` is a tensor of floats, and otherwise as it is.
Value* beside_tensor(Recorder& r, Value* value, Value* tensor);
bool tensor_says(Recorder& r, PyObject* question, Value* tensor);

// late_operands.cpp. For a call that has thrown NeedsValue. Null if it has no such form.
Value* call_in_another_form(Recorder& r, LibraryCall& call);

// late_text.cpp
void add_late_text_models(ModelTable& table);
bool makes_text(PyObject* callee);
// Calls such a function on data that has late values or tensors in it. Null if it cannot be put
// off.
Value* format_late(Recorder& r, PyObject* callee, Args args);
// Whether printing the value runs none of the program's code.
bool is_showable(Recorder& r, Value* value);
// For such a value: one that, after the graph has run, prints as it does now.
Value* keep_for_showing(Recorder& r, Value* value);

// assertions.cpp
void add_assertion_models(ModelTable& table);
// Makes a run fail unless a tensor or a late number has this truth.
void require(Recorder& r, Value* condition, bool expected);

// output.cpp
// Has the output make a call that does nothing but, perhaps, issue a UserWarning.
void call_for_warning(Recorder& r, PyObject* callee, Value* argument);

}  // namespace vkc
