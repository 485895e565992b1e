#pragma once

// Conversions between the tracer's operands, the op table's arguments and Python objects.

#include "core/ops/builder.h"
#include "core/trace/tensor_library.h"

namespace vkc::bridge {

// The real tensors of one run, by TensorId.
using Slots = std::vector<nb::object>;

ops::Arg to_arg(const Operand& operand, const ops::Builder& builder);
Operand to_operand(const ops::Arg& arg);
Operand tuple_of(const Shape& values);

// Builds now whatever is the same in every run.
Operand fold_constants(const Operand& operand);
// With its numbers as they are in the run being traced. Integers are guarded to stay so.
Operand with_traced_numbers(const Operand& operand);
nb::object to_object(const Operand& operand, const Slots& slots, Bindings& bindings);
// For an operand that holds no tensor. Its integers and floats are guarded to stay as they are.
nb::object to_constant(const Operand& operand, Symbols& symbols);

std::string to_text(const Operand& operand);
std::string to_text(nb::handle object);

}  // namespace vkc::bridge
