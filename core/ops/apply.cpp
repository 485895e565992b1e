// What surrounds every lowering: autocast, in-place and `out=` forms, and autograd's bookkeeping.

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "core/ops/elementwise.h"
#include "core/ops/op_table.h"

namespace vkc::ops {
namespace {

std::vector<Arg> autocast(Builder& builder, std::vector<Arg> args, unsigned traits) {
  const std::optional<DType> lower = builder.modes().autocast_type();
  if (!lower) return args;
  const DType target = (traits & AutocastLower) != 0 ? *lower : DType::F32;
  for (Arg& arg : args) {
    if (!arg.is_tensor()) continue;
    const Tensor& x = arg;
    if (!is_floating(x.dtype) || x.dtype == DType::F64 || x.dtype == target) continue;
    if (x.grad != Grad::No) builder.storages()[x.storage].cached_by_autocast = true;
    arg = builder.result(builder.read(x), target, copy_strides(x));
    builder.propagate_grad({x});
  }
  return args;
}

bool is_pointwise(const Builder& builder, Args args) {
  const auto mixes = [](const Node& node) {
    using namespace prim;
    return node.is<Concat, Gather, Scatter, Reduce, Scan, Argsort, Matmul, Conv>();
  };
  return std::ranges::none_of(args, &Arg::is_sequence) &&
         std::ranges::none_of(
             builder.graph().nodes() | std::views::drop(builder.first_node_of_op()), mixes);
}

// `sources` may share memory with the target only if each element is computed from its own place.
void write_to(Builder& builder, const Tensor& target, const Tensor& result, Args sources) {
  for (const Arg& source : sources) {
    source.for_each_tensor([&](const Tensor& x) {
      cover_only(x.storage != target.storage || is_pointwise(builder, sources),
                 "it reads memory that it also writes");
    });
    builder.allow_for_overlap(target, source);
  }
  builder.write(target, builder.read(result));
}

void write_back(Builder& builder, Args args, const Tensor& result) {
  require(args[0].is_tensor(), "an in-place op needs a tensor");
  const Tensor& target = args[0];
  require(equal_sizes(result.sizes, target.sizes), "the result does not have the target's shape");
  require(can_cast(result.dtype, target.dtype), "the result cannot be cast to the target's dtype");
  write_to(builder, target, result, {args.begin() + 1, args.end()});
  if (std::ranges::count(builder.effects().saves, result.storage, &std::pair<int, NodeId>::first) !=
      0)
    builder.save_for_backward(target);
}

void write_out(Builder& builder, const Tensor& out, const Tensor& result, Args args) {
  cover_only(out.dtype == result.dtype && equal_sizes(out.sizes, result.sizes),
             "`out` has another dtype or shape than the result");
  cover_only(!needs_gradient(builder, {out}) && !needs_gradient(builder, args),
             "`out` is used with gradients");
  write_to(builder, out, result, args);
}

bool is_kept(Builder& builder, Args args, size_t position, unsigned traits) {
  const auto is_factor = [&](Trait trait, size_t first) {
    if ((traits & trait) == 0 || (position != first && position != first + 1)) return false;
    return needs_gradient(builder, {args[position == first ? first + 1 : first]});
  };
  return (position < 3 && (traits & (KeepsFirst << position)) != 0) || is_factor(KeepsFactors, 0) ||
         is_factor(KeepsLaterFactors, 1);
}

void save_for_backward(Builder& builder, const Overload& overload, Args args, const Arg& result) {
  const unsigned traits = overload.traits;
  const auto is_index = [&](const Tensor& x) {
    return (traits & KeepsIndices) != 0 && !is_floating(x.dtype);
  };
  for (size_t position = 0; position < args.size(); ++position) {
    const bool kept = is_kept(builder, args, position, traits);
    args[position].for_each_tensor([&](const Tensor& x) {
      // Eager keeps a copy of what an op is about to overwrite.
      if (overload.writes_result && x.storage == args[0].tensor().storage) return;
      if (kept || is_index(x)) builder.save_for_backward(x);
    });
  }
  const unsigned keeping = KeepsResult | (overload.writes_result ? KeepsResultInPlace : Plain);
  result.for_each_tensor([&](const Tensor& x) {
    if (is_floating(x.dtype) ? (traits & keeping) != 0 : is_index(x)) builder.save_for_backward(x);
  });
}

// PyTorch makes the views that leave a graph, by calling the op again. An op that has computed
// something must therefore give a tensor with memory of its own.
void own_results(Builder& builder, Arg& result) {
  for (Arg& item : result.items) own_results(builder, item);
  if (!result.is_tensor()) return;
  const Tensor& x = result;
  if (x.parent == nullptr || !builder.made_by_this_op(*builder.storages()[x.storage].root)) return;
  cover_only(is_dense(x.sizes, x.strides), "its result has gaps in memory");
  result = builder.result(builder.read(x), x.dtype, x.strides);
  builder.propagate_grad({x});
}

Arg apply_overload(const Overload& overload, Builder& builder, Args given, const Arg& out) {
  const unsigned traits = overload.traits;
  const bool casts = (traits & (AutocastLower | AutocastFloat)) != 0;
  const bool writes = overload.writes_result || out.given();
  const std::vector<Arg> args = casts && !writes ? autocast(builder, given, traits) : given;
  std::vector<Arg> sources = args;
  if ((traits & (NoGrad | GradFromFirst)) != 0) sources.resize((traits & NoGrad) != 0 ? 0 : 1);
  const bool differentiated = needs_gradient(builder, sources);
  cover_only(!differentiated || (traits & HostGradient) == 0, "its gradient has no kernel");

  Arg result = overload.lower(builder, args);
  if (out.given()) {
    write_out(builder, out, result, args);
    return out;
  }
  if (overload.writes_result) {
    write_back(builder, args, result);
    result = args.front();
  }
  if (differentiated) {
    builder.propagate_grad(sources);
    save_for_backward(builder, overload, args, result);
  }
  return result;
}

Arg dispatch(const Op& op, Builder& builder, const CallArgs& call, const Arg* out = nullptr) {
  for (const Overload& overload : op) {
    if (out != nullptr && (overload.writes_result || (overload.traits & Out) == 0)) continue;
    if (const std::optional<std::vector<Arg>> args = overload.signature.bind(call))
      return apply_overload(overload, builder, *args, out == nullptr ? Arg() : *out);
  }
  throw Uncovered{"it has no kernel for these arguments"};
}

}  // namespace

bool needs_gradient(Builder& builder, Args args) {
  bool any = false;
  for (const Arg& arg : args)
    arg.for_each_tensor([&](const Tensor& x) { any = any || builder.grad(x) != Grad::No; });
  return any && builder.modes().grad_enabled();
}

void keep_for(Builder& builder, const Arg& needer, Args kept) {
  if (!needs_gradient(builder, {needer})) return;
  for (const Arg& arg : kept)
    arg.for_each_tensor([&](const Tensor& x) { builder.save_for_backward(x); });
}

void keep_contiguous_for(Builder& builder, const Arg& needer, Args kept) {
  if (!needs_gradient(builder, {needer})) return;
  for (const Arg& arg : kept) {
    if (arg.is_tensor() && is_contiguous(arg.tensor().sizes, arg.tensor().strides))
      builder.save_for_backward(arg);
  }
}

Arg apply(const Op& op, Builder& builder, const CallArgs& call) {
  const auto out = std::ranges::find(call.keywords, "out", &std::pair<std::string, Arg>::first);
  Arg result;
  if (out == call.keywords.end() || call.is_method) {
    result = dispatch(op, builder, call);
  } else {
    cover_only(out->second.is_tensor() || !out->second.given(), "`out` is not one tensor");
    CallArgs rest = call;
    rest.keywords.erase(rest.keywords.begin() + (out - call.keywords.begin()));
    result = dispatch(op, builder, rest, &out->second);
  }
  own_results(builder, result);
  return result;
}

Arg call(Builder& builder, std::string_view name, std::vector<Arg> positional, Keywords keywords) {
  const Op* op = op_table().find(name, false);
  if (op == nullptr) throw std::logic_error("there is no op named " + std::string(name));
  return dispatch(*op, builder, {std::move(positional), std::move(keywords)});
}

}  // namespace vkc::ops
