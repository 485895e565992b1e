#include "core/ops/elementwise.h"

#include <algorithm>
#include <array>

namespace vkc::ops {
namespace {

int category(DType dtype) {
  return is_floating(dtype) ? 2 : static_cast<int>(dtype != DType::Bool);
}

DType scalar_type(Builder& builder, const Arg& number) {
  if (number.kind == Arg::Kind::Float) return builder.modes().default_dtype();
  return number.kind == Arg::Kind::Int ? DType::I64 : DType::Bool;
}

}  // namespace

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::U8 && high == DType::I8) return DType::I16;
  if (low == DType::F16 && high == DType::BF16) return DType::F32;
  return high;
}

DType result_type(Builder& builder, Operands operands) {
  std::array<DType, 2> tensors{DType::Bool, DType::Bool};
  for (const Arg& arg : operands) {
    if (!arg.is_tensor()) continue;
    DType& joint = tensors[arg.tensor().rank() > 0 ? 0 : 1];
    joint = promote(joint, arg.tensor().dtype);
  }
  DType result = category(tensors[1]) > category(tensors[0]) ? tensors[1] : tensors[0];
  for (const Arg& arg : operands) {
    if (arg.is_scalar() && !is_floating(result)) {
      const DType own = scalar_type(builder, arg);
      if (category(own) > category(result)) result = own;
    }
  }
  return result;
}

DType floating(Builder& builder, DType dtype) {
  return is_floating(dtype) ? dtype : builder.modes().default_dtype();
}

bool can_cast(DType from, DType to) { return category(from) <= category(to); }

Value promoted(Builder& builder, const Arg& arg, DType dtype) {
  return builder.operand(arg, dtype).cast(dtype == DType::Bool ? DType::I32 : compute_type(dtype));
}

Layout promoted_layout(const Arg& arg, DType dtype) {
  if (!arg.is_tensor()) return {};
  // Eager promotes by copying, and it is the copy's strides that count.
  const Tensor& x = arg;
  return {x.sizes, x.dtype == dtype ? x.strides : copy_strides(x)};
}

const Tensor& elementwise(Builder& builder, Value value, DType dtype, Operands operands,
                          DType common) {
  std::vector<Layout> layouts;
  layouts.reserve(operands.size());
  for (const Arg& arg : operands) {
    if (arg.given()) layouts.push_back(promoted_layout(arg, common));
  }
  return builder.result(value, dtype, elementwise_strides(value.shape(), layouts));
}

}  // namespace vkc::ops
