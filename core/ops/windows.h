#pragma once

// Windows that slide over the last axes of a tensor.

#include "core/ops/builder.h"

namespace vkc::ops {

using Steps = std::vector<int64_t>;

// One number for each spatial axis, from a list or from one number for all.
Steps per_axis(const Arg& arg, int count, int64_t least);

// The windows along one axis.
struct Sweep {
  // For each window, its first position and the one past its last. Both may be outside the axis.
  Value start, end;
  // The most elements in a window.
  Sym kernel;
  int64_t dilation;
  // The windows follow each other from position 0 with no gap or overlap, and are all whole.
  bool tiles;

  Sym count() const { return start.size(0); }
};

Sweep even_sweep(Graph& graph, Sym size, int64_t kernel, int64_t stride, int64_t padding,
                 int64_t dilation, bool rounds_up);
// `count` windows that cover the axis.
Sweep adaptive_sweep(Graph& graph, Sym size, Sym count);

// The elements of each window, laid out as [leading..., (window, element) for each sweep].
struct Windows {
  Windows(Graph& graph, const Shape& source, std::vector<Sweep> sweeps);

  // `outside` stands in for elements beyond an edge.
  Value read(Value x, double outside) const;

  std::vector<Sweep> sweeps;
  Shape sizes;
  // The axes of elements.
  std::vector<int> axes;
  // The position along each axis of the source, and whether there is an element there.
  std::vector<Value> positions;
  Value inside;
  bool tiles = true;
};

}  // namespace vkc::ops
