#include "core/ops/op_table.h"

#include <utility>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace vkc::ops {
namespace {

void autocast(Builder& builder, std::vector<Arg>& args, unsigned traits) {
  const std::optional<DType> lower = builder.modes().autocast_type();
  if (!lower) return;
  const DType target = (traits & AutocastLower) != 0 ? *lower : DType::F32;
  for (Arg& arg : args) {
    if (!arg.is_tensor()) continue;
    const Tensor& x = arg;
    if (!is_floating(x.dtype) || x.dtype == DType::F64 || x.dtype == target) continue;
    if (x.grad != Grad::No) builder.storages()[x.storage].cached_by_autocast = true;
    arg = builder.result(builder.read(x), target, copy_strides(x));
  }
}

void write_back(Builder& builder, Args args, const Tensor& result) {
  require(args[0].is_tensor(), "an in-place op needs a tensor");
  const Tensor& target = args[0];
  require(equal_sizes(result.sizes, target.sizes), "the result does not have the target's shape");
  require(can_cast(result.dtype, target.dtype), "the result cannot be cast to the target's dtype");
  for (const Arg& arg : args) builder.allow_for_overlap(target, arg);
  builder.write(target, builder.read(result));
}

}  // namespace

void OpTable::add(std::string_view declaration, unsigned traits, const Lowering& lower) {
  std::string_view names = declaration.substr(0, declaration.find('('));
  const Signature signature(
      declaration.substr(names.size() + 1, declaration.size() - names.size() - 2));
  while (!names.empty()) {
    const std::string name(names.substr(0, names.find('|')));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    ops_[name].push_back({signature, lower, traits, false});
    if ((traits & InPlace) != 0) ops_[name + "_"].push_back({signature, lower, traits, true});
  }
}

const Op* OpTable::find(std::string_view name, bool is_method) const {
  const std::string target = operator_target(name);
  if (!target.empty()) name = target;
  auto found = is_method ? ops_.find("Tensor." + std::string(name)) : ops_.end();
  if (found == ops_.end()) found = ops_.find(name);
  return found == ops_.end() ? nullptr : &found->second;
}

const OpTable& op_table() {
  static const OpTable table = [] {
    OpTable all;
    for (const auto add_family :
         {add_activations, add_arithmetic, add_comparisons, add_conversions, add_creation,
          add_indexing, add_losses, add_matrix_products, add_metadata, add_normalizations,
          add_rearrangements, add_reductions, add_unary_math, add_views, add_windows}) {
      add_family(all);
    }
    return all;
  }();
  return table;
}

// Eager's native reflected operators are all commutative.
std::string operator_target(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> operators[] = {
      {"add", "add"},
      {"sub", "sub"},
      {"mul", "mul"},
      {"div", "div"},
      {"truediv", "div"},
      {"floordiv", "floor_divide"},
      {"mod", "remainder"},
      {"matmul", "matmul"},
      {"and", "bitwise_and"},
      {"or", "bitwise_or"},
      {"xor", "bitwise_xor"},
      {"lshift", "bitwise_left_shift"},
      {"rshift", "bitwise_right_shift"},
      {"eq", "eq"},
      {"ne", "ne"},
      {"lt", "lt"},
      {"le", "le"},
      {"gt", "gt"},
      {"ge", "ge"},
  };
  if (!name.starts_with("__") || name.size() < 6) return "";
  const std::string_view stem = name.substr(2, name.size() - 4);
  for (const auto& [symbol, op] : operators) {
    if (stem == symbol || (stem[0] == 'r' && stem.substr(1) == symbol)) return std::string(op);
    if (stem[0] == 'i' && stem.substr(1) == symbol) return std::string(op) + "_";
  }
  return "";
}

Arg apply(const Op& op, Builder& builder, const CallArgs& call) {
  for (const Overload& overload : op) {
    const std::optional<std::vector<Arg>> args = overload.signature.bind(call);
    if (!args) continue;
    Arg result;
    if (overload.writes_result) {
      result = overload.lower(builder, *args);
      write_back(builder, *args, result);
      result = args->front();
    } else if ((overload.traits & (AutocastLower | AutocastFloat)) != 0) {
      std::vector<Arg> cast = *args;
      autocast(builder, cast, overload.traits);
      result = overload.lower(builder, cast);
    } else {
      result = overload.lower(builder, *args);
    }
    if ((overload.traits & GradFromFirst) != 0) {
      builder.propagate_grad({args->front()});
    } else if ((overload.traits & NoGrad) == 0) {
      builder.propagate_grad(*args);
    }
    return result;
  }
  throw Uncovered{"it has no kernel for these arguments"};
}

}  // namespace vkc::ops
