// Scans, sorts and scatters, at lengths that the random graphs do not reach.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "core/device/cpu.h"
#include "core/kernel/builder.h"
#include "core/passes/long_sums.h"
#include "tests/cpp/passes/harness.h"

namespace vkc::testing {
namespace {

constexpr DType F32 = DType::F32, I64 = DType::I64;

// Numbers from -1 to `limit`, in no order.
std::function<double(int64_t)> scrambled(int64_t limit) {
  return [limit](int64_t i) { return (i * 7919 + i * i % 1021) % (limit + 2) - 1; };
}

TEST_CASE("long scans are right at any length", "[moves]") {
  Harness h;
  const NodeId x = h.input(F32, {2, h.size(70'001)});
  h.output(h.graph.scan(ReduceOp::Sum, x, 1));
  h.output(h.graph.scan(ReduceOp::Max, h.graph.permute(x, {1, 0}), 0));
  h.check(each_target());
  CHECK(h.check_sizes({65'536}));
  CHECK(h.check_sizes({5'000}));
}

TEST_CASE("a running sum keeps its accuracy, and a running product its zero", "[moves]") {
  Harness h;
  const NodeId tenths = h.input(F32, {100'000}), twos = h.input(F32, {3000});
  h.contents[h.port_of(tenths)] = [](int64_t) { return 0.1; };
  h.contents[h.port_of(twos)] = [](int64_t i) { return i == 1 ? 0 : 2; };
  h.output(h.graph.scan(ReduceOp::Sum, tenths, 0));
  h.output(h.graph.scan(ReduceOp::Product, twos, 0));
  h.tolerance = 2e-7;
  h.check(each_target());
}

TEST_CASE("a sort of any length takes three pipelines", "[moves]") {
  Harness h;
  const NodeId x = h.input(F32, {2, h.size(5001)});
  h.contents[h.port_of(x)] = scrambled(2000);
  h.output(h.graph.argsort(x, 1, true));
  h.check(each_target());
  CHECK(h.program().kernels().size() == 3);
  for (const int64_t length : {2, 33, 4096, 10'000}) CHECK(h.check_sizes({length}));
}

TEST_CASE("a sort puts NaN last, keeps zeros in order and tells subnormals apart", "[moves]") {
  const auto device = each_target();
  for (const DType dtype : {F32, DType::F64}) {
    if (!ir::supports(device->profile(), dtype)) continue;
    Harness h;
    const NodeId x = h.input(dtype, {45, 2});
    h.contents[h.port_of(x)] = [](int64_t i) {
      return std::array<double, 9>{
          NAN, 0.0, 2e-44, -0.0, INFINITY, -NAN, 1e-44, -INFINITY, -3}[i % 9];
    };
    for (const bool descending : {false, true}) h.output(h.graph.argsort(x, 0, descending));
    h.check(device);
  }
}

TEST_CASE("rows add up in a table, in place or not", "[moves]") {
  const auto device = each_target();
  for (const bool in_place : {false, true}) {
    Harness h;
    const Sym count = h.size(1500);
    const Shape shape{2, count, 8};
    const NodeId table = h.input(F32, {50, 8}), rows = h.input(I64, {2, count, 1});
    h.contents[h.port_of(rows)] = scrambled(50);
    const NodeId updates = h.input(F32, shape), row = h.graph.expand(rows, shape);
    const NodeId sums = h.graph.scatter_add(table, updates, {row, counting(h.graph, shape, 2)});
    in_place ? h.store_in_place(table, sums) : h.output(sums);
    h.check(device);
    CHECK(h.check_sizes({3}));
    CHECK(h.check_sizes({3000}));
  }
}

TEST_CASE("scatters combine more updates than one loop may take", "[moves]") {
  const auto device = each_target();
  for (const auto [op, places] : {std::pair{ReduceOp::Sum, 1}, {ReduceOp::Min, 300}}) {
    Harness h;
    const NodeId target = h.input(I64, {places, 100});
    const NodeId row = h.input(I64, {70'001}), column = h.input(I64, {70'001});
    h.contents[h.port_of(row)] = scrambled(places);
    h.contents[h.port_of(column)] = scrambled(places == 1 ? 1 : 100);
    h.output(h.graph.scatter_reduce(target, h.input(I64, {70'001}), {row, column}, op));
    h.check(device);
  }
}

TEST_CASE("random scatters that a GPU sorts match the reference", "[moves]") {
  const auto device = open_cpu_device({.gpu = true, .minimal = true});
  for (int seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    Harness h;
    const int rank = 1 + below(3), long_axis = below(rank);
    Shape sizes, shape;
    for (int axis = 0; axis < rank; ++axis) {
      sizes.emplace_back(1 + below(5));
      shape.push_back(axis == long_axis ? h.size(1100) : 1 + below(2));
    }
    const DType dtype = std::array{DType::Bool, I64, F32}[below(3)];
    const NodeId target = h.input(dtype, sizes);
    std::vector<NodeId> indices;
    for (int axis = 0; axis < rank; ++axis) {
      Shape varying = shape;
      varying[below(rank)] = 1;
      indices.push_back(axis != long_axis && below(2)
                            ? counting(h.graph, shape, axis)
                            : h.graph.expand(h.input(I64, below(2) ? shape : varying), shape));
    }
    const NodeId updates = h.input(dtype, shape);
    // A few among zeros, so that an extreme shows if one is lost.
    h.contents[h.port_of(updates)] = [](int64_t i) { return i % 97 == 0; };
    const ReduceOp op = dtype == DType::Bool ? ReduceOp::Max : ReduceOp::Sum;
    h.output(h.graph.scatter_reduce(target, updates, indices, op));
    h.check(device);
    CHECK(h.program().launch_count() > 5);
    CHECK(h.check_sizes({2 + below(300)}));
  }
}

}  // namespace
}  // namespace vkc::testing
