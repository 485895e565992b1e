#include <cmath>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/literal.h"

namespace vkc::ops {
namespace {

// The end of every factory's signature. Only the dtype matters to the result.
std::string options(const std::string& more = "") {
  return ", *, DType? dtype=None" + more +
         ", Layout? layout=None, Device? device=None, False requires_grad=False, False? "
         "pin_memory=False)";
}

Layout new_layout(const Shape& sizes) {
  for (const Sym size : sizes) require(size >= 0, "a size is negative");
  return {sizes, contiguous_strides(sizes)};
}

Layout layout_like(const Tensor& x, const Arg& format) {
  return {x.sizes, copy_strides(x, format.given() ? format.format() : MemoryFormat::Preserve)};
}

DType default_or(Builder& b, const Arg& dtype) {
  return dtype.given() ? dtype.dtype() : b.modes().default_dtype();
}

const Tensor& filled(Builder& b, const Layout& layout, DType dtype, const Arg& value) {
  return b.result(b.checked_scalar(value, dtype).broadcast_to(layout.sizes), dtype, layout.strides);
}

// Adds `name`, `name_like` and `new_name`.
void add_factories(OpTable& table, const std::string& name,
                   const std::function<const Tensor&(Builder&, const Layout&, DType)>& make) {
  table.add(name + "(int[] size" + options(), [=](Builder& b, Args a) -> Arg {
    return make(b, new_layout(a[0].integers()), default_or(b, a[1]));
  });
  table.add(name + "_like(Tensor input" + options(", Format? memory_format=None"), NoGrad,
            [=](Builder& b, Args a) -> Arg {
              return make(b, layout_like(a[0], a[2]), a[1].dtype_or(a[0].tensor().dtype));
            });
  table.add("new_" + name + "(Tensor self, int[] size" + options(), NoGrad,
            [=](Builder& b, Args a) -> Arg {
              return make(b, new_layout(a[1].integers()), a[2].dtype_or(a[0].tensor().dtype));
            });
}

Value sequence(Builder& b, Sym count, const Arg& start, const Arg& step, DType working) {
  return b.scalar(start, working) + iota(b.graph(), count).cast(working) * b.scalar(step, working);
}

Arg arange(Builder& b, const Arg& start, const Arg& end, const Arg& step, const Arg& requested) {
  const bool whole =
      start.kind == Arg::Kind::Int && end.kind == Arg::Kind::Int && step.kind == Arg::Kind::Int;
  const DType dtype = whole ? requested.dtype_or(DType::I64) : default_or(b, requested);
  require(dtype != DType::Bool, "it is not defined for bool");
  constexpr const char* never_ends = "the step does not lead from start to end";
  if (whole) {
    const Sym span = end.integer - start.integer;
    require(step.integer > 0 ? span >= 0 : step.integer < 0 && span <= 0, never_ends);
    return b.result(sequence(b, ceil_div(span, step.integer), start, step, DType::I64), dtype);
  }
  cover_only(is_floating(dtype), "it has no kernel for fractional bounds with an integer dtype");
  const double count = (b.specialize(end) - b.specialize(start)) / b.specialize(step);
  require(count >= 0 && count < 0x1p62 && std::isfinite(b.specialize(step)), never_ends);
  return b.result(sequence(b, static_cast<int64_t>(std::ceil(count)), start, step, DType::F64),
                  dtype);
}

Arg linspace(Builder& b, Args a) {
  const DType dtype = default_or(b, a[3]);
  const Sym count = a[2].integer;
  require(count >= 0, "the number of steps is negative");
  cover_only(dtype == DType::F32 || dtype == DType::F64, "it has no kernel for this dtype");
  const Value start = b.checked_scalar(a[0], dtype);
  const Value end = b.checked_scalar(a[1], dtype);
  if (count <= 1) return b.result(start.broadcast_to({count}), dtype);
  // Counting from the nearer end makes both ends exact.
  const Value index = iota(b.graph(), count);
  const Value step = (end - start) / start.constant(count - 1);
  const Value from_end = end - step * (index.constant(count - 1) - index).cast(dtype);
  return b.result(where(index < index.constant(floor_div(count, 2)),
                        start + step * index.cast(dtype), from_end),
                  dtype);
}

Arg eye(Builder& b, Sym rows, Sym columns, const Arg& dtype) {
  const std::vector<Value> position = coordinates(b.graph(), new_layout({rows, columns}).sizes);
  return b.result(equal(position[0], position[1]), default_or(b, dtype));
}

Arg from_data(Builder& b, const Arg& data, const Arg& dtype) {
  cover_only(!data.is_tensor(), "its data is a tensor");
  return literal_tensor(b, data, dtype.given() ? std::optional(dtype.dtype()) : std::nullopt);
}

}  // namespace

void add_creation(OpTable& table) {
  const auto constant = [](int64_t value) {
    return [value](Builder& b, const Layout& layout, DType dtype) -> const Tensor& {
      return filled(b, layout, dtype, Sym(value));
    };
  };
  add_factories(table, "zeros", constant(0));
  add_factories(table, "empty", constant(0));
  add_factories(table, "ones", constant(1));
  table.add("full(int[] size, Scalar fill_value" + options(), [](Builder& b, Args a) -> Arg {
    return filled(b, new_layout(a[0].integers()),
                  a[2].given() ? a[2].dtype() : result_type(b, {a[1]}), a[1]);
  });
  table.add("full_like(Tensor input, Scalar fill_value" + options(", Format? memory_format=None"),
            NoGrad, [](Builder& b, Args a) -> Arg {
              return filled(b, layout_like(a[0], a[3]), a[2].dtype_or(a[0].tensor().dtype), a[1]);
            });
  table.add("new_full(Tensor self, int[] size, Scalar fill_value" + options(), NoGrad,
            [](Builder& b, Args a) -> Arg {
              return filled(b, new_layout(a[1].integers()), a[3].dtype_or(a[0].tensor().dtype),
                            a[2]);
            });
  table.add("scalar_tensor(Scalar s" + options(),
            [](Builder& b, Args a) -> Arg { return filled(b, {}, default_or(b, a[1]), a[0]); });

  table.add("arange(float end" + options(),
            [](Builder& b, Args a) { return arange(b, Sym(0), a[0], Sym(1), a[1]); });
  table.add("arange(float start, float end, float step=1" + options(),
            [](Builder& b, Args a) { return arange(b, a[0], a[1], a[2], a[3]); });
  table.add("linspace(float start, float end, int steps" + options(), linspace);
  table.add("logspace(float start, float end, int steps, float base=10.0" + options(),
            [](Builder& b, Args a) -> Arg {
              const DType dtype = default_or(b, a[4]);
              cover_only(is_floating(dtype), "it has no kernel for integers");
              const Value exponents = b.read(linspace(b, {a[0], a[1], a[2], DType::F64}));
              return b.result(binary(BinaryOp::Pow, b.scalar(a[3], DType::F64), exponents), dtype);
            });
  table.add("eye(int n" + options(),
            [](Builder& b, Args a) { return eye(b, a[0].integer, a[0].integer, a[1]); });
  table.add("eye(int n, int m" + options(),
            [](Builder& b, Args a) { return eye(b, a[0].integer, a[1].integer, a[2]); });

  table.add(
      "tensor(Any data, *, DType? dtype=None, Device? device=None, False requires_grad=False, "
      "False pin_memory=False)",
      [](Builder& b, Args a) { return from_data(b, a[0], a[1]); });
  table.add(
      "new_tensor(Tensor self, Any data, *, DType? dtype=None, Device? device=None, False "
      "requires_grad=False)",
      NoGrad,
      [](Builder& b, Args a) { return from_data(b, a[1], a[2].dtype_or(a[0].tensor().dtype)); });
  table.add("as_tensor(Any data, DType? dtype=None, Device? device=None)",
            [](Builder& b, Args a) -> Arg {
              if (!a[0].is_tensor()) return from_data(b, a[0], a[1]);
              const Tensor& x = a[0];
              return a[1].dtype_or(x.dtype) == x.dtype
                         ? x
                         : b.result(b.read(x), a[1].dtype(), copy_strides(x));
            });
}

}  // namespace vkc::ops
