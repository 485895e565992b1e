#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "core/kernel/builder.h"
#include "tests/cpp/passes/harness.h"

namespace vkc::testing {
namespace {

using enum BinaryOp;
constexpr DType F32 = DType::F32;

NodeId spread(Graph& g, ReduceOp op, NodeId x, int axis) {
  const Shape shape = g[x].shape;
  return g.expand(g.reduce(op, x, {axis}), shape);
}

NodeId softmax(Graph& g, NodeId x, int axis) {
  const NodeId powers = g.unary(UnaryOp::Exp, g.binary(Sub, x, spread(g, ReduceOp::Max, x, axis)));
  return g.binary(Div, powers, spread(g, ReduceOp::Sum, powers, axis));
}

TEST_CASE("a chain of elementwise ops is one kernel at any size", "[shaders]") {
  Harness h;
  const Shape shape{h.size(77), h.size(64)};
  const NodeId x = h.input(F32, shape), y = h.input(F32, shape);
  Graph& g = h.graph;
  const NodeId inner = g.unary(UnaryOp::Tanh, g.binary(Add, g.binary(Mul, x, y), x));
  h.output(g.binary(Add, g.binary(Mul, inner, y), x));
  h.tolerance = 1e-6;
  h.check(each_target());
  CHECK(h.program().launch_count() == 1);
  CHECK(h.check_sizes({3, 1001}));
  CHECK(h.check_sizes({2, 3}));
}

TEST_CASE("large transposes are right, in whole squares or not", "[shaders]") {
  const auto device = each_target();
  for (const Shape& shape : {Shape{36, 3, 44}, {35, 3, 44}}) {
    Harness h;
    h.output(h.graph.permute(h.input(F32, shape), {2, 1, 0}));
    h.check(device);
  }
}

TEST_CASE("softmax is one kernel along any axis", "[shaders]") {
  const auto device = each_target();
  for (const auto& [shape, axis] :
       {std::pair{Shape{3, 1001}, 1}, {{70, 64}, 1}, {{5, 130, 9}, 1}}) {
    Harness h;
    h.output(softmax(h.graph, h.input(F32, shape), axis));
    h.tolerance = 1e-6;
    h.check(device);
    CHECK(h.program().launch_count() == 1);
  }
}

TEST_CASE("layer norm is one kernel at any size", "[shaders]") {
  Harness h;
  Graph& g = h.graph;
  const Shape shape{h.size(6), h.size(200)};
  const auto mean = [&](NodeId x) {
    const NodeId sum = g.reduce(ReduceOp::Sum, x, {1});
    return g.binary(Div, sum, h.filled(shape[1], sum));
  };
  const NodeId x = h.input(F32, shape);
  const NodeId centred = g.binary(Sub, x, g.expand(mean(x), shape));
  const NodeId variance = mean(g.binary(Mul, centred, centred));
  const NodeId scale =
      g.unary(UnaryOp::Rsqrt, g.binary(Add, variance, h.filled(Real{1e-5}, variance)));
  const NodeId weight = g.expand(h.input(F32, {1, shape[1]}), shape);
  h.output(g.binary(Mul, g.binary(Mul, centred, g.expand(scale, shape)), weight));
  h.tolerance = 1e-6;
  h.check(each_target());
  CHECK(h.program().launch_count() == 1);
  CHECK(h.check_sizes({41, 3}));
  CHECK(h.check_sizes({2, 32767}));
}

TEST_CASE("a linear layer with prologue, bias, activation and split heads is one kernel",
          "[shaders]") {
  const auto device = each_target();
  for (const bool symbolic : {false, true}) {
    Harness h;
    Graph& g = h.graph;
    const Sym tokens = symbolic ? h.size(35) : 32;
    const NodeId x = g.unary(UnaryOp::Abs, h.input(F32, {2, tokens, 40}));
    const NodeId weight = g.permute(h.input(F32, {96, 40}), {1, 0});
    NodeId y = g.reshape(g.matmul(g.reshape(x, {2 * tokens, 40}), weight), {2, tokens, 96});
    y = g.binary(Add, y, g.expand(h.input(F32, {1, 1, 96}), {2, tokens, 96}));
    y = g.binary(Max, y, h.filled(Sym(0), y));
    h.output(g.permute(g.reshape(y, {2, tokens, 6, 16}), {0, 2, 1, 3}));
    h.check(device);
    CHECK(h.program().launch_count() == 1);
    if (symbolic) CHECK((h.check_sizes({3}) && h.check_sizes({131})));
  }
}

TEST_CASE("matmul is right for odd, skinny, deep and batched sizes", "[shaders]") {
  const auto device = each_target();
  struct Case {
    DType dtype;
    int batch, m, k, n;
  };
  for (const auto [dtype, batch, m, k, n] : {Case{F32, 1, 133, 57, 71},
                                             {F32, 1, 1, 300, 70},
                                             {F32, 1, 190, 130, 388},
                                             {F32, 2, 50, 70'001, 1},
                                             {F32, 1, 3, 300'007, 2},
                                             {DType::F64, 3, 20, 18, 5},
                                             {DType::I64, 1, 9, 33, 40}}) {
    if (!ir::supports(device->profile(), dtype)) continue;
    CAPTURE(m, k, n);
    Harness h;
    const NodeId a = h.input(dtype, {batch, m, k}, m * k > 1e6 ? Shape{1, 2, 1} : Shape{});
    h.output(h.graph.matmul(a, h.input(dtype, {batch, k, n})));
    h.check(device);
  }
}

TEST_CASE("large tiles are right at their edges, on transposed and shared operands", "[shaders]") {
  Harness h;
  const Sym rows = h.size(93), depth = h.size(131), columns = h.size(517);
  const NodeId weight = h.input(F32, {2, depth, columns}, {0, 1, depth});
  h.output(h.graph.matmul(h.input(F32, {2, rows, depth}), weight));
  h.check(each_target());
  CHECK(h.check_sizes({2, 3, 65}));
  CHECK(h.check_sizes({25, 8, 2}));
}

TEST_CASE("sums that were split stay right when their length changes", "[shaders]") {
  Harness h;
  const Sym length = h.size(40'000);
  const NodeId x = h.input(F32, {3, length});
  h.output(h.graph.reduce(ReduceOp::ArgMax, x, {1}));
  h.output(h.graph.matmul(x, h.input(F32, {length, 2})));
  h.check(each_target());
  CHECK(h.check_sizes({100'001}));
  CHECK(h.check_sizes({20 * 2048}));
}

TEST_CASE("a convolution and its epilogue are one kernel", "[shaders]") {
  const auto device = each_target();
  for (const int groups : {1, 2, 6}) {
    Harness h;
    const NodeId x = h.input(F32, {2, 6, h.size(11), 9});
    const NodeId weight = h.input(F32, {groups == 1 ? 37 : 6, 6 / groups, 3, 2});
    const NodeId y = h.graph.conv(x, weight, {{2, 1}, {1, 2}, {1, 2}, groups});
    h.output(h.graph.binary(Max, y, h.filled(Sym(0), y)));
    h.check(device);
    CHECK(h.program().launch_count() == 1);
    CHECK(h.check_sizes({20}));
  }
}

TEST_CASE("a convolution may sum any number of products, as a weight's gradient does",
          "[shaders]") {
  Harness h;
  const Sym batch = h.size(3);
  const NodeId images = h.graph.permute(h.input(F32, {batch, 2, 190, 181}), {1, 0, 2, 3});
  const NodeId gradient = h.graph.permute(h.input(F32, {batch, 1, 190, 181}), {1, 0, 2, 3});
  h.output(h.graph.conv(images, gradient, {{1, 1}, {1, 0}, {1, 1}, 1}));
  h.check(each_target());
  CHECK(h.check_sizes({2}));
}

TEST_CASE("sums traced at a short length serve a long sequence", "[shaders]") {
  Harness h;
  const Sym length = h.size(3) * 24;
  const NodeId x = h.input(F32, {2, length});
  h.output(h.graph.reduce(ReduceOp::Sum, x, {1}));
  h.output(h.graph.scan(ReduceOp::Sum, x, 1));
  h.output(h.graph.matmul(x, h.input(F32, {length, 2})));
  h.check(each_target());
  CHECK(h.check_sizes({4096}));
}

TEST_CASE("sums down the columns are right at any height", "[shaders]") {
  Harness h;
  const Sym height = h.size(1001);
  const NodeId x = h.input(F32, {height, 68});
  h.output(h.graph.reduce(ReduceOp::Sum, x, {0}));
  h.output(h.graph.matmul(h.input(F32, {1, height}), x));
  h.check(each_target());
  CHECK((h.check_sizes({3}) && h.check_sizes({2048})));
}

TEST_CASE("long sums pass the loop budget and keep their accuracy", "[shaders]") {
  const auto device = each_target();
  for (const Shape& shape : {Shape{1, 600'011}, {9, 32'768}}) {
    Harness h;
    const NodeId x = h.input(F32, shape);
    h.contents[h.port_of(x)] = [](int64_t) { return 0.1; };
    h.output(h.graph.reduce(ReduceOp::Sum, x, {1}));
    h.tolerance = 2e-7;
    h.check(device);
  }
}

TEST_CASE("deep matmuls keep their accuracy", "[shaders]") {
  Harness h;
  const NodeId a = h.input(F32, {5, 4095}), b = h.input(F32, {4095, 40});
  h.contents[h.port_of(a)] = [](int64_t i) { return std::abs(std::sin(i)); };
  h.contents[h.port_of(b)] = [](int64_t i) { return std::abs(std::cos(i)); };
  h.output(h.graph.matmul(a, b));
  h.tolerance = 5e-7;
  h.check(each_target());
}

TEST_CASE("reductions give NaN first, the first of equals, and infinite sums", "[shaders]") {
  const auto device = each_target();
  for (const int length : {300, 40'001}) {
    Harness h;
    const NodeId x = h.input(F32, {4, length});
    h.contents[h.port_of(x)] = [length](int64_t i) -> double {
      const int64_t row = i / length, from_end = length - i % length;
      if (row == 0) return -INFINITY;
      if (from_end != 7 && from_end != 150) return i % 3;
      return row == 1 ? NAN : row == 2 ? INFINITY : 5;
    };
    for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::Min, ReduceOp::ArgMin, ReduceOp::ArgMax}) {
      h.output(h.graph.reduce(op, x, {1}));
    }
    h.check(device);
  }
}

TEST_CASE("a gather out of range stays inside its source", "[shaders]") {
  Harness h;
  const NodeId source = h.input(F32, {5}), index = h.input(DType::I64, {4});
  h.contents[h.port_of(source)] = [](int64_t) { return 0; };
  h.contents[h.port_of(index)] = [](int64_t i) { return std::array{-1.0, 5.0, 1e12, -1e15}[i]; };
  h.output(h.graph.gather(source, {index}));
  h.output(h.graph.scatter(source, h.input(F32, {4}), {index}));
  h.check(each_target());
}

}  // namespace
}  // namespace vkc::testing
