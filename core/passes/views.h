#pragma once

#include <functional>

#include "core/graph/graph.h"
#include "shaders/index.h"

namespace vkc {

inline bool is_view(const Node& node) {
  return node.is<prim::Reshape, prim::Permute, prim::Expand, prim::Slice>();
}

// Where in its input a view finds its element `at`.
Coordinates through_view(const Graph& graph, const Node& view, const Coordinates& at);

inline bool is_elementwise(const Node& node) {
  return node.is<prim::Unary, prim::Binary, prim::Where, prim::Cast>();
}

// Coordinates in which variable i stands for axis i.
Coordinates variables_of(const Shape& shape);

// Visits the elements that a node's element `variables_of` is made from, behind views and
// elementwise nodes. In a long chain of those it stops short.
void for_each_source(const Graph& graph, NodeId id,
                     const std::function<void(const Node&, const Coordinates&)>& visit);

// The axis of a node along which its largest source is likely to lie in memory.
int innermost_axis(const Graph& graph, NodeId id);

// Where a value's elements lie in a storage.
struct Layout {
  int storage;
  Shape strides;
  Sym start = 0;

  static Layout dense(int storage, const Shape& shape);
  Index offset(const Coordinates& at) const;
  // The layout of the part that `update` replaces.
  Layout part(const prim::SliceUpdate& update) const;
  // The layout of a view's input that puts the view's elements here, if strides can express it.
  std::optional<Layout> of_input(const Graph& graph, const Node& view) const;
};

}  // namespace vkc
