#pragma once

// The views that other views and indexing are made of. Axes are already wrapped.

#include "core/ops/builder.h"

namespace vkc::ops {

// Wraps `dim`, for an op that refuses a tensor with no axes.
int existing_axis(const Tensor& x, const Arg& dim);

const Tensor& alias(Builder& builder, const Tensor& x);
const Tensor& permute(Builder& builder, const Tensor& x, const std::vector<int>& order);
const Tensor& unsqueeze(Builder& builder, const Tensor& x, int axis);
// Drops axes of size 1.
const Tensor& squeeze(Builder& builder, const Tensor& x, const std::vector<int>& axes);
// A size of -1 keeps the axis as it is.
const Tensor& expand(Builder& builder, const Tensor& x, Shape sizes);
// The range must lie within the axis.
const Tensor& narrow(Builder& builder, const Tensor& x, int axis, Sym start, Sym count,
                     int64_t step = 1);
// `parts` are the start, stop and step of a Python slice.
const Tensor& slice(Builder& builder, const Tensor& x, int axis, Args parts);
const Tensor& select(Builder& builder, const Tensor& x, int axis, Sym index);

}  // namespace vkc::ops
