#include "core/ops/op_table.h"

#include <utility>

#include "core/ops/families.h"

namespace vkc::ops {

void OpTable::add(std::string_view declaration, unsigned traits, const Lowering& lower) {
  std::string_view names = declaration.substr(0, declaration.find('('));
  const Signature signature(
      declaration.substr(names.size() + 1, declaration.size() - names.size() - 2));
  while (!names.empty()) {
    const std::string name(names.substr(0, names.find('|')));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    listing_[family_].insert(name);
    ops_[name].push_back({signature, lower, traits, false});
    if ((traits & InPlace) != 0) ops_[name + "_"].push_back({signature, lower, traits, true});
  }
}

void OpTable::add_in_place(std::string_view declaration, unsigned traits, const Lowering& lower) {
  add(declaration, traits, lower);
  ops_.find(declaration.substr(0, declaration.find('(')))->second.back().writes_result = true;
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
    const std::pair<const char*, void (*)(OpTable&)> families[] = {
        {"activations", add_activations},
        {"arithmetic", add_arithmetic},
        {"attention", add_attention},
        {"binary_math", add_binary_math},
        {"comparisons", add_comparisons},
        {"contractions", add_contractions},
        {"conversions", add_conversions},
        {"convolutions", add_convolutions},
        {"creation", add_creation},
        {"foreach", add_foreach},
        {"indexing", add_indexing},
        {"joins", add_joins},
        {"losses", add_losses},
        {"matrix_products", add_matrix_products},
        {"metadata", add_metadata},
        {"normalizations", add_normalizations},
        {"norms", add_norms},
        {"padding", add_padding},
        {"pooling", add_pooling},
        {"random", add_random},
        {"rearrangements", add_rearrangements},
        {"recurrent", add_recurrent},
        {"reductions", add_reductions},
        {"resampling", add_resampling},
        {"scans", add_scans},
        {"sorting", add_sorting},
        {"splits", add_splits},
        {"subscripts", add_subscripts},
        {"unary_math", add_unary_math},
        {"view_copies", add_view_copies},
        {"views", add_views},
    };
    OpTable all;
    for (const auto& [name, add_family] : families) {
      all.begin_family(name);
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

}  // namespace vkc::ops
