#pragma once

// Shapes, axes, and the strides that eager gives to results.

#include <optional>
#include <vector>

#include "core/ops/arg.h"
#include "core/ops/refusal.h"

namespace vkc::ops {

// The same expressions. Adds no guard.
bool identical(const Shape& a, const Shape& b);
bool equal_sizes(const Shape& a, const Shape& b);
Shape broadcast(const Shape& a, const Shape& b);
Shape joined(Shape front, const Shape& back);
Sym count_along(const Shape& shape, const std::vector<int>& axes);
Shape without_axes(const Shape& shape, const std::vector<int>& axes);
bool is_empty(const Shape& sizes);

std::vector<int> axis_range(int begin, int end);
// Counts a negative axis from the end. As in eager, rank 0 takes the axes of rank 1.
int wrap_axis(Sym axis, int rank);
// Ascending. None or an empty list means all axes.
std::vector<int> wrap_axes(const Arg& axes, int rank);

struct Layout {
  Shape sizes;
  Shape strides;
};

Shape contiguous_strides(const Shape& sizes);
Shape format_strides(const Shape& sizes, MemoryFormat format);
bool is_contiguous(const Shape& sizes, const Shape& strides,
                   MemoryFormat format = MemoryFormat::Contiguous);
// Every address in a range holds exactly one element.
bool is_dense(const Shape& sizes, const Shape& strides);
// False only if no two elements share an address.
bool may_overlap_itself(const Tensor& tensor);
// The format whose order of axes the strides resemble.
MemoryFormat suggested_format(const Tensor& tensor);

// The strides of a copy.
Shape copy_strides(const Tensor& tensor, MemoryFormat format = MemoryFormat::Preserve);
// The strides of an elementwise result. Earlier operands have the first say in the order of axes.
Shape elementwise_strides(const Shape& sizes, const std::vector<Layout>& operands);
// The strides that show `tensor`'s memory with other sizes, if there are any.
std::optional<Shape> view_strides(const Tensor& tensor, const Shape& sizes);

}  // namespace vkc::ops
