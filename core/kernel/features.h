#pragma once

#include <cstdint>

namespace vkc {

// What a kernel's code may use. Without the storage types, the builder packs elements into words.
struct KernelFeatures {
  // 0 when subgroup operations are missing. Otherwise a power of two, and a workgroup whose size is
  // a multiple of it is made of full subgroups.
  uint32_t subgroup_size = 0;
  bool int64 = false;
  bool float64 = false;
  bool storage8 = false;
  bool storage16 = false;
  // The driver can be told to respect NaN, infinity and signed zero.
  bool float_controls = false;
  // Without this, float arithmetic may treat a subnormal operand or result as zero.
  bool subnormals = false;
  // Wide accesses move 32-bit elements two at a time, as int64. A software driver gathers one
  // component at a time, whatever its size, so this halves their cost there.
  bool paired_access = false;
};

}  // namespace vkc
