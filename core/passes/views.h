#pragma once

#include "core/graph/graph.h"
#include "shaders/index.h"

namespace vkc {

inline bool is_view(const Node& node) {
  return node.is<prim::Reshape, prim::Permute, prim::Expand, prim::Slice>();
}

// Where in its input a view finds its element `at`.
Coordinates through_view(const Graph& graph, const Node& view, const Coordinates& at);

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
