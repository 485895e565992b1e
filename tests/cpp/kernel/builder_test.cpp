#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <random>
#include <stdexcept>

#include "core/graph/graph.h"
#include "core/kernel/spirv.h"
#include "runtime_native/disassemble.h"
#include "tests/cpp/device/fixture.h"

namespace vkc::testing {

using ir::Builder;
using ir::Type;
using ir::Value;

TEST_CASE("constants fold and equal expressions are shared", "[kernel]") {
  Builder b("folding", 64, {});
  const Value x = b.local_id();
  CHECK((b.i32(-7) / 2 + 1).known() == -2);
  CHECK(cast(unary(UnaryOp::Exp, b.f32(2)), Type::I32).known() == 7);
  CHECK(((x + 3) * 1 - 3).id() == x.id());
  CHECK((x / 8).id() == (x >> 3).id());
  const Value real = cast(x, Type::F32);
  CHECK((real + 0).id() != real.id());  // -0 + 0 is 0
  CHECK(b.finish().code.empty());
}

TEST_CASE("the builder refuses misuse", "[kernel]") {
  Builder b("misuse", 64, {});
  Value inner;
  b.when(b.local_id() == 0, [&] { inner = b.local_id() * 3; });
  CHECK_THROWS_AS(inner * 5, std::logic_error);
  CHECK_THROWS_AS(b.local_id() + b.f32(1), std::logic_error);
  CHECK_THROWS_AS(b.local_id() * 0.5, std::logic_error);
  CHECK_THROWS_AS(b.buffer(DType::F64), std::logic_error);
  CHECK_THROWS_AS(b.lane_id(), std::logic_error);
}

TEST_CASE("a module does not depend on the order in which operands were built", "[kernel]") {
  const auto words = [](bool left_first) {
    Builder b("order", 64, {});
    const ir::BufferRef data = b.buffer(DType::F32);
    Value sides[2];
    for (const int side : {int{!left_first}, int{left_first}}) {
      sides[side] = b.load(data, b.global_id() + side) * (side + 2);
    }
    b.store(data, 0, sides[0] - sides[1]);
    return ir::to_spirv(b.finish(), {});
  };
  CHECK(words(true) == words(false));
  CHECK(disassemble(words(true)).find("OpFSub") != std::string::npos);
  CHECK_THROWS_AS(disassemble(std::vector<uint32_t>{1, 2, 3}), std::invalid_argument);
}

TEST_CASE("invocations take their own ways through loops and branches", "[kernel]") {
  const auto device = each_device();
  std::vector<int32_t> starts(777), out(starts.size()), wanted;
  std::iota(starts.begin(), starts.end(), 1);
  map(*device, {DType::I32, DType::I32}, {range(starts), range(out, Access::Write)}, out.size(),
      [](const auto& in) {
        Builder& b = *in[0].builder();
        const ir::Variable n = b.variable(in[0]), total = b.variable(b.i32(0));
        const Value bonus = in[0] % 3;
        b.loop_while([&] { return n != 1; },
                     [&] {
                       b.when(
                           n % 2 == 0, [&] { n.set(n / 2); },
                           [&] {
                             n.set(n * 3 + 1);
                             b.loop(0, n % 5, 2, [&](Value i) { total += i + bonus; });
                           });
                       total += b.choose(n > 100, [&] { return n / 100; }, 1);
                     });
        return total.get();
      });
  for (const int start : starts) {
    int total = 0;
    for (int n = start; n != 1; total += n > 100 ? n / 100 : 1) {
      const bool odd = n % 2 != 0;
      n = odd ? n * 3 + 1 : n / 2;
      for (int i = 0; odd && i < n % 5; i += 2) total += i + start % 3;
    }
    wanted.push_back(total);
  }
  CHECK(out == wanted);
}

TEST_CASE("a workgroup sums through shared memory", "[kernel]") {
  const auto device = each_device();
  constexpr int kSize = 64, kGroups = 11;
  std::vector<int32_t> in(size_t{kSize} * kGroups), out(kGroups), wanted(kGroups);
  std::mt19937 random(1);
  for (size_t i = 0; i < in.size(); ++i) wanted[i / kSize] += in[i] = int32_t(random() % 1000);

  Builder b("tree", kSize, device->profile());
  const ir::SharedRef partial = b.shared(Type::I32, kSize);
  const Value i = b.local_id();
  b.store(partial, i, b.load(b.buffer(DType::I32), b.global_id()));
  for (int half = kSize / 2; half > 0; half /= 2) {
    b.barrier();
    b.when(i < half, [&] { b.store(partial, i, b.load(partial, i) + b.load(partial, i + half)); });
  }
  b.when(i == 0, [&] { b.store(b.buffer(DType::I32), b.group_id(), b.load(partial, 0)); });
  launch(*device, b, {range(in), range(out, Access::Write)}, kGroups);
  CHECK(out == wanted);
}

TEST_CASE("subgroups reduce and shuffle", "[kernel]") {
  const auto device = each_device();
  const int size = static_cast<int>(device->profile().subgroup_size);
  if (size == 0) return;
  constexpr int kResults = 6;
  std::vector<int64_t> out(size_t{2} * size * kResults), wanted;
  Builder b("subgroups", 2 * size, device->profile());
  const Value lane = b.lane_id(), second = b.subgroup_id() == 1;
  const Value wide = cast(lane, Type::I64) * (int64_t{1} << 31) - 5;
  const Value real = select(second && lane == 1, NAN, cast(lane, Type::F32));
  const Value results[kResults] = {
      b.subgroup_reduce(BinaryOp::Add, lane), b.subgroup_reduce(BinaryOp::Min, wide),
      b.subgroup_reduce(BinaryOp::Max, real), b.subgroup_reduce(BinaryOp::Or, second && lane == 2),
      b.shuffle(wide, size - 1 - lane),       b.shuffle_xor(lane, 1)};
  const ir::BufferRef buffer = b.buffer(DType::I64);
  for (int k = 0; k < kResults; ++k) {
    b.store(buffer, (b.subgroup_id() * size + lane) * kResults + k, cast(results[k], Type::I64));
  }
  launch(*device, b, {range(out, Access::Write)}, 1);
  for (int i = 0; i < 2 * size; ++i) {
    const int64_t at = i % size;
    wanted.insert(wanted.end(), {size * (size - 1) / 2, -5, i < size ? size - 1 : INT64_MIN,
                                 i >= size, ((size - 1 - at) << 31) - 5, at ^ 1});
  }
  CHECK(out == wanted);
}

TEST_CASE("atomics combine every invocation's value", "[kernel]") {
  const auto device = each_device();
  std::vector<int32_t> out = {0, -1};
  Builder b("atomics", 64, device->profile());
  const ir::BufferRef buffer = b.buffer(DType::I32);
  const Value i = cast(b.global_id(), Type::I32);
  b.atomic_or(buffer, 0, b.i32(1) << (i / 64));
  b.atomic_max(buffer, 1, i - 100);
  launch(*device, b, {range(out, Access::Update)}, 10);
  CHECK(out == std::vector<int32_t>{1023, 539});
}

}  // namespace vkc::testing
