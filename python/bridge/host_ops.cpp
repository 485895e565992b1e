#include "python/bridge/host_ops.h"

#include <algorithm>

#include "python/bridge/operands.h"
#include "python/bridge/torch_api.h"

namespace vkc::bridge {
namespace {

using ops::Arg;

ops::Refusal to_refusal(nb::handle error) {
  const nb::object details = error.attr("args");
  const std::string kind = nb::str(details[0]).c_str();
  BreakKind result = BreakKind::UnknownTensorOp;
  if (kind == "shape") result = BreakKind::DataDependentShape;
  if (kind == "value") result = BreakKind::TensorToPython;
  if (kind == "tensor") result = BreakKind::UnusualTensor;
  if (kind == "raises") result = BreakKind::OperationRaises;
  return {result, nb::str(details[1]).c_str()};
}

nb::object run_on_meta(const LibraryCall& call, std::string_view name,
                       const std::vector<int>& reads, ops::Builder& builder) {
  Bindings unused(builder.symbols());
  Slots slots(reads.empty() ? 0 : std::ranges::max(reads) + 1);
  const auto build = [&](const Operand& operand) {
    return to_object(with_traced_numbers(operand), slots, unused);
  };
  nb::list stand_ins;
  for (const int id : reads) {
    const ops::Tensor& x = builder.tensor(id);
    slots[id] =
        torch().empty_strided(build(tuple_of(x.sizes)), build(tuple_of(x.strides)),
                              nb::arg("dtype") = to_object(x.dtype), nb::arg("device") = "meta");
  }
  for (const int id : reads) stand_ins.append(slots[id]);
  nb::list positional;
  nb::dict keywords;
  for (const Operand& argument : call.arguments) positional.append(build(argument));
  for (const auto& [keyword, value] : call.keywords) keywords[keyword] = build(value);
  try {
    return torch().helpers.attr("predict")(call.callee, nb::str(name.data(), name.size()),
                                           nb::tuple(positional), keywords, stand_ins);
  } catch (nb::python_error& error) {
    if (!error.matches(torch().helpers.attr("RefusedError"))) throw;
    throw to_refusal(error.value());
  }
}

Shape to_shape(nb::handle integers) {
  Shape shape;
  for (const nb::handle value : integers) shape.emplace_back(nb::cast<int64_t>(value));
  return shape;
}

Arg declare(nb::handle meta, const std::string& reason, ops::Builder& builder) {
  const std::optional<DType> dtype = to_dtype(meta.attr("dtype"));
  if (!dtype)
    throw ops::Refusal{BreakKind::UnusualTensor,
                       "its result is " + to_text(nb::handle(meta.attr("dtype")))};
  ops::Layout layout{to_shape(meta.attr("shape")), to_shape(meta.attr("stride")())};
  if (!ops::is_dense(layout.sizes, layout.strides)) {
    throw ops::Refusal{BreakKind::UnknownTensorOp, "its result has gaps or repeats in memory"};
  }
  return builder.host_result(*dtype, std::move(layout), reason);
}

Arg declare_all(nb::handle meta, const std::string& reason, ops::Builder& builder) {
  if (nb::isinstance(meta, torch().tensor_type)) return declare(meta, reason, builder);
  Arg result(PyList_Check(meta.ptr()) ? Arg::Kind::List : Arg::Kind::Tuple);
  if (PyTuple_Check(meta.ptr()) && !PyTuple_CheckExact(meta.ptr())) {
    result.text = nb::str(meta.type().attr("__name__")).c_str();
  }
  for (const nb::handle item : meta) result.items.push_back(declare(item, reason, builder));
  return result;
}

}  // namespace

Arg predict_host_op(const LibraryCall& call, std::string_view name, const std::vector<int>& reads,
                    std::string reason, ops::Builder& builder) {
  const nb::object prediction = run_on_meta(call, name, reads, builder);
  // The meta device knows nothing of these, so each setting gets a graph of its own.
  builder.modes().autocast_type();
  builder.modes().default_dtype();

  ops::Effects& effects = builder.effects();
  effects.fallible = true;
  effects.random = nb::cast<bool>(prediction[2]);
  if (effects.random) reason = "it draws from PyTorch's random generator";
  effects.host_op_reason = reason;
  Arg result;
  if (nb::cast<bool>(prediction[1])) {
    result = builder.tensor(reads[0]);
    builder.write(result, builder.read(result));
  } else {
    result = declare_all(prediction[0], reason, builder);
  }
  std::vector<Arg> sources;
  sources.reserve(reads.size());
  for (const int id : reads) sources.emplace_back(builder.tensor(id));
  builder.propagate_grad(sources, ops::Grad::Unknown);
  return result;
}

}  // namespace vkc::bridge
