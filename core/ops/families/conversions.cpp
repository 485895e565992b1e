// Ops that change a tensor's dtype or layout, or overwrite it.

#include "core/ops/families.h"

namespace vkc::ops {
namespace {

// Gives `x` itself if it already is as asked.
Arg convert(Builder& b, const Tensor& x, DType dtype, bool copies, const Arg& requested) {
  const MemoryFormat format = requested.given() ? requested.format() : MemoryFormat::Preserve;
  const bool fits = format == MemoryFormat::Preserve || format == suggested_format(x);
  if (dtype == x.dtype && fits && !copies) return x;
  return b.result(b.read(x), dtype, copy_strides(x, format));
}

Arg contiguous(Builder& b, Args a) {
  const Tensor& x = a[0];
  cover_only(a[1].format() != MemoryFormat::Preserve, "its memory format is preserve_format");
  if (is_contiguous(x.sizes, x.strides, a[1].format())) return x;
  return b.result(b.read(x), x.dtype, copy_strides(x, a[1].format()));
}

Arg fill(Builder& b, const Tensor& x, const Arg& value) {
  cover_only(!may_overlap_itself(x), "its elements share memory");
  if (value.is_tensor()) {
    require(value.tensor().rank() == 0, "the value has dimensions");
    cover_only(value.tensor().dtype == x.dtype, "the value may not fit the dtype");
  }
  b.write(x, value.is_tensor() ? b.read(value) : b.checked_scalar(value, x.dtype));
  return x;
}

}  // namespace

void add_conversions(OpTable& table) {
  const std::string how =
      "bool non_blocking=False, bool copy=False, *, Format? memory_format=None)";
  table.add("to(Tensor self, Device? device=None, DType? dtype=None, " + how,
            [](Builder& b, Args a) {
              return convert(b, a[0], a[2].dtype_or(a[0].tensor().dtype), a[4].flag(), a[5]);
            });
  table.add("to(Tensor self, DType dtype, " + how,
            [](Builder& b, Args a) { return convert(b, a[0], a[1].dtype(), a[3].flag(), a[4]); });
  table.add("to(Tensor self, Tensor tensor, " + how, GradFromFirst, [](Builder& b, Args a) {
    return convert(b, a[0], a[1].tensor().dtype, a[3].flag(), a[4]);
  });
  table.add("type_as(Tensor self, Tensor other)", GradFromFirst,
            [](Builder& b, Args a) { return convert(b, a[0], a[1].tensor().dtype, false, {}); });
  table.add("type(Tensor self, DType dtype)",
            [](Builder& b, Args a) { return convert(b, a[0], a[1].dtype(), false, {}); });
  table.add("cpu(Tensor self)", [](Builder&, Args a) { return a[0]; });
  for (const auto& [name, dtype] :
       std::initializer_list<std::pair<std::string, DType>>{{"bool", DType::Bool},
                                                            {"byte", DType::U8},
                                                            {"char", DType::I8},
                                                            {"short", DType::I16},
                                                            {"int", DType::I32},
                                                            {"long", DType::I64},
                                                            {"half", DType::F16},
                                                            {"bfloat16", DType::BF16},
                                                            {"float", DType::F32},
                                                            {"double", DType::F64}}) {
    table.add(name + "(Tensor self, *, Format? memory_format=None)",
              [to = dtype](Builder& b, Args a) { return convert(b, a[0], to, false, a[1]); });
  }
  table.add("contiguous(Tensor self, *, Format memory_format=contiguous)", contiguous);
  table.add("clone(Tensor input, *, Format? memory_format=None)",
            [](Builder& b, Args a) { return convert(b, a[0], a[0].tensor().dtype, true, a[1]); });

  table.add("copy_(Tensor self, Tensor other, bool non_blocking=False)", [](Builder& b, Args a) {
    b.allow_for_overlap(a[0], a[1]);
    b.write(a[0], b.read(a[1]));
    return a[0];
  });
  table.add("fill_(Tensor input, Operand value)",
            [](Builder& b, Args a) { return fill(b, a[0], a[1]); });
  table.add("fill(Tensor input, Operand value)",
            [](Builder& b, Args a) { return fill(b, call(b, "clone", {a[0]}), a[1]); });
  table.add("zero_(Tensor input)", [](Builder& b, Args a) { return fill(b, a[0], Sym(0)); });
}

}  // namespace vkc::ops
