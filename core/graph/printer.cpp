#include <format>

#include "core/graph/graph.h"
#include "core/graph/sym_expr.h"

namespace vkc {
namespace {

using Kind = SymExpr::Kind;

// Deeper expressions are cut short: shared operands would make their text grow exponentially.
constexpr int max_depth = 6;

template <typename Items, typename Print>
std::string join(const Items& items, std::string_view separator, Print print) {
  std::string text;
  for (const auto& item : items) {
    if (!text.empty()) text += separator;
    text += print(item);
  }
  return text;
}

template <typename Integer>
std::string list(const std::vector<Integer>& items) {
  return "[" + join(items, ", ", [](Integer item) { return std::to_string(item); }) + "]";
}

std::string print(const SymExpr& expr, int depth);

std::string print_operand(Sym value, int depth) {
  if (value.is_constant()) return std::to_string(value.hint());
  const std::string text = print(*value.expr(), depth + 1);
  return value.expr()->kind == Kind::Terms ? "(" + text + ")" : text;
}

std::string print_terms(const Polynomial& terms, int depth) {
  std::string text;
  for (const Term& term : terms) {
    const bool negative = term.coefficient < 0;
    if (text.empty()) {
      text = negative ? "-" : "";
    } else {
      text += negative ? " - " : " + ";
    }
    const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    if (term.atoms.empty()) return text + magnitude;
    if (magnitude != "1") text += magnitude + "*";
    text += join(term.atoms, "*", [&](const SymExpr* atom) { return print(*atom, depth + 1); });
  }
  return text;
}

std::string print(const SymExpr& expr, int depth) {
  if (expr.kind == Kind::Symbol) return std::format("s{}", expr.left.hint());
  if (depth > max_depth) return "...";
  if (expr.kind == Kind::Terms) return print_terms(expr.terms, depth);
  const std::string left = print_operand(expr.left, depth);
  const std::string right = print_operand(expr.right, depth);
  switch (expr.kind) {
    case Kind::Min: return std::format("min({}, {})", left, right);
    case Kind::Max: return std::format("max({}, {})", left, right);
    case Kind::FloorDiv: return std::format("({} // {})", left, right);
    case Kind::Mod: return std::format("({} % {})", left, right);
    case Kind::Sum: return std::format("({} + {})", left, right);
    default: return std::format("({} * {})", left, right);
  }
}

std::string print(NodeId id) { return std::format("%{}", static_cast<int>(id)); }

struct PrimitivePrinter {
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(Sym value) const { return to_string(value); }
  std::string operator()(Real value) const {
    return value.is_constant() ? std::format("{}", value.hint) : std::format("r{}", value.input);
  }
  std::string operator()(const prim::Load& p) const { return std::format("load port{}", p.port); }
  std::string operator()(const prim::Constant& p) const {
    return "constant " + std::visit(*this, p.value);
  }
  std::string operator()(prim::Iota) const { return "iota"; }
  std::string operator()(prim::Unary p) const { return std::string(name(p.op)); }
  std::string operator()(prim::Binary p) const { return std::string(name(p.op)); }
  std::string operator()(prim::Where) const { return "where"; }
  std::string operator()(prim::Cast) const { return "cast"; }
  std::string operator()(prim::Reshape) const { return "reshape"; }
  std::string operator()(const prim::Permute& p) const { return "permute " + list(p.order); }
  std::string operator()(prim::Expand) const { return "expand"; }
  std::string operator()(const prim::Slice& p) const {
    return std::format("slice axis={} start={} step={}", p.axis, to_string(p.start), p.step);
  }
  std::string operator()(const prim::SliceUpdate& p) const {
    return std::format("slice_update axis={} start={} step={}", p.axis, to_string(p.start), p.step);
  }
  std::string operator()(prim::Concat p) const { return std::format("concat axis={}", p.axis); }
  std::string operator()(prim::Gather) const { return "gather"; }
  std::string operator()(prim::Scatter p) const {
    return p.op ? std::format("scatter_{}", name(*p.op)) : "scatter";
  }
  std::string operator()(const prim::Reduce& p) const {
    return std::format("reduce_{} {}", name(p.op), list(p.axes));
  }
  std::string operator()(prim::Scan p) const {
    return std::format("scan_{} axis={}", name(p.op), p.axis);
  }
  std::string operator()(prim::Argsort p) const {
    return std::format("argsort axis={} descending={}", p.axis, p.descending);
  }
  std::string operator()(prim::WithGradient) const { return "with_gradient"; }
  std::string operator()(prim::Matmul) const { return "matmul"; }
  std::string operator()(const prim::Conv& p) const {
    return std::format("conv stride={} padding={} dilation={} groups={}", list(p.stride),
                       list(p.padding), list(p.dilation), p.groups);
  }
};

}  // namespace

std::string_view name(UnaryOp op) {
  constexpr std::string_view names[] = {"neg",   "abs",   "not",   "exp",   "expm1",      "log",
                                        "log1p", "sqrt",  "rsqrt", "sin",   "cos",        "tanh",
                                        "erf",   "floor", "ceil",  "trunc", "round_even", "is_nan"};
  return names[static_cast<int>(op)];
}

std::string_view name(BinaryOp op) {
  constexpr std::string_view names[] = {
      "add", "sub", "mul", "div",        "rem",         "pow",   "atan2",     "min",  "max",
      "and", "or",  "xor", "shift_left", "shift_right", "equal", "not_equal", "less", "less_equal"};
  return names[static_cast<int>(op)];
}

std::string_view name(ReduceOp op) {
  constexpr std::string_view names[] = {"sum", "product", "min", "max", "argmin", "argmax"};
  return names[static_cast<int>(op)];
}

std::string to_string(Sym value) {
  return value.is_constant() ? std::to_string(value.hint()) : print(*value.expr(), 0);
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape, ", ", [](Sym size) { return to_string(size); }) + "]";
}

std::string describe_guard(const SymExpr& expr) {
  const std::string subject = print(expr, 0);
  const auto [low, high] = expr.guarded;
  if (low == high) return std::format("{} == {}", subject, low);
  std::vector<std::string> parts;
  if (low != INT64_MIN) parts.push_back(std::format("{} >= {}", subject, low));
  if (high != INT64_MAX) parts.push_back(std::format("{} <= {}", subject, high));
  for (const int64_t value : expr.excluded)
    parts.push_back(std::format("{} != {}", subject, value));
  return join(parts, " and ", std::identity());
}

std::string describe_guard(Real input) { return std::format("r{} == {}", input.input, input.hint); }

std::string to_string(const Graph& graph) {
  std::string text;
  for (int number = 0; const Port& port : graph.ports()) {
    text += std::format("port{}: {}{} strides {}\n", number++, name(port.dtype),
                        to_string(port.sizes), to_string(port.strides));
  }
  for (int number = 0; const Node& node : graph.nodes()) {
    text += std::format("%{}: {}{} = {}", number++, name(node.dtype), to_string(node.shape),
                        std::visit(PrimitivePrinter(), node.primitive));
    for (const NodeId input : node.inputs) text += " " + print(input);
    text += '\n';
  }
  for (const Graph::Check& check : graph.checks()) {
    text += std::format("check {} in stage {}\n", print(check.condition), check.stage);
  }
  for (const Store& store : graph.stores()) {
    text += std::format("store {} to port{} in stage {}{}\n", print(store.value), store.port,
                        store.stage, store.in_place ? ", in place" : "");
  }
  return text;
}

}  // namespace vkc
