// Integer ops, casts, and the narrow types in memory.
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "core/graph/graph.h"
#include "core/kernel/scalar.h"
#include "tests/cpp/device/fixture.h"

namespace vkc::testing {
namespace {

// The value of a 16-bit float with this many exponent bits.
float decode(uint16_t bits, int exponent_bits) {
  const int fraction_bits = 15 - exponent_bits, top = (1 << exponent_bits) - 1;
  const int exponent = bits >> fraction_bits & top, fraction = bits & ((1 << fraction_bits) - 1);
  const double size = exponent == top ? (fraction ? NAN : INFINITY)
                                      : std::ldexp(fraction + (exponent ? 1 << fraction_bits : 0),
                                                   std::max(exponent, 1) - top / 2 - fraction_bits);
  return static_cast<float>(bits >> 15 ? -size : size);
}

template <class Out, class In>
std::vector<Out> cast_all(Device& device, std::vector<In> in, DType from, DType to) {
  std::vector<Out> out(in.size());
  map(device, {from, to}, {range(in), range(out, Access::Write)}, in.size(),
      [&](const auto& x) { return cast(x[0], to); });
  return out;
}

}  // namespace

TEMPLATE_TEST_CASE("integer ops wrap and never trap", "[kernel]", int32_t, int64_t) {
  using T = TestType;
  using U = std::make_unsigned_t<T>;
  static constexpr T kMin = std::numeric_limits<T>::min(), kBits = sizeof(T) * 8;
  const DType dtype = sizeof(T) == 4 ? DType::I32 : DType::I64;
  const auto device = each_device();
  const std::vector<T> values = {0, 1, -1, 2, -2, 7, -7, 31, 32, 63, 64, 1000, kMin, ~kMin};
  std::vector<T> a, b;
  for (const T first : values) {
    a.insert(a.end(), values.size(), first);
    b.insert(b.end(), values.begin(), values.end());
  }
  const std::pair<BinaryOp, T (*)(T, T)> cases[] = {
      {BinaryOp::Add, [](T x, T y) { return T(U(x) + U(y)); }},
      {BinaryOp::Mul, [](T x, T y) { return T(U(x) * U(y)); }},
      {BinaryOp::Div, [](T x, T y) { return y == -1 ? T(0 - U(x)) : x / y; }},
      {BinaryOp::Rem, [](T x, T y) { return y == -1 ? 0 : x % y; }},
      {BinaryOp::Min, [](T x, T y) { return std::min(x, y); }},
      {BinaryOp::Xor, [](T x, T y) { return x ^ y; }},
      {BinaryOp::ShiftLeft, [](T x, T y) { return U(y) < kBits ? T(U(x) << y) : 0; }},
      {BinaryOp::ShiftRight, [](T x, T y) { return x >> (U(y) < kBits ? y : kBits - 1); }},
      {BinaryOp::Less, [](T x, T y) -> T { return x < y; }}};
  for (const auto& [op, reference] : cases) {
    std::vector<T> out(a.size());
    map(*device, {dtype, dtype, dtype}, {range(a), range(b), range(out, Access::Write)}, a.size(),
        [&](const auto& in) { return cast(binary(op, in[0], in[1]), dtype); });
    std::vector<T> wanted = out;
    for (size_t i = 0; i < a.size(); ++i) {
      if (b[i] != 0 || (op != BinaryOp::Div && op != BinaryOp::Rem))
        wanted[i] = reference(a[i], b[i]);
    }
    CAPTURE(op);
    CHECK(out == wanted);
  }
}

TEST_CASE("casts truncate and wrap", "[kernel]") {
  const auto device = each_device();
  const std::vector<float> reals = {1.9F, -1.9F, 300.5F, -0.0F, 3e9F, -INFINITY, NAN};
  CHECK(cast_all<int32_t>(*device, reals, DType::F32, DType::I32) ==
        std::vector<int32_t>{1, -1, 300, 0, INT32_MIN, INT32_MIN, INT32_MIN});
  CHECK(cast_all<int64_t>(*device, reals, DType::F32, DType::I64) ==
        std::vector<int64_t>{1, -1, 300, 0, 3000000000, INT64_MIN, INT64_MIN});
  CHECK(cast_all<uint8_t>(*device, reals, DType::F32, DType::U8) ==
        std::vector<uint8_t>{1, 255, 44, 0, 0, 0, 0});
  CHECK(cast_all<uint8_t>(*device, reals, DType::F32, DType::Bool) ==
        std::vector<uint8_t>{1, 1, 1, 0, 1, 1, 1});
  CHECK(cast_all<int16_t>(*device, std::vector<int64_t>{-1, 40000, 1LL << 40}, DType::I64,
                          DType::I16) == std::vector<int16_t>{-1, -25536, 0});
  CHECK(cast_all<float>(*device, std::vector<int8_t>{-128, 127, -1}, DType::I8, DType::F32) ==
        std::vector<float>{-128, 127, -1});
}

TEST_CASE("16-bit floats widen exactly and round to even", "[kernel]") {
  const auto device = each_device();
  for (const DType dtype : {DType::F16, DType::BF16}) {
    const int exponent_bits = dtype == DType::F16 ? 5 : 8;
    std::vector<uint16_t> all(65536), wanted;
    std::iota(all.begin(), all.end(), 0);
    const auto widened = cast_all<float>(*device, all, dtype, DType::F32);
    std::vector<float> between;
    int wrong = 0;
    for (const uint16_t bits : all) {
      const float low = decode(bits, exponent_bits), high = decode(bits + 1, exponent_bits);
      wrong += std::isnan(low) ? !std::isnan(widened[bits])
                               : ir::to_bits(low) != ir::to_bits(widened[bits]);
      if (!std::isfinite(low)) continue;
      const float gap = std::isinf(high) ? low - decode(bits - 1, exponent_bits) : high - low;
      const float middle = low + gap / 2;
      between.insert(between.end(),
                     {low, std::nextafter(middle, low), middle, std::nextafter(middle, high)});
      wanted.insert(wanted.end(), {bits, bits, uint16_t(bits + bits % 2), uint16_t(bits + 1)});
    }
    CHECK(wrong == 0);
    const bool rounded_to_even = cast_all<uint16_t>(*device, between, DType::F32, dtype) == wanted;
    CHECK(rounded_to_even);
    const auto extremes =
        cast_all<uint16_t>(*device, std::vector<float>{NAN, -3.4e38F}, DType::F32, dtype);
    CHECK(std::isnan(decode(extremes[0], exponent_bits)));
    CHECK(decode(extremes[1], exponent_bits) == -INFINITY);
  }
}

TEST_CASE("neighbouring invocations store every type at every width", "[kernel]") {
  const auto device = each_device();
  std::mt19937 random(1);
  for (const DType dtype : {DType::Bool, DType::I8, DType::F16, DType::F32, DType::I64}) {
    for (const int width : {1, 2, 4}) {
      constexpr int kVectors = 1001;
      const int vector_bytes = width * byte_size(dtype);
      // The output is longer than what is stored, and its tail must survive.
      std::vector<uint8_t> in(size_t{kVectors} * vector_bytes),
          out(in.size() + byte_size(dtype), 1);
      for (uint8_t& byte : in) byte = random() % (dtype == DType::Bool ? 2 : 124);
      std::vector<uint8_t> wanted = out;
      for (size_t i = 0; i < in.size(); ++i) {
        wanted[(kVectors - 1 - i / vector_bytes) * vector_bytes + i % vector_bytes] = in[i];
      }

      ir::Builder b("reverse", 32, device->profile());
      const ir::BufferRef from = b.buffer(dtype), to = b.buffer(dtype);
      const ir::Value i = b.global_id();
      b.when(i < kVectors, [&] {
        b.store_vector(to, (kVectors - 1 - i) * width, b.load_vector(from, i * width, width));
      });
      launch(*device, b, {range(in), range(out, Access::Update)}, 32);
      CAPTURE(name(dtype), width);
      CHECK((out == wanted));
    }
  }
}

TEST_CASE("a mask of 32 ones is not all ones to an int64", "[kernel]") {
  const auto device = each_device();
  std::vector<int64_t> in{0x1234'5678'9ABC}, out(1);
  const auto apply = [&](BinaryOp op) {
    map(*device, {DType::I64, DType::I64}, {range(in), range(out, Access::Write)}, 1,
        [&](const auto& x) { return binary(op, x[0], UINT32_MAX); });
    return out[0];
  };
  CHECK(apply(BinaryOp::And) == 0x5678'9ABC);
  CHECK(apply(BinaryOp::Or) == 0x1234'FFFF'FFFF);
}

}  // namespace vkc::testing
