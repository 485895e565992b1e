#pragma once

#include <dlpack/dlpack.h>

#include <optional>

#include "core/graph/dtype.h"

namespace vkc::bridge {

inline std::optional<DType> from_dlpack(DLDataType type) {
  if (type.lanes != 1) return std::nullopt;
  switch (type.code * 256 + type.bits) {
    case kDLFloat * 256 + 32: return DType::F32;
    case kDLFloat * 256 + 64: return DType::F64;
    case kDLFloat * 256 + 16: return DType::F16;
    case kDLBfloat * 256 + 16: return DType::BF16;
    case kDLInt * 256 + 64: return DType::I64;
    case kDLInt * 256 + 32: return DType::I32;
    case kDLInt * 256 + 16: return DType::I16;
    case kDLInt * 256 + 8: return DType::I8;
    case kDLUInt * 256 + 8: return DType::U8;
    case kDLBool * 256 + 8: return DType::Bool;
    default: return std::nullopt;
  }
}

inline DLDataType to_dlpack(DType dtype) {
  DLDataTypeCode code = is_floating(dtype) ? kDLFloat : kDLInt;
  if (dtype == DType::Bool) code = kDLBool;
  if (dtype == DType::U8) code = kDLUInt;
  if (dtype == DType::BF16) code = kDLBfloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(byte_size(dtype) * 8), 1};
}

}  // namespace vkc::bridge
