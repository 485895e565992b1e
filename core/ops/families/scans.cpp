// Running totals, and differences of neighbours.

#include "core/ops/eager.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

void add_running_total(OpTable& table, const std::string& name, ReduceOp op, unsigned keeps) {
  const auto lower = [op](Builder& b, const Tensor& x, const Arg& dim, DType dtype) -> Arg {
    const int axis = wrap_axis(dim.integer, x.rank());
    cover_only(dtype != DType::Bool, "it has no kernel for a bool result");
    const Value value = promoted(b, x, dtype);
    return b.result(x.rank() == 0 ? value : value.scan(op, axis), dtype);
  };
  const std::string parameters = "(Tensor input, int dim, *, DType? dtype=None)";
  table.add(name + parameters, Out | keeps, [=](Builder& b, Args a) {
    const DType own = a[0].tensor().dtype;
    return lower(b, a[0], a[1], a[2].dtype_or(is_floating(own) ? own : DType::I64));
  });
  table.add_in_place(name + "_" + parameters, keeps, [=](Builder& b, Args a) {
    const DType own = a[0].tensor().dtype;
    require(a[2].dtype_or(own) == own, "dtype is not the tensor's");
    return lower(b, a[0], a[1], own);
  });
}

void add_running_extreme(OpTable& table, const std::string& name, ReduceOp op) {
  table.add(name + "(Tensor input, int dim)", KeepsFirst | KeepsIndices, [=](Builder& b, Args a) {
    const Tensor& input = a[0];
    const int axis = wrap_axis(a[1].integer, input.rank());
    const Value x = with_an_axis(promoted(b, input, input.dtype));
    const Value extreme = x.scan(op, axis);
    const Value is_record = equal(x, extreme) | not_equal(x, x);
    const Value position =
        where(is_record, coordinates(b.graph(), x.shape())[axis], 0).scan(ReduceOp::Max, axis);
    const Value value = with_gradient(extreme, take_along(x, axis, position));
    return Arg::named_tuple(name, {b.result(value.reshape(input.sizes), input.dtype),
                                   b.result(position.reshape(input.sizes), DType::I64)});
  });
}

// All but the first element along `dim`, and all but the last.
std::pair<Eager, Eager> neighbours(const Eager& x, const Arg& dim) {
  require(x.rank() > 0, "the tensor has no dimensions");
  const Sym size = x.size(wrap_axis(dim.integer, x.rank()));
  cover_only(size > 0, "the dimension is empty");
  return {x.op("narrow", dim, 1, size - 1), x.op("narrow", dim, 0, size - 1)};
}

Arg differences(Builder& b, Args a) {
  const int64_t order = a[1].integer.specialize();
  require(order >= 0 && a[0].tensor().rank() > 0, "it needs a dimension, and n >= 0");
  const int axis = wrap_axis(a[2].integer, a[0].tensor().rank());
  Arg parts(Arg::Kind::List);
  for (const Arg& part : {a[3], a[0], a[4]}) {
    if (!part.given()) continue;
    require(part.tensor().rank() == a[0].tensor().rank(), "the numbers of dimensions differ");
    parts.items.push_back(part);
  }
  cover_only(order > 0 || !needs_gradient(b, {a[3], a[4]}),
             "it ignores tensors that need gradients");
  if (order == 0) return call(b, "clone", {a[0]});
  Eager x = parts.items.size() == 1 ? Eager(b, a[0]) : Eager(b, parts).op("cat", axis);
  for (int64_t i = 0; i < order && x.size(axis) != 0; ++i) {
    const auto [later, earlier] = neighbours(x, a[2]);
    x = later.op(x.tensor().dtype == DType::Bool ? "logical_xor" : "sub", earlier);
  }
  cover_only(&x.tensor() != &a[0].tensor(), "the dimension is empty");
  return x;
}

// Twice the area of each trapezoid. Arguments: y, x or dx, dim.
Eager doubled_areas(Builder& b, Args a) {
  const Eager y(b, a[0]);
  require(y.tensor().dtype != DType::Bool, "it is not defined for bool tensors");
  const auto [right, left] = neighbours(y, a[2]);
  if (a[1].is_scalar()) return (left + right) * Real{b.specialize(a[1])};
  Eager x(b, a[1]);
  const int axis = wrap_axis(a[2].integer, y.rank());
  cover_only(x.rank() >= 1 && x.rank() <= y.rank(), "x has no dimensions or more than y");
  Shape sizes = joined(Shape(y.rank() - x.rank(), 1), x.tensor().sizes);
  if (x.rank() == 1) {
    require(x.size(0) == y.size(axis), "x does not have a value for each sample");
    std::swap(sizes[axis], sizes.back());
  }
  const auto [end, start] = neighbours(x.op("view", sizes), a[2]);
  return (left + right) * (end - start);
}

Arg total_area(Builder& b, Args a) {
  const Eager areas = doubled_areas(b, a);
  if (a[1].is_tensor()) return areas.op("sum", a[2]) / 2.0;
  const Eager y(b, a[0]);
  const Eager ends = y.op("select", a[2], 0) + y.op("select", a[2], -1);
  return (y.op("sum", a[2]) - ends * 0.5) * Real{b.specialize(a[1])};
}

}  // namespace

void add_scans(OpTable& table) {
  add_running_total(table, "cumsum", ReduceOp::Sum, Plain);
  add_running_total(table, "cumprod", ReduceOp::Product, KeepsFirst | KeepsResult);
  add_running_extreme(table, "cummax", ReduceOp::Max);
  add_running_extreme(table, "cummin", ReduceOp::Min);
  table.add("diff(Tensor input, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None)",
            Out, differences);
  for (const std::string parameters :
       {"(Tensor y, Tensor x, *, int dim=-1)", "(Tensor y, *, float dx=1, int dim=-1)"}) {
    table.add("trapezoid|trapz" + parameters, total_area);
    table.add("cumulative_trapezoid" + parameters,
              [](Builder& b, Args a) { return doubled_areas(b, a).op("cumsum", a[2]) / 2.0; });
  }
}

}  // namespace vkc::ops
