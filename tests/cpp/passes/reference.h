#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/graph.h"

namespace vkc::testing {

using Sizes = std::vector<int64_t>;

// Elements in row-major order. Doubles hold every value that the tests use.
struct Array {
  Sizes sizes;
  std::vector<double> values;
};

Sizes evaluate(const Shape& shape, Bindings& bindings);
int64_t product(const Sizes& sizes);
Sizes coordinates_of(int64_t position, const Sizes& sizes);

// Every node's value, one element at a time, given the contents of the ports.
std::vector<Array> evaluate(const Graph& graph, Bindings& bindings,
                            const std::vector<Array>& ports);

}  // namespace vkc::testing
