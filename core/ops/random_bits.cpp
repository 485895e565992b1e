#include "core/ops/random_bits.h"

#include <array>
#include <cmath>
#include <numbers>

namespace vkc::ops {
namespace {

using Words = std::array<Value, 2>;

Value top_bits(Value word, int count) {
  return binary(BinaryOp::ShiftRight, word, 32 - count) & (std::ldexp(1, count) - 1);
}

Value rotate_left(Value word, int count) {
  return binary(BinaryOp::ShiftLeft, word, count) | top_bits(word, count);
}

// Threefry-2x32 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3", 2011), with the
// 13 rounds that pass BigCrush there. Unlike Philox it needs no 64-bit product, which WebGPU lacks.
Words threefry(const Words& key, Value counter) {
  constexpr int kRounds = 13;
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  const std::array schedule{key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  Value a = counter + key[0];
  Value b = key[1];
  for (int round = 0; round < kRounds; ++round) {
    a = a + b;
    b = rotate_left(b, kRotations[round % 8]) ^ a;
    if (round % 4 != 3) continue;
    const int injection = (round / 4) + 1;
    a = a + schedule[injection % 3];
    b = b + (schedule[(injection + 1) % 3] + injection);
  }
  return {a, b};
}

Words random_words(Builder& builder, const Shape& shape) {
  builder.effects().random = true;
  const Words key{builder.constant(builder.fresh_seed(), DType::I32),
                  builder.constant(builder.fresh_seed(), DType::I32)};
  const Value position = iota(builder.graph(), element_count(shape)).reshape(shape);
  return threefry(key, position.cast(DType::I32));
}

// A multiple of 2^-bits, from 0 and below 1.
Value fraction(Value word, int bits, DType dtype) {
  return top_bits(word, bits).cast(dtype) * std::ldexp(1, -bits);
}

// Strictly between 0 and 1, so that its logarithm is finite and not 0.
Value open_fraction(Value word, DType dtype) {
  const int bits = dtype == DType::F64 ? 31 : 23;
  return fraction(word, bits, dtype) + std::ldexp(1, -bits - 1);
}

}  // namespace

Value random_uniform(Builder& builder, const Shape& shape, DType dtype) {
  const auto [high, low] = random_words(builder, shape);
  switch (dtype) {
    case DType::F64: return fraction(high, 27, dtype) + fraction(low, 26, dtype) * 0x1p-27;
    case DType::F16: return fraction(high, 11, DType::F32);
    case DType::BF16: return fraction(high, 8, DType::F32);
    default: return fraction(high, 24, DType::F32);
  }
}

// The Box-Muller transform.
Value random_normal(Builder& builder, const Shape& shape, DType dtype) {
  const auto [radius, angle] = random_words(builder, shape);
  const DType working = compute_type(dtype);
  // Devices have no cosine in float64.
  const Value cosine = (open_fraction(angle, DType::F32) * std::numbers::pi).unary(UnaryOp::Cos);
  return sqrt(-2 * log(open_fraction(radius, working))) * cosine.cast(working);
}

Value random_exponential(Builder& builder, const Shape& shape, DType dtype) {
  return -log1p(-open_fraction(random_words(builder, shape)[0], compute_type(dtype)));
}

}  // namespace vkc::ops
