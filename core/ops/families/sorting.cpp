// Sorting, and the ops that select by rank or search.

#include "core/ops/elementwise.h"
#include "core/ops/families.h"
#include "core/ops/formulas.h"
#include "core/ops/reduction.h"

namespace vkc::ops {
namespace {

// One tensor, sorted along an axis.
struct Sorted {
  Sorted(Builder& b, const Tensor& input, Sym dim, bool descending)
      : axis(wrap_axis(dim, input.rank())),
        x(with_an_axis(b.read(input).widen())),
        order(x.argsort(axis, descending)) {}

  int axis;
  Value x;
  Value order;
};

// Arguments: input, dim, descending.
std::vector<Arg> sort(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Sorted s(b, input, a[1].integer, a[2].flag());
  const Shape strides = copy_strides(input);
  return {b.result(take_along(s.x, s.axis, s.order).reshape(input.sizes), input.dtype, strides),
          b.result(s.order.reshape(input.sizes), DType::I64, strides)};
}

Arg top(Builder& b, Args a) {
  const Tensor& input = a[0];
  require(input.dtype != DType::Bool, "it is not defined for bool tensors");
  const Sorted s(b, input, a[2].integer, a[3].flag());
  const Sym count = a[1].integer;
  require(count >= 0 && count <= s.x.size(s.axis), "k is out of range");
  cover_only(input.rank() > 0 || count == 1, "it takes nothing from a tensor with no dimensions");
  cover_only(a[4].flag(), "it leaves its result in an order of its own");
  const Value order = s.order.slice(s.axis, 0, count);
  const Shape sizes = input.rank() == 0 ? Shape{} : order.shape();
  return Arg::named_tuple("topk",
                          {b.result(take_along(s.x, s.axis, order).reshape(sizes), input.dtype),
                           b.result(order.reshape(sizes), DType::I64)});
}

// Where the lower of the middle elements is. Unless it is skipped, the first NaN wins.
Value median_position(Value x, int axis, bool skips_nan) {
  require(x.dtype() != DType::Bool, "it is not defined for bool tensors");
  cover_only(!is_empty(x.shape()), "a tensor is empty");
  const Value numbers = sum(equal(x, x).cast(DType::I64), {axis});
  const Value middle = maximum(numbers - 1, 0) / 2;
  const Value rank =
      skips_nan ? middle : where(numbers < numbers.constant(x.size(axis)), numbers, middle);
  return take_along(x.argsort(axis, false), axis, rank);
}

void add_median(OpTable& table, const std::string& name, bool skips_nan) {
  table.add(name + "(Tensor input)", KeepsFirst | KeepsResult, [=](Builder& b, Args a) -> Arg {
    const Value x = b.read(a[0]).widen().reshape({a[0].tensor().count()});
    const Value value = x.gather({median_position(x, 0, skips_nan)});
    const Value is_tied = equal(x, value) | (not_equal(x, x) & not_equal(value, value));
    const Value shared = sum(where(is_tied, x, 0), {0}) / sum(is_tied.cast(x.dtype()), {0});
    return b.result(with_gradient(value, shared).reshape({}), a[0].tensor().dtype);
  });
  table.add(name + "(Tensor input, int dim, bool keepdim=False)", KeepsIndices,
            [=](Builder& b, Args a) {
              const Reduction r(a[0], a[1], a[2]);
              const int axis = wrap_axis(a[1].integer, r.input->rank());
              const Value x = with_an_axis(b.read(a[0]).widen());
              const Value position = median_position(x, axis, skips_nan);
              const Shape sizes = r.axes.empty() ? Shape{} : position.shape();
              return Arg::named_tuple(
                  name, {r.result(b, take_along(x, axis, position).reshape(sizes), r.input->dtype),
                         r.result(b, position.reshape(sizes), DType::I64)});
            });
}

// Bisects the last axis of `sorted` for each of `values`, whose other axes are the same.
Value insertion_points(Value sorted, Value values, bool after_equals) {
  const int axis = sorted.rank() - 1;
  const Sym size = sorted.size(axis);
  Value low = values.constant(false).cast(DType::I64).broadcast_to(values.shape());
  Value high = low.constant(size);
  for (int64_t reach = 1; reach <= size; reach *= 2) {
    const Value middle = binary(BinaryOp::ShiftRight, low + high, 1);
    const Value seen = take_along(sorted, axis, middle);
    const Value goes_up = (low < high) & ~(after_equals ? seen > values : seen >= values);
    low = where(goes_up, middle + 1, low);
    high = where(goes_up, high, middle);
  }
  return low;
}

Arg search(Builder& b, const Arg& boundaries, const Arg& needles, const Arg& narrow,
           bool after_equals) {
  const Tensor& sorted = boundaries;
  const DType dtype = result_type(b, {boundaries, needles});
  require(dtype != DType::Bool && sorted.rank() > 0, "it needs a sequence of numbers");
  Value values = promoted(b, needles, dtype);
  const Shape sizes = values.shape();
  require(sorted.rank() == 1 || (values.rank() == sorted.rank() &&
                                 equal_sizes({sizes.begin(), sizes.end() - 1},
                                             {sorted.sizes.begin(), sorted.sizes.end() - 1})),
          "the leading dimensions differ");
  if (sorted.rank() == 1) values = values.reshape({element_count(sizes)});
  const Value points = insertion_points(promoted(b, boundaries, dtype), values, after_equals);
  return b.result(points.reshape(sizes), narrow.flag() ? DType::I32 : DType::I64);
}

// Bins of equal width between given bounds. The last one includes the upper bound.
Arg histogram(Builder& b, Args a) {
  const Tensor& input = a[0];
  const Sym bins = a[1].integer;
  const double low = b.specialize(a[2]);
  const double high = b.specialize(a[3]);
  require(bins > 0, "there are no bins");
  cover_only(low < high && high - low < infinity && byte_size(input.dtype) > 2,
             "it has no kernel for bounds from the data, or for narrow dtypes");
  const Value x = b.read_floating(input);
  const Value span = x.constant(Real{high}) - low;
  const Value scaled = (x - low) * x.constant(bins);
  // A device's division may be a little off, so the nearest edge is checked by multiplying.
  const Value edge = (scaled / span).unary(UnaryOp::RoundEven);
  const Value bin = minimum(where(scaled < edge * span, edge - 1, edge), x.constant(bins - 1));
  const Value place = where((x >= low) & (x <= high), bin, -1).cast(DType::I64);
  return b.result(x.constant(false).broadcast_to({bins}).scatter_add({place}, x.constant(true)),
                  input.dtype);
}

Arg is_in(Builder& b, Args a) {
  for (const Arg& arg : {a[0], a[1]})
    require((arg.is_tensor() ? arg.tensor().dtype != DType::Bool : arg.kind != Arg::Kind::Bool),
            "it is not defined for bools");
  require(a[0].is_tensor() || a[1].is_tensor(), "it needs a tensor");
  const DType dtype = result_type(b, {a[0], a[1]});
  const Value elements = promoted(b, a[0], dtype);
  const Value tests = promoted(b, a[1], dtype);
  const Value x = elements.reshape({element_count(elements.shape())});
  const Value known = tests.reshape({element_count(tests.shape())});
  // Past this many, sorting and bisecting beats comparing every pair.
  constexpr int64_t few = 32;
  Value found = b.constant(false, DType::Bool).broadcast_to(x.shape());
  if (known.size(0) > few) {
    const Value ordered = known.gather({known.argsort(0, false)});
    const Value numbers = is_floating(dtype) ? where(is_nan(ordered), infinity, ordered) : ordered;
    const Value point = insertion_points(numbers, x, false);
    found = equal(ordered.gather({minimum(point, point.constant(known.size(0) - 1))}), x);
  } else if (known.size(0) > 0) {
    found = equal(x.along(0, 2), known).reduce(ReduceOp::Max, {1});
  }
  return b.result((a[3].flag() ? ~found : found).reshape(elements.shape()), DType::Bool);
}

}  // namespace

void add_sorting(OpTable& table) {
  const std::string parameters =
      "(Tensor input, int dim=-1, bool descending=False, *, bool stable=False)";
  table.add("sort" + parameters, KeepsIndices,
            [](Builder& b, Args a) { return Arg::named_tuple("sort", sort(b, a)); });
  table.add("argsort" + parameters, [](Builder& b, Args a) { return sort(b, a)[1]; });
  table.add("msort(Tensor input)", Out,
            [](Builder& b, Args a) { return sort(b, {a[0], Sym(0), {}})[0]; });
  table.add("topk(Tensor input, int k, int dim=-1, bool largest=True, bool sorted=True)",
            KeepsIndices, top);
  add_median(table, "median", false);
  add_median(table, "nanmedian", true);
  table.add(
      "searchsorted(Tensor sorted_sequence, Operand input, *, bool out_int32=False, bool "
      "right=False, "
      "str? side=None, Tensor? sorter=None)",
      Out, [](Builder& b, Args a) {
        require(!a[4].given() || a[4].text == "right" || (a[4].text == "left" && !a[3].flag()),
                "side is unknown or contradicts right");
        cover_only(!a[5].given(), "it has no kernel for a sorter");
        return search(b, a[0], a[1], a[2], a[3].flag() || a[4].text == "right");
      });
  table.add(
      "bucketize(Operand input, Tensor boundaries, *, bool out_int32=False, bool right=False)", Out,
      [](Builder& b, Args a) {
        require(a[1].tensor().rank() == 1, "the boundaries are not a vector");
        return search(b, a[1], a[0], a[2], a[3].flag());
      });
  table.add("histc(Tensor input, int bins=100, float min=0, float max=0)", Out | NoGrad, histogram);
  table.add(
      "isin(Operand elements, Operand test_elements, *, bool assume_unique=False, bool "
      "invert=False)",
      Out, is_in);
}

}  // namespace vkc::ops
