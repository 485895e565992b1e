// Questions that need none of a tensor's elements.

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace vkc::ops {
namespace {

Arg group(Arg::Kind kind, const Shape& values) { return {kind, {values.begin(), values.end()}}; }

Sym entry(const Shape& values, const Arg& dim) {
  require(!values.empty(), "the tensor has no dimensions");
  return values[wrap_axis(dim.integer, static_cast<int>(values.size()))];
}

void add_property(OpTable& table, const std::string& names, Arg (*read)(const Tensor&)) {
  table.add(names + "(Tensor input)", NoGrad, [read](Builder&, Args a) { return read(a[0]); });
}

}  // namespace

void add_metadata(OpTable& table) {
  using Kind = Arg::Kind;
  add_property(table, "shape", [](const Tensor& x) { return group(Kind::Size, x.sizes); });
  add_property(table, "dim|ndim|ndimension", [](const Tensor& x) -> Arg { return Sym(x.rank()); });
  add_property(table, "numel|nelement", [](const Tensor& x) -> Arg { return x.count(); });
  add_property(table, "__len__", [](const Tensor& x) -> Arg { return entry(x.sizes, Sym(0)); });
  add_property(table, "dtype", [](const Tensor& x) -> Arg { return x.dtype; });
  add_property(table, "element_size|itemsize",
               [](const Tensor& x) -> Arg { return Sym(byte_size(x.dtype)); });
  add_property(table, "nbytes",
               [](const Tensor& x) -> Arg { return x.count() * byte_size(x.dtype); });
  add_property(table, "is_floating_point",
               [](const Tensor& x) { return Arg::boolean(is_floating(x.dtype)); });
  add_property(table, "is_signed",
               [](const Tensor& x) { return Arg::boolean(x.dtype > DType::U8); });
  // Only plain strided CPU tensors are traced.
  add_property(table, "device", [](const Tensor&) -> Arg { return Kind::Cpu; });
  add_property(table, "layout", [](const Tensor&) -> Arg { return Kind::Strided; });
  add_property(table, "get_device", [](const Tensor&) -> Arg { return Sym(-1); });
  add_property(table, "is_cpu", [](const Tensor&) { return Arg::boolean(true); });
  add_property(table,
               "is_cuda|is_mps|is_xpu|is_xla|is_ipu|is_mtia|is_maia|is_vulkan|is_meta|is_sparse|"
               "is_sparse_csr|is_mkldnn|is_quantized|is_nested|is_complex|is_conj|is_neg",
               [](const Tensor&) { return Arg::boolean(false); });

  table.add("size(Tensor self, int? dim=None)", NoGrad, [](Builder&, Args a) -> Arg {
    return a[1].given() ? entry(a[0].tensor().sizes, a[1]) : group(Kind::Size, a[0].tensor().sizes);
  });
  table.add("stride(Tensor self)", NoGrad,
            [](Builder&, Args a) { return group(Kind::Tuple, a[0].tensor().strides); });
  table.add("stride(Tensor self, int dim)", NoGrad,
            [](Builder&, Args a) -> Arg { return entry(a[0].tensor().strides, a[1]); });
  table.add("is_contiguous(Tensor self, *, Format memory_format=contiguous)", NoGrad,
            [](Builder&, Args a) {
              return Arg::boolean(
                  is_contiguous(a[0].tensor().sizes, a[0].tensor().strides, a[1].format()));
            });
  table.add("requires_grad(Tensor self)", NoGrad,
            [](Builder& b, Args a) { return Arg::boolean(b.requires_grad(a[0])); });
  table.add("result_type(Operand tensor, Operand other)", NoGrad,
            [](Builder& b, Args a) -> Arg { return result_type(b, {a[0], a[1]}); });
  table.add("promote_types(DType type1, DType type2)",
            [](Builder&, Args a) -> Arg { return promote(a[0].dtype(), a[1].dtype()); });
}

}  // namespace vkc::ops
