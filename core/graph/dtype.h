#pragma once

#include <cstdint>
#include <string_view>

namespace vkc {

enum class DType : uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

constexpr bool is_floating(DType dtype) { return dtype >= DType::F16; }
constexpr bool is_integer(DType dtype) { return dtype != DType::Bool && !is_floating(dtype); }

constexpr int byte_size(DType dtype) {
  constexpr int sizes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<int>(dtype)];
}

// PyTorch's name, without the "torch." prefix.
constexpr std::string_view name(DType dtype) {
  constexpr std::string_view names[] = {"bool",  "uint8",   "int8",     "int16",   "int32",
                                        "int64", "float16", "bfloat16", "float32", "float64"};
  return names[static_cast<int>(dtype)];
}

// The type that arithmetic on `dtype` is done in. Narrow types are only stored, moved and cast.
constexpr DType compute_type(DType dtype) {
  if (dtype == DType::Bool || byte_size(dtype) >= 4) return dtype;
  return is_floating(dtype) ? DType::F32 : DType::I32;
}

}  // namespace vkc
