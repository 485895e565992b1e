#include "core/graph/graph.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace vkc {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("ops that change nothing add no node", "[graph]") {
  Graph g;
  const NodeId x = g.load(g.add_port({DType::F32, {2, 3}, {3, 1}}));
  CHECK(g.cast(x, DType::F32) == x);
  CHECK(g.reshape(g.reshape(x, {6}), {2, 3}) == x);
  CHECK(g.permute(g.permute(x, {1, 0}), {1, 0}) == x);
  CHECK(g.slice(x, 1, 0, 3, 1) == x);
  CHECK(g.concat({x, g.slice(x, 0, 0, 0, 1)}, 0) == x);
}

TEST_CASE("a call that breaks the graph's rules names the rule", "[graph]") {
  Graph g;
  const NodeId x = g.load(g.add_port({DType::F32, {2, 3}, {3, 1}}));
  const NodeId half = g.cast(x, DType::F16);
  CHECK_THROWS_WITH(g.binary(BinaryOp::Add, x, half), ContainsSubstring("differ in dtype"));
  CHECK_THROWS_WITH(g.unary(UnaryOp::Exp, half), ContainsSubstring("wrong dtype"));
  CHECK_THROWS_WITH(g.reshape(x, {5}), ContainsSubstring("number of elements"));
  CHECK_THROWS_WITH(g.expand(x, {4, 3}), ContainsSubstring("not 1"));
  CHECK_THROWS_WITH(g.slice(x, 1, 1, 3, -1), ContainsSubstring("outside"));
  CHECK_THROWS_WITH(g.matmul(x, x), ContainsSubstring("inner sizes"));
}

TEST_CASE("a graph prints its ports, nodes and stores", "[graph]") {
  Symbols symbols;
  const Sym rows = symbols.new_integer(4, 2);
  Graph g;
  const NodeId x = g.load(g.add_port({DType::F32, {rows, 3}, {3, 1}}));
  g.store(g.add_port({DType::I64, {rows, 1}, {1, 1}}), g.reduce(ReduceOp::ArgMax, x, {1}));
  CHECK(to_string(g) ==
        "port0: float32[s0, 3] strides [3, 1]\n"
        "port1: int64[s0, 1] strides [1, 1]\n"
        "%0: float32[s0, 3] = load port0\n"
        "%1: int64[s0, 1] = reduce_argmax [1] %0\n"
        "store %1 to port1 in stage 0\n");
}

}  // namespace
}  // namespace vkc
