#pragma once

#include <optional>

#include "core/ops/builder.h"

namespace vkc::ops {

// A tensor made from a Python scalar or from nested lists of them.
const Tensor& literal_tensor(Builder& builder, const Arg& data, std::optional<DType> dtype);

}  // namespace vkc::ops
