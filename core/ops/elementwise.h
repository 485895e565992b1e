#pragma once

// Type promotion and result layout, shared by the elementwise families.

#include <functional>
#include <initializer_list>

#include "core/ops/op_table.h"

namespace vkc::ops {

// The tensors and Python scalars of one op. None is skipped.
using Operands = std::initializer_list<std::reference_wrapper<const Arg>>;

DType promote(DType a, DType b);
// Tensors with axes outrank those without, and those outrank Python scalars, within one category.
DType result_type(Builder& builder, Operands operands);
// `dtype`, or the default dtype if it is not floating.
DType floating(Builder& builder, DType dtype);
// Whether the cast does not go down in category (bool, integer, floating).
bool can_cast(DType from, DType to);

// An operand promoted to `dtype`, in a type that primitives can do arithmetic in.
Value promoted(Builder& builder, const Arg& arg, DType dtype);
// What an operand promoted to `dtype` contributes to the result's strides.
Layout promoted_layout(const Arg& arg, DType dtype);
// The result of an op that has promoted its operands to `common`.
const Tensor& elementwise(Builder& builder, Value value, DType dtype, Operands operands,
                          DType common);
inline const Tensor& elementwise(Builder& builder, Value value, DType dtype, Operands operands) {
  return elementwise(builder, value, dtype, operands, dtype);
}

}  // namespace vkc::ops
