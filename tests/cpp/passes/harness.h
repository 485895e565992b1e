#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>

#include "core/device/device.h"
#include "core/passes/program.h"
#include "tests/cpp/passes/reference.h"

namespace vkc::testing {

// Runs the rest of the test case on each device, under both kinds of schedule.
std::shared_ptr<Device> each_target();

// A graph, and a way to compare its program with the reference.
//
// Inputs are small whole numbers unless a test says otherwise. Sums of them are exact in any order,
// so most results must match to the bit.
class Harness {
 public:
  Symbols symbols;
  Graph graph;
  // Relative to the largest result.
  double tolerance = 0;
  // What a port holds at a row-major position, if not small whole numbers.
  std::map<int, std::function<double(int64_t)>> contents;
  // If set, it chooses ports to live on the device.
  std::optional<std::mt19937> placement;

  Sym size(int64_t hint);
  // Dense and row-major unless `strides` says otherwise.
  NodeId input(DType dtype, const Shape& shape, const Shape& strides = {});
  void output(NodeId value, const Shape& strides = {});
  void store_in_place(NodeId load, NodeId value);
  NodeId filled(Number value, NodeId like);
  int port_of(NodeId load) const { return std::get<prim::Load>(graph[load].primitive).port; }

  // Compiles, and checks the run being traced.
  void check(const std::shared_ptr<Device>& device);
  // Checks another run of that program. False if the guards refuse these values of `size`.
  bool check_sizes(const Sizes& sizes);
  const Program& program() const { return *program_; }

 private:
  Shape sizes_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Program> program_;
  std::mt19937 random_{1};
};

Shape row_major(const Shape& shape);

}  // namespace vkc::testing
