#pragma once

#include <string_view>

// The ops that WGSL lacks, as functions that a shader may include.
namespace vkc::ir {

// WGSL may assume that no float is NaN, so only the bits can tell.
inline constexpr std::string_view kWgslIsNan = R"(
fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
)";

inline constexpr std::string_view kWgslMulHigh = R"(
fn mul_high(a: u32, b: u32) -> u32 {
  let upper = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let lower = (a & 0xffffu) * (b >> 16u) + (upper & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (upper >> 16u) + (lower >> 16u);
}
)";

// An int64 is its low word and its high word. These need `mul_high`.
inline constexpr std::string_view kWgslInt64 = R"(
alias int64 = vec2u;
fn add64(a: int64, b: int64) -> int64 { return a + b + int64(0u, u32(a.x + b.x < a.x)); }
fn sub64(a: int64, b: int64) -> int64 { return a - b - int64(0u, u32(a.x < b.x)); }
fn neg64(a: int64) -> int64 { return sub64(int64(), a); }
fn mul64(a: int64, b: int64) -> int64 {
  return int64(a.x * b.x, mul_high(a.x, b.x) + a.x * b.y + a.y * b.x);
}
fn below64(a: int64, b: int64) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }
fn less64(a: int64, b: int64) -> bool {
  return below64(a ^ int64(0u, 0x80000000u), b ^ int64(0u, 0x80000000u));
}
fn left64(a: int64, n: u32) -> int64 {
  let near = int64(a.x << n, (a.y << n) | ((a.x >> 1u) >> ~n));
  return select(near, int64(0u, near.x), n >= 32u);
}
fn right64(a: int64, n: u32) -> int64 {
  let near = int64((a.x >> n) | ((a.y << 1u) << ~n), u32(i32(a.y) >> n));
  return select(near, int64(near.y, u32(i32(a.y) >> 31u)), n >= 32u);
}
fn negate_if(a: int64, negate: bool) -> int64 { return select(a, neg64(a), negate); }
fn abs64(a: int64) -> int64 { return negate_if(a, i32(a.y) < 0); }
fn truncate64(size: f32) -> int64 {
  let high = floor(size * 0x1p-32f);
  return int64(u32(size - high * 0x1p32f), u32(high));
}
fn to_int64(x: f32) -> int64 { return negate_if(truncate64(abs(x)), x < 0.0f); }
fn to_float(a: int64) -> f32 {
  let size = abs64(a);
  let spare = countLeadingZeros(size.y);
  let top = left64(size, spare);
  let rounded = f32(top.y | u32(top.x != 0u)) * bitcast<f32>((159u - spare) << 23u);
  return select(rounded, -rounded, i32(a.y) < 0);
}
fn roughly(a: int64) -> f32 { return f32(a.y) * 0x1p32f + f32(a.x); }
// Each estimate falls just short, and finds 18 more bits of the quotient.
fn div64(a: int64, b: int64) -> int64 {
  let divisor = abs64(b);
  let inverse = 0x1.ffffcp-1f / roughly(divisor);
  var rest = abs64(a);
  var quotient = int64();
  for (var turn = 0; turn < 4; turn++) {
    let estimate = truncate64(roughly(rest) * inverse);
    quotient = add64(quotient, estimate);
    rest = sub64(rest, mul64(estimate, divisor));
  }
  return negate_if(add64(quotient, int64(u32(!below64(rest, divisor)), 0u)), i32(a.y ^ b.y) < 0);
}
)";

}  // namespace vkc::ir
