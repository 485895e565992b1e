// The `_foreach_` ops, each of which applies one op of the table along lists.

#include "core/ops/families.h"

namespace vkc::ops {
namespace {

// `keywords` names the last arguments, which the single op takes only by name.
Lowering for_each(const std::string& op, const std::vector<std::string>& keywords) {
  return [=](Builder& b, Args a) {
    const size_t count = (a[0].is_sequence() ? a[0] : a[1]).items.size();
    for (const Arg& arg : a) {
      require(count > 0 && (!arg.is_sequence() || arg.items.size() == count),
              "the lists are empty or differ in length");
      cover_only(!arg.is_tensor() || arg.tensor().rank() == 0, "a lone tensor has dimensions");
    }
    Arg results(Arg::Kind::Tuple);
    for (size_t i = 0; i < count; ++i) {
      std::vector<Arg> positional;
      Keywords named;
      for (const Arg& arg : a) {
        const Arg& item = arg.is_sequence() ? arg.items[i] : arg;
        if (positional.size() + keywords.size() < a.size()) {
          positional.push_back(item);
        } else {
          named.emplace_back(keywords[named.size()], item);
        }
      }
      results.items.push_back(call(b, op, std::move(positional), std::move(named)));
    }
    return op.ends_with('_') ? a[0] : results;
  };
}

}  // namespace

void add_foreach(OpTable& table) {
  const auto add = [&](const std::string& name, const std::string& op, const std::string& rest,
                       const std::vector<std::string>& keywords = {}) {
    table.add("_foreach_" + name + "(Tensor[] self" + rest + ")", HostGradient,
              for_each(op, keywords));
  };
  const auto add_both = [&](const std::string& name, const std::string& op, const std::string& rest,
                            const std::vector<std::string>& keywords = {}) {
    add(name, op, rest, keywords);
    add(name + "_", op + "_", rest, keywords);
  };
  for (const char* name :
       {"abs",   "acos",    "asin", "atan", "ceil",  "cos",   "cosh", "erf",  "erfc",       "exp",
        "expm1", "floor",   "frac", "log",  "log10", "log1p", "log2", "neg",  "reciprocal", "round",
        "rsqrt", "sigmoid", "sign", "sin",  "sinh",  "sqrt",  "tan",  "tanh", "trunc"}) {
    add_both(name, name, "");
  }
  for (const char* other : {", Scalar scalar", ", Scalar[] scalars", ", Tensor[] other"}) {
    for (const char* name : {"add", "sub", "mul", "div", "pow", "clamp_min", "clamp_max"})
      add_both(name, name, other);
    add_both("maximum", "clamp_min", other);
    add_both("minimum", "clamp_max", other);
  }
  add_both("add", "add", ", Tensor other, *, Scalar alpha=1", {"alpha"});
  for (const char* name : {"add", "sub"})
    add_both(name, name, ", Tensor[] other, *, Scalar alpha=1", {"alpha"});
  for (const char* name : {"mul", "div"}) add_both(name, name, ", Tensor other");
  for (const std::string scale : {"Scalar value=1", "Scalar[] scalars"}) {
    for (const char* name : {"addcmul", "addcdiv"})
      add_both(name, name, ", Tensor[] tensor1, Tensor[] tensor2, " + scale, {"value"});
  }
  for (const std::string weight : {"Scalar weight", "Scalar[] weight", "Tensor[] weights"})
    add_both("lerp", "lerp", ", Tensor[] tensors1, " + weight);
  table.add("_foreach_pow(Scalar self, Tensor[] exponent)", HostGradient, for_each("pow", {}));
  add("norm", "linalg_vector_norm", ", float ord=2, DType? dtype=None", {"dtype"});
  add("max", "max", "");
  add("clone", "clone", "");
  add("zero_", "zero_", "");
  add("copy_", "copy_", ", Tensor[] src, bool non_blocking=False");
}

}  // namespace vkc::ops
