#include "core/ops/signature.h"

#include <algorithm>
#include <stdexcept>

namespace vkc::ops {
namespace {

using Kind = Arg::Kind;
using Test = bool (*)(const Arg&);

template <Kind kind>
bool is(const Arg& arg) {
  return arg.kind == kind;
}

template <Kind kind>
bool is_list_of(const Arg& arg) {
  return arg.is_sequence() && std::ranges::all_of(arg.items, is<kind>);
}

Test test_for(std::string_view type) {
  static constexpr std::pair<std::string_view, Test> tests[] = {
      {"None", is<Kind::None>},
      {"Tensor", is<Kind::Tensor>},
      {"int", is<Kind::Int>},
      {"bool", is<Kind::Bool>},
      {"str", is<Kind::Text>},
      {"DType", is<Kind::DType>},
      {"Format", is<Kind::MemoryFormat>},
      {"Layout", is<Kind::Strided>},
      {"Tensor[]", is_list_of<Kind::Tensor>},
      {"Scalar[]",
       [](const Arg& a) {
         return a.is_sequence() && std::ranges::all_of(a.items, &Arg::is_scalar);
       }},
      {"int[]", is_list_of<Kind::Int>},
      {"int[1]", [](const Arg& a) { return is<Kind::Int>(a) || is_list_of<Kind::Int>(a); }},
      {"float", [](const Arg& a) { return is<Kind::Int>(a) || is<Kind::Float>(a); }},
      {"Scalar", [](const Arg& a) { return a.is_scalar(); }},
      {"Operand", [](const Arg& a) { return a.is_scalar() || a.is_tensor(); }},
      {"Device", [](const Arg& a) { return is<Kind::Cpu>(a) || a.text == "cpu"; }},
      {"False", [](const Arg& a) { return is<Kind::Bool>(a) && !a.flag(); }},
      {"Any", [](const Arg&) { return true; }},
  };
  for (const auto& [name, test] : tests) {
    if (name == type) return test;
  }
  throw std::logic_error("unknown type in a signature: " + std::string(type));
}

Arg parse_literal(const std::string& text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return Arg::boolean(text == "True");
  if (text == "[]") return Kind::List;
  if (text == "preserve") return MemoryFormat::Preserve;
  if (text == "contiguous") return MemoryFormat::Contiguous;
  if (text[0] == '\'') return Arg::string(text.substr(1, text.size() - 2));
  if (text.find_first_of(".e") != std::string::npos) return Real{std::stod(text)};
  return Sym(std::stoll(text));
}

// PyTorch takes NumPy's names for these too.
std::string_view own_name(std::string_view keyword) {
  if (keyword == "axis") return "dim";
  return keyword == "keepdims" ? "keepdim" : keyword;
}

}  // namespace

Signature::Signature(std::string_view text) {
  bool keyword_only = false;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(", "));
    text.remove_prefix(std::min(item.size() + 2, text.size()));
    if (item == "*") {
      keyword_only = true;
      continue;
    }
    std::string_view type = item.substr(0, item.find(' '));
    const std::string_view rest = item.substr(type.size() + 1);
    Parameter& parameter = parameters_.emplace_back();
    parameter.name = rest.substr(0, rest.find('='));
    parameter.admits_none = type.ends_with('?');
    if (parameter.admits_none) type.remove_suffix(1);
    parameter.admits = test_for(type);
    parameter.is_integer_list = type.starts_with("int[");
    if (parameter.name.size() < rest.size()) {
      parameter.fallback = parse_literal(std::string(rest.substr(parameter.name.size() + 1)));
    }
    if (!keyword_only) ++positional_count_;
  }
}

// As in `x.view(2, 3)`: allowed when a list of integers is the only positional parameter.
bool Signature::takes_loose_sizes(const CallArgs& call) const {
  const size_t first = call.is_method ? 1 : 0;
  return positional_count_ == first + 1 && call.positional.size() > first &&
         is<Kind::Int>(call.positional[first]) && parameters_[first].is_integer_list;
}

std::optional<std::vector<Arg>> Signature::bind(const CallArgs& call) const {
  const bool loose = takes_loose_sizes(call);
  if (!loose && call.positional.size() > positional_count_) return std::nullopt;
  std::vector<Arg> bound;
  bound.reserve(parameters_.size());
  size_t keywords_used = 0;
  for (const Parameter& parameter : parameters_) {
    const size_t position = bound.size();
    const auto keyword = std::ranges::find_if(
        call.keywords, [&](const auto& entry) { return own_name(entry.first) == parameter.name; });
    if (loose && position + 1 == positional_count_) {
      const auto first = call.positional.begin() + static_cast<ptrdiff_t>(position);
      bound.emplace_back(Kind::Tuple, std::vector<Arg>(first, call.positional.end()));
    } else if (position < std::min(call.positional.size(), positional_count_)) {
      bound.push_back(call.positional[position]);
    } else if (keyword != call.keywords.end()) {
      bound.push_back(keyword->second);
      ++keywords_used;
    } else if (parameter.fallback) {
      bound.push_back(*parameter.fallback);
      continue;
    } else {
      return std::nullopt;
    }
    const Arg& arg = bound.back();
    if (!parameter.admits(arg) && (arg.given() || !parameter.admits_none)) return std::nullopt;
  }
  if (keywords_used != call.keywords.size()) return std::nullopt;
  return bound;
}

}  // namespace vkc::ops
