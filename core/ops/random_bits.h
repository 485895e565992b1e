#pragma once

// The device's random generator. Each call is a new draw, whose elements depend only on its seed
// and on their positions in row-major order.

#include "core/ops/builder.h"

namespace vkc::ops {

// In the type that arithmetic on `dtype` is done in. Rounded to `dtype`, it is still below 1.
Value random_uniform(Builder& builder, const Shape& shape, DType dtype);
Value random_normal(Builder& builder, const Shape& shape, DType dtype);
// Never 0.
Value random_exponential(Builder& builder, const Shape& shape, DType dtype);

}  // namespace vkc::ops
