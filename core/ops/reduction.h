#pragma once

#include "core/ops/builder.h"

namespace vkc::ops {

// The axes that one call reduces, and whether its result keeps them.
struct Reduction {
  Reduction(const Tensor& input, const Arg& dim, const Arg& keepdim)
      : input(&input), axes(wrap_axes(dim, input.rank())), keeps_axes(keepdim.flag()) {}

  Sym count() const { return count_along(input->sizes, axes); }
  void require_elements() const { require(count() != 0, "it reduces over no elements"); }
  const Tensor& result(Builder& b, Value value, DType dtype) const {
    return b.result(keeps_axes ? value : value.reshape(without_axes(input->sizes, axes)), dtype);
  }

  const Tensor* input;
  std::vector<int> axes;
  bool keeps_axes;
};

}  // namespace vkc::ops
