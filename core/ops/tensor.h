#pragma once

#include <vector>

#include "core/graph/graph.h"

namespace vkc::ops {

// Whether a tensor requires a gradient. Unknown is settled by running the graph.
enum class Grad : uint8_t { No, Yes, Unknown };

// How a view's elements follow from its parent's.
struct ViewStep {
  // Pick takes the elements along an axis whose positions are a value of the graph.
  enum class Kind : uint8_t { Reshape, Permute, Expand, Slice, Pick };
  Kind kind = Kind::Reshape;
  std::vector<int> order;
  int axis = 0;
  Sym start;
  int64_t step = 1;
  NodeId position{};
};

// One tensor object, with the layout that it has in eager.
struct Tensor {
  int id = 0;
  DType dtype = DType::F32;
  Shape sizes;
  Shape strides;
  int storage = 0;
  // Null for the tensor that the storage was made for.
  const Tensor* parent = nullptr;
  ViewStep step;

  // The tensor that autograd takes this one to be a view of, or its own id.
  int grad_base = 0;
  Grad grad = Grad::No;
  bool viewed_without_grad = false;
  bool is_one_of_several = false;
  // False behind `.data`, which has a version counter of its own.
  bool shares_version = true;

  int rank() const { return static_cast<int>(sizes.size()); }
  Sym count() const { return element_count(sizes); }
};

}  // namespace vkc::ops
