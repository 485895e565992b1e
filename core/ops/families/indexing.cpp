// Ops that read or write the places that a tensor of indices names.

#include "core/ops/eager.h"
#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/positions.h"

namespace vkc::ops {
namespace {

void require_int64(const Tensor& index) {
  require(index.dtype == DType::I64, "indices must be int64");
}

Value flat(Value x) { return x.reshape({element_count(x.shape())}); }

Arg embedding(Builder& b, Args a) {
  const Tensor& weight = a[0];
  require(weight.rank() == 2, "the weight is not a matrix");
  const Value index = positions(b, a[1], weight.sizes[0], false);
  Value rows = take_slices(b.read(weight), 0, index);
  if (!needs_gradient(b, {weight})) return b.result(rows, weight.dtype);

  cover_only(!a[4].flag(), "its gradient is sparse");
  const Value row = index.reshape(joined(index.shape(), {1}));
  if (a[3].flag()) {
    const Value one = rows.widen().constant(true);
    const Value uses =
        one.constant(false).broadcast_to({weight.sizes[0]}).scatter_add({index}, one);
    rows = with_slope(rows.widen(), rows.widen(), 1 / uses.gather({row}));
  }
  if (a[2].integer >= 0)
    rows = passing_where(not_equal(row, row.constant(a[2].integer)), rows, rows);
  return b.result(rows, weight.dtype);
}

// The axis and positions of an op whose index is a vector. Arguments: input, dim, index.
struct Slices {
  Slices(Builder& b, Args a, bool wraps)
      : axis(wrap_axis(a[1].integer, a[0].tensor().rank())),
        x(with_an_axis(b.read(a[0]))),
        index(flat(positions(b, a[2], x.size(axis), wraps))) {
    require(a[2].tensor().rank() <= 1, "the index is not a vector");
  }

  // Where each element of `source` goes.
  std::vector<Value> places(const Tensor& input, const Tensor& source) const {
    Shape sizes = x.shape();
    sizes[axis] = index.size(0);
    require(source.dtype == input.dtype, "the source has another dtype");
    cover_only(source.rank() == input.rank(), "the source has another rank");
    require(equal_sizes(source.rank() == 0 ? Shape{1} : source.sizes, sizes),
            "the source does not fit the index");
    std::vector<Value> indices = coordinates(x.graph(), sizes);
    indices[axis] = index.along(axis, x.rank());
    return indices;
  }

  int axis;
  Value x;
  Value index;
};

Arg index_select(Builder& b, Args a) {
  const Slices s(b, a, false);
  const Value value = take_slices(s.x, s.axis, s.index);
  if (a[0].tensor().rank() > 0) return b.result(value, value.dtype());
  require(s.index.size(0) == 1, "a tensor with no dimensions takes one index");
  return b.result(value.reshape({}), value.dtype());
}

// A result with the shape of the first argument.
Arg updated(Builder& b, Args a, Value value) {
  return b.result(value.reshape(a[0].tensor().sizes), a[0].tensor().dtype);
}

Value added(Value target, const std::vector<Value>& places, Value updates) {
  const ReduceOp op = target.dtype() == DType::Bool ? ReduceOp::Max : ReduceOp::Sum;
  return target.widen().scatter_reduce(places, updates.widen(), op);
}

Value reduced(Builder& b, Args a, Value target, const std::vector<Value>& places, Value updates) {
  const std::string& how = a[4].text;
  const bool with_target = a[5].flag();
  const bool sums = how == "sum" || how == "mean";
  require(sums || how == "prod" || how == "amax" || how == "amin", "the reduction is unknown");
  cover_only(target.dtype() != DType::Bool, "it has no kernel for bool tensors");
  cover_only(sums || !needs_gradient(b, a), "its gradient has no kernel");
  keep_for(b, {Arg::Kind::Tuple, a}, a);
  const DType dtype = target.dtype();
  target = target.widen();
  updates = updates.widen();
  // Any one of the updates is a neutral start for an extreme.
  if (!with_target)
    target = target.scatter(places, sums || how == "prod" ? target.constant(!sums) : updates);
  if (how == "prod") return target.scatter_reduce(places, updates, ReduceOp::Product);
  if (!sums)
    return target.scatter_reduce(places, updates, how == "amax" ? ReduceOp::Max : ReduceOp::Min);
  const Value sum = target.scatter_add(places, updates).cast(dtype).widen();
  if (how == "sum") return sum;
  const Value start = target.constant(with_target).broadcast_to(target.shape());
  const Value count = maximum(start.scatter_add(places, target.constant(true)), 1);
  if (is_floating(dtype)) return sum / count;
  return sum / count - (binary(BinaryOp::Rem, sum, count) < 0).cast(sum.dtype());
}

Arg index_add(Builder& b, Args a) {
  const Slices s(b, a, false);
  const std::vector<Value> places = s.places(a[0], a[3]);
  keep_for(b, a[3], {a[2], a[3]});
  const DType dtype = s.x.dtype();
  cover_only(is_floating(dtype) || a[4].kind == Arg::Kind::Int, "alpha is not an integer");
  Value updates = with_an_axis(promoted(b, a[3], dtype));
  if (!same(a[4].integer, 1))
    updates = updates * b.checked_scalar(a[4], dtype).cast(updates.dtype());
  return updated(b, a, added(s.x, places, updates.cast(dtype)));
}

Arg index_copy(Builder& b, Args a) {
  require_int64(a[2]);
  const Slices s(b, a, false);
  keep_for(b, a[3], {a[3]});
  b.effects().repeatable = true;
  return updated(b, a, s.x.scatter(s.places(a[0], a[3]), with_an_axis(b.read(a[3]))));
}

Arg index_fill(Builder& b, Args a) {
  const Tensor& input = a[0];
  require_int64(a[2]);
  const Slices s(b, a, true);
  cover_only(a[3].is_scalar() || (a[3].tensor().rank() == 0 && a[3].tensor().dtype == input.dtype),
             "its value has dimensions or another dtype");
  const Value none = b.constant(false, DType::Bool).broadcast_to({s.x.size(s.axis)});
  const Value is_named = none.scatter({s.index}, none.constant(true)).along(s.axis, s.x.rank());
  const Value filler = a[3].is_tensor() ? b.read(a[3]) : b.checked_scalar(a[3], input.dtype);
  return b.result(where(is_named, filler, s.x).reshape(input.sizes), input.dtype,
                  copy_strides(input));
}

Arg index_reduce(Builder& b, Args a) {
  require(a[4].text != "sum", "the reduction is unknown");
  const Slices s(b, a, false);
  return updated(b, a, reduced(b, a, s.x, s.places(a[0], a[3]), with_an_axis(b.read(a[3]))));
}

// The places that `gather` reads and `scatter` writes. Arguments: input, dim, index, source.
struct Elements {
  Elements(Builder& b, Args a) : x(with_an_axis(b.read(a[0]))) {
    const int axis = wrap_axis(a[1].integer, x.rank());
    const Value index = with_an_axis(positions(b, a[2], x.size(axis), false));
    sizes = index.shape();
    require(index.rank() == x.rank(), "the index has another number of dimensions");
    for (int i = 0; i < x.rank(); ++i)
      require(i == axis || sizes[i] <= x.size(i), "the index is larger than the input");
    places = coordinates(b.graph(), sizes);
    places[axis] = index;
  }

  Value updates(Builder& b, Args a) const {
    if (a[3].is_scalar()) return b.checked_scalar(a[3], x.dtype());
    Value source = with_an_axis(b.read(a[3]));
    require(source.dtype() == x.dtype() && source.rank() == x.rank(),
            "src has another dtype or rank");
    cover_only(equal_sizes(sizes, source.shape()) || !needs_gradient(b, {a[3]}),
               "its backward needs src to have the index's shape");
    for (int axis = 0; axis < x.rank(); ++axis) {
      require(sizes[axis] <= source.size(axis), "the index is larger than src");
      source = source.slice(axis, 0, sizes[axis]);
    }
    return source;
  }

  Value x;
  Shape sizes;
  std::vector<Value> places;
};

Arg gather(Builder& b, Args a) {
  const Tensor& index = a[2];
  cover_only(!a[3].flag() || !needs_gradient(b, a), "its gradient is sparse");
  if (is_empty(index.sizes)) {
    wrap_axis(a[1].integer, a[0].tensor().rank());
    return b.result(b.read(a[0]).constant(false).broadcast_to(index.sizes), a[0].tensor().dtype);
  }
  const Elements e(b, a);
  return b.result(e.x.gather(e.places).reshape(index.sizes), e.x.dtype());
}

using Combine = Value (*)(Builder&, Args, const Elements&);

Lowering scatter(Combine combine) {
  return [combine](Builder& b, Args a) {
    if (!is_empty(a[2].tensor().sizes)) return updated(b, a, combine(b, a, Elements(b, a)));
    wrap_axis(a[1].integer, a[0].tensor().rank());
    cover_only(a[3].is_scalar() ||
                   (a[3].tensor().dtype == a[0].tensor().dtype && !needs_gradient(b, {a[3]})),
               "its index is empty");
    return updated(b, a, b.read(a[0]));
  };
}

Value overwrite(Builder& b, Args a, const Elements& e) {
  b.effects().repeatable = true;
  return e.x.scatter(e.places, e.updates(b, a));
}

Arg take_along_dim(Builder& b, Args a) {
  const Eager x(b, a[0]);
  const Eager index(b, a[1]);
  require_int64(a[1]);
  if (!a[2].given()) return x.op("view", Shape{-1}).op("gather", 0, index.op("view", Shape{-1}));
  require(x.rank() == index.rank(), "the index has another number of dimensions");
  cover_only(x.rank() > 0, "the tensor has no dimensions");
  const int axis = wrap_axis(a[2].integer, x.rank());
  const auto fitted = [&](const Eager& own, const Eager& other) {
    Shape sizes = other.tensor().sizes;
    sizes[axis] = own.size(axis);
    return own.op("expand", broadcast(sizes, own.tensor().sizes));
  };
  const Eager wrapped = x.size(axis) == 0 ? index : index.op("remainder", x.size(axis));
  return fitted(x, index).op("gather", axis, fitted(wrapped, x));
}

Value flat_positions(Builder& b, Args a) {
  require_int64(a[1]);
  return positions(b, a[1], a[0].tensor().count(), true);
}

Arg put(Builder& b, Args a) {
  const Tensor& x = a[0];
  require(a[2].tensor().dtype == x.dtype && a[2].tensor().count() == a[1].tensor().count(),
          "the source does not fit the index");
  keep_for(b, a[2], {a[2]});
  const Value index = flat(flat_positions(b, a));
  const Value target = flat(b.read(x));
  const Value source = flat(b.read(a[2]));
  const Value value =
      a[3].flag() ? added(target, {index}, source) : target.scatter({index}, source);
  return b.result(value.reshape(x.sizes), x.dtype, copy_strides(x));
}

Arg masked_scatter(Builder& b, Args a) {
  const Tensor& x = a[0];
  require(a[1].tensor().dtype == DType::Bool && a[2].tensor().dtype == x.dtype,
          "it needs a bool mask and a source of the input's dtype");
  const Shape sizes = broadcast(x.sizes, a[1].tensor().sizes);
  const Value mask = flat(b.read(a[1]).broadcast_to(sizes));
  const Value source = flat(b.read(a[2]));
  const Value taken = mask.cast(DType::I64).scan(ReduceOp::Sum, 0);
  b.check(taken <= taken.constant(source.size(0)));
  const Value value = where(mask, source.gather({taken - 1}), flat(b.read(x).broadcast_to(sizes)));
  return b.result(value.reshape(sizes), x.dtype);
}

// A copy of the first argument, with the second written to one of its views.
Arg with_part(Builder& b, Args a, const std::function<Arg(const Eager&)>& view) {
  const Tensor& x = a[0];
  cover_only(is_dense(x.sizes, x.strides), "its input has gaps or repeats in memory");
  const Eager copy = Eager(b, x).op("clone");
  const Arg part = view(copy);
  require(equal_sizes(part.tensor().sizes, a[1].tensor().sizes),
          "src does not have the view's shape");
  b.write(part, b.read(a[1]));
  return copy;
}

Arg one_hot(Builder& b, Args a) {
  const Tensor& x = a[0];
  if (a[1].integer == -1)
    throw Refusal{BreakKind::DataDependentShape, "the number of classes depends on the data"};
  require(x.dtype == DType::I64 && a[1].integer > 0, "it needs int64 indices and some classes");
  const Value label = positions(b, x, a[1].integer, false).reshape(joined(x.sizes, {1}));
  return b.result(equal(label, iota(b.graph(), a[1].integer)), DType::I64);
}

}  // namespace

void add_indexing(OpTable& table) {
  table.add(
      "embedding(Tensor weight, Tensor indices, int padding_idx=-1, "
      "bool scale_grad_by_freq=False, bool sparse=False)",
      KeepsIndices, embedding);
  table.add("one_hot(Tensor input, int num_classes=-1)", one_hot);

  const std::string along = "(Tensor input, int dim, Tensor index";
  constexpr unsigned update = InPlace | Out | KeepsIndices;
  table.add("index_select" + along + ")", Out | KeepsIndices, index_select);
  table.add("index_add" + along + ", Tensor source, *, Scalar alpha=1)", InPlace | Out, index_add);
  table.add("index_copy" + along + ", Tensor source)", update, index_copy);
  table.add("index_fill" + along + ", Operand value)", InPlace | KeepsIndices, index_fill);
  table.add("index_reduce" + along + ", Tensor source, str reduce, *, bool include_self=True)",
            update | KeepsResult, index_reduce);

  table.add("gather" + along + ", *, bool sparse_grad=False)", Out | KeepsFirst | KeepsIndices,
            gather);
  table.add("take_along_dim(Tensor input, Tensor indices, int? dim=None)", Out, take_along_dim);
  table.add("scatter" + along + ", Tensor src)", update, scatter(overwrite));
  table.add("scatter" + along + ", Scalar value)", update, scatter(overwrite));
  table.add("scatter_add" + along + ", Tensor src)", InPlace | Out,
            scatter([](Builder& b, Args a, const Elements& e) {
              keep_for(b, a[3], {a[2]});
              return added(e.x, e.places, e.updates(b, a));
            }));
  table.add("scatter_reduce" + along + ", Tensor src, str reduce, *, bool include_self=True)",
            update | KeepsResult, scatter([](Builder& b, Args a, const Elements& e) {
              return reduced(b, a, e.x, e.places, e.updates(b, a));
            }));

  table.add("take(Tensor input, Tensor index)", Out | KeepsFirst | KeepsIndices,
            [](Builder& b, Args a) -> Arg {
              return b.result(flat(b.read(a[0])).gather({flat_positions(b, a)}),
                              a[0].tensor().dtype);
            });
  table.add("put(Tensor input, Tensor index, Tensor source, bool accumulate=False)",
            InPlace | KeepsIndices, put);
  table.add("masked_scatter(Tensor input, Tensor mask, Tensor source)", InPlace | KeepsIndices,
            masked_scatter);

  table.add("select_scatter(Tensor input, Tensor src, int dim, int index)", [](Builder& b, Args a) {
    return with_part(b, a, [&](const Eager& x) { return x.op("select", a[2], a[3]); });
  });
  table.add("diagonal_scatter(Tensor input, Tensor src, int offset=0, int dim1=0, int dim2=1)",
            [](Builder& b, Args a) {
              return with_part(b, a,
                               [&](const Eager& x) { return x.op("diagonal", a[2], a[3], a[4]); });
            });
  table.add(
      "slice_scatter(Tensor input, Tensor src, int dim=0, int? start=None, int? end=None, int "
      "step=1)",
      [](Builder& b, Args a) {
        std::vector<Arg> subscript(wrap_axis(a[2].integer, a[0].tensor().rank()),
                                   {Arg::Kind::Slice, {{}, {}, {}}});
        subscript.emplace_back(Arg::Kind::Slice, std::vector{a[3], a[4], a[5]});
        return with_part(b, a, [&](const Eager& x) { return x.op("__getitem__", subscript); });
      });
}

}  // namespace vkc::ops
