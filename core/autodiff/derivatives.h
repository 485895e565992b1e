#pragma once

#include <functional>
#include <optional>

#include "core/ops/value.h"

namespace vkc::autodiff {

// Thrown for a primitive whose derivative is not written.
struct NoDerivative {};

// One forward node, as its derivative sees it. Asking for a value makes the backward graph need it.
struct Site {
  const Graph& forward;
  const Node& node;
  std::function<ops::Value(size_t)> input;
  std::function<ops::Value()> result;
};

// Whether a gradient can pass from a node to its input number `which`.
bool is_differentiable(const Graph& graph, const Node& node, size_t which);

// The gradient of that input, given the node's. Gradients have a `compute_type`.
ops::Value pull_back(const Site& site, size_t which, ops::Value gradient);

ops::Value zeros(Graph& graph, DType dtype, const Shape& shape);

}  // namespace vkc::autodiff
