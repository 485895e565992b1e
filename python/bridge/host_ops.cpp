#include "python/bridge/host_ops.h"

#include <algorithm>

#include "core/graph/size_probes.h"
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

// One op, run on tensors that have no data.
struct MetaCall {
  const LibraryCall& call;
  std::string_view name;
  const std::vector<int>& reads;
  const ops::Builder& builder;

  Shape integers() const {
    Shape all;
    for (const int id : reads) {
      const ops::Tensor& x = builder.tensor(id);
      all.insert(all.end(), x.sizes.begin(), x.sizes.end());
      all.insert(all.end(), x.strides.begin(), x.strides.end());
    }
    for_each_argument(call, [&](const Operand& leaf) {
      if (const auto* integer = std::get_if<Sym>(&leaf)) all.push_back(*integer);
    });
    return all;
  }

  void specialize() const {
    for (const Sym integer : integers()) integer.specialize();
  }

  // With the traced sizes, or those of a trial.
  nb::object run(Bindings& bindings, bool is_trial) const {
    Slots slots(reads.empty() ? 0 : std::ranges::max(reads) + 1);
    const auto build = [&](Operand operand) {
      for_each_leaf(operand, [&](Operand& leaf) {
        if (auto* integer = std::get_if<Sym>(&leaf))
          *integer = is_trial ? bindings[resolve(*integer)] : integer->hint();
        if (auto* real = std::get_if<Real>(&leaf)) *real = Real{real->hint};
      });
      return to_object(operand, slots, bindings);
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
    return torch().helpers.attr("predict")(call.callee, nb::str(name.data(), name.size()),
                                           nb::tuple(positional), keywords, stand_ins);
  }
};

nb::object predict_as_traced(const MetaCall& meta, Symbols& symbols) {
  Bindings unused(symbols);
  try {
    return meta.run(unused, false);
  } catch (nb::python_error& error) {
    if (!error.matches(torch().helpers.attr("RefusedError"))) throw;
    ops::Refusal refusal = to_refusal(error.value());
    if (refusal.kind == BreakKind::OperationRaises) meta.specialize();  // other sizes may not
    throw std::move(refusal);
  }
}

Shape to_shape(nb::handle integers) {
  Shape shape;
  for (const nb::handle value : integers) shape.emplace_back(nb::cast<int64_t>(value));
  return shape;
}

std::vector<nb::object> tensors_in(const nb::object& result) {
  if (nb::isinstance(result, torch().tensor_type)) return {result};
  std::vector<nb::object> tensors;
  for (const nb::handle item : result) tensors.push_back(nb::borrow(item));
  return tensors;
}

using Layouts = std::vector<ops::Layout>;

// Nothing for an op that works in place.
Layouts layouts_in(const nb::object& prediction) {
  Layouts layouts;
  if (nb::cast<bool>(prediction[1])) return layouts;
  for (const nb::object& meta : tensors_in(prediction[0]))
    layouts.push_back({to_shape(meta.attr("shape")), to_shape(meta.attr("stride")())});
  return layouts;
}

// Rewrites one result's layout in terms of symbols.
bool generalize(SizeProbes& probes, const std::vector<Layouts>& trials, size_t result,
                ops::Layout& layout) {
  const auto observed = [&](Shape ops::Layout::* part, size_t axis) {
    std::vector<int64_t> values;
    values.reserve(trials.size());
    for (const Layouts& trial : trials) values.push_back((trial[result].*part)[axis].hint());
    return values;
  };
  std::vector<size_t> by_stride;
  for (size_t axis = layout.sizes.size(); axis-- > 0;) {
    const auto size = probes.fit(layout.sizes[axis].hint(), observed(&ops::Layout::sizes, axis));
    // At 0 and 1 the strides follow other rules.
    if (!size || (!size->is_constant() && *size < 2)) return false;
    layout.sizes[axis] = *size;
    by_stride.push_back(axis);
  }
  std::ranges::stable_sort(by_stride, {}, [&](size_t axis) { return layout.strides[axis].hint(); });
  Shape extents{1};
  for (const size_t axis : by_stride) {
    if (!same(layout.sizes[axis], 1)) extents.push_back(extents.back() * layout.sizes[axis]);
  }
  for (const size_t axis : by_stride) {
    const std::vector<int64_t> strides = observed(&ops::Layout::strides, axis);
    const auto found = std::ranges::find_if(extents, [&](Sym extent) {
      return probes.explains(extent, layout.strides[axis].hint(), strides);
    });
    if (found == extents.end()) return false;
    layout.strides[axis] = *found;
  }
  return true;
}

// The results' layouts for any sizes. Nothing if the trials show no simple rule.
std::optional<Layouts> generalized(Layouts layouts, const MetaCall& meta, const Symbols& symbols) {
  SizeProbes probes(symbols, meta.integers());
  if (probes.is_constant()) return layouts;
  std::vector<Layouts> trials;
  const bool is_sampled = probes.run([&](Bindings& bindings) {
    try {
      trials.push_back(layouts_in(meta.run(bindings, true)));
      return true;
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return false;
    }
  });
  const auto has_same_ranks = [&](const Layouts& trial) {
    const auto rank = [](const ops::Layout& layout) { return layout.sizes.size(); };
    return std::ranges::equal(trial, layouts, {}, rank, rank);
  };
  if (!is_sampled || !std::ranges::all_of(trials, has_same_ranks)) return std::nullopt;
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (!generalize(probes, trials, i, layouts[i])) return std::nullopt;
  }
  return layouts;
}

Layouts predict_layouts(const nb::object& prediction, const MetaCall& meta,
                        const Symbols& symbols) {
  Layouts traced = layouts_in(prediction);
  if (std::optional<Layouts> general = generalized(traced, meta, symbols))
    return *std::move(general);
  meta.specialize();
  return traced;
}

Arg declare(nb::handle meta, ops::Layout layout, const std::string& reason, ops::Builder& builder) {
  const std::optional<DType> dtype = to_dtype(meta.attr("dtype"));
  if (!dtype)
    throw ops::Refusal{BreakKind::UnusualTensor,
                       "its result is " + to_text(nb::handle(meta.attr("dtype")))};
  if (!ops::is_dense(layout.sizes, layout.strides)) {
    throw ops::Refusal{BreakKind::UnknownTensorOp, "its result has gaps or repeats in memory"};
  }
  return builder.host_result(*dtype, std::move(layout), reason);
}

Arg declare_all(nb::handle meta, const Layouts& layouts, const std::string& reason,
                ops::Builder& builder) {
  if (nb::isinstance(meta, torch().tensor_type)) return declare(meta, layouts[0], reason, builder);
  Arg result(PyList_Check(meta.ptr()) ? Arg::Kind::List : Arg::Kind::Tuple);
  if (PyTuple_Check(meta.ptr()) && !PyTuple_CheckExact(meta.ptr())) {
    result.text = nb::str(meta.type().attr("__name__")).c_str();
  }
  for (const nb::handle item : meta)
    result.items.push_back(declare(item, layouts[result.items.size()], reason, builder));
  return result;
}

}  // namespace

Arg predict_host_op(const LibraryCall& call, std::string_view name, const std::vector<int>& reads,
                    std::string reason, ops::Builder& builder) {
  const MetaCall meta{call, name, reads, builder};
  const nb::object prediction = predict_as_traced(meta, builder.symbols());
  const Layouts layouts = predict_layouts(prediction, meta, builder.symbols());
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
    result = declare_all(prediction[0], layouts, reason, builder);
  }
  std::vector<Arg> sources;
  sources.reserve(reads.size());
  for (const int id : reads) sources.emplace_back(builder.tensor(id));
  builder.propagate_grad(sources, ops::Grad::Unknown);
  return result;
}

}  // namespace vkc::bridge
