// Tensors that are too long for one binding.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "core/device/cpu.h"
#include "core/passes/long_sums.h"
#include "tests/cpp/device/gpu.h"
#include "tests/cpp/passes/harness.h"

namespace vkc::testing {
namespace {

constexpr DType F32 = DType::F32;

std::shared_ptr<Device> each_small_device() {
  const std::string kind = GENERATE("cpu", "small", "small,gpu,staging", "small,minimal");
  UNSCOPED_INFO("device: " << kind);
  return kind == "cpu" ? open_cpu_device({.small = true}) : open_gpu(kind);
}

TEST_CASE("a table past the binding limit is looked up, multiplied and trained", "[windows]") {
  Harness h;
  Graph& g = h.graph;
  h.placement.emplace(1);
  const Sym words = h.size(101);
  const Shape rows{7, 12};
  const NodeId table = h.input(F32, {words, 12}), tokens = h.input(DType::I64, {7, 1});
  h.contents[h.port_of(tokens)] = [](int64_t i) { return i * 29 % 90; };
  const std::vector<NodeId> places{g.expand(tokens, rows), counting(g, rows, 1)};
  const NodeId embedded = g.gather(table, places);
  const NodeId scores = g.matmul(embedded, g.permute(table, {1, 0}));
  const NodeId from_head = g.matmul(g.permute(scores, {1, 0}), embedded);
  const NodeId gradient = g.scatter_add(from_head, g.matmul(scores, table), places);
  h.output(gradient);
  h.store_in_place(table, g.binary(BinaryOp::Sub, table, gradient));
  h.check(each_small_device());
  for (const int64_t count : {90, 101, 140}) CHECK(h.check_sizes({count}));
  CHECK_FALSE(h.check_sizes({171}));
}

TEST_CASE("a window may be empty in a later run", "[windows]") {
  Harness h;
  const NodeId x = h.input(DType::F16, {h.size(3000)});
  h.output(h.graph.slice(x, 0, h.graph[x].shape[0] - 1, h.graph[x].shape[0], -1));
  h.check(each_small_device());
  CHECK(h.check_sizes({5}));
}

}  // namespace
}  // namespace vkc::testing
