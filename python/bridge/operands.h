#pragma once

// Conversions between the tracer's operands, the op table's arguments and Python objects.

#include "core/ops/builder.h"
#include "core/trace/tensor_library.h"

namespace vkc::bridge {

// The real tensors and late numbers of one run, by TensorId.
using Slots = std::vector<nb::object>;

// Calls `visit` on all that is not a group.
template <typename Some, typename Visit>
void for_each_leaf(Some& operand, const Visit& visit) {
  if (auto* group = std::get_if<OperandGroup>(&operand)) {
    for (auto& item : group->items) for_each_leaf(item, visit);
  } else {
    visit(operand);
  }
}

template <typename SomeCall, typename Visit>
void for_each_argument(SomeCall& call, const Visit& visit) {
  for (auto& argument : call.arguments) for_each_leaf(argument, visit);
  for (auto& keyword : call.keywords) for_each_leaf(keyword.second, visit);
}

inline int slot_of(TensorId id) { return static_cast<int>(id); }

// For an operand that holds no late number.
ops::Arg to_arg(const Operand& operand, const ops::Builder& builder);
Operand to_operand(const ops::Arg& arg);
Operand tuple_of(const Shape& values);

// Builds now whatever is the same in every run.
Operand fold_constants(const Operand& operand);
nb::object to_object(const Operand& operand, const Slots& slots, Bindings& bindings);
// For an operand that holds no tensor. Its integers and floats are guarded to stay as they are.
nb::object to_constant(const Operand& operand, Symbols& symbols);

std::string to_text(const Operand& operand);
std::string to_text(nb::handle object);

}  // namespace vkc::bridge
