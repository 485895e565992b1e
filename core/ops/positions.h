#pragma once

#include "core/ops/builder.h"

namespace vkc::ops {

// Positions along an axis of `size` elements. The op fails if one is out of range.
inline Value positions(Builder& b, const Tensor& index, Sym size, bool wraps) {
  require(index.dtype == DType::I64 || index.dtype == DType::I32, "indices must be int64 or int32");
  require(size != 0 || is_empty(index.sizes), "the indexed dimension is empty");
  Value position = b.read(index).cast(DType::I64);
  const Value limit = position.constant(size);
  if (wraps) position = where(position < 0, position + limit, position);
  b.check((position >= 0) & (position < limit));
  return position;
}

}  // namespace vkc::ops
