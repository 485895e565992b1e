#include "core/passes/kernel_draft.h"

#include <algorithm>
#include <numeric>

#include "core/passes/growth.h"
#include "core/passes/limits.h"
#include "shaders/schedule.h"

namespace vkc {
namespace {

using Kind = Index::Atom::Kind;

// These bound a kernel's code, and with it the time that a driver takes to compile it.
constexpr int kMaxCost = 160;
constexpr int kMaxIndexComplexity = 48;
constexpr size_t kMaxSources = 14;

bool same_coordinates(const Coordinates& a, const Coordinates& b) {
  return std::ranges::equal(a, b, [](const Index& x, const Index& y) { return same(x, y); });
}

}  // namespace

KernelDraft::KernelDraft(Context& context, const Shape& shape) : context_(context), shape_(shape) {
  root_ = new_variables(shape, root_variables_);
  kernel_.loops = loops::Elementwise{root_variables_};
}

Index KernelDraft::new_variable(Sym extent, Variables& list) {
  if (same(extent, 1)) return 0;
  list.push_back(static_cast<int>(kernel_.extents.size()));
  kernel_.extents.push_back(extent);
  return leaf(Kind::Variable, list.back(), extent);
}

Coordinates KernelDraft::new_variables(const Shape& shape, Variables& list) {
  Coordinates at;
  for (const Sym extent : shape) at.push_back(new_variable(extent, list));
  return at;
}

ExprId KernelDraft::add(Expr node) {
  kernel_.exprs.push_back(std::move(node));
  return static_cast<ExprId>(kernel_.exprs.size()) - 1;
}

ExprId KernelDraft::add_read(int storage, DType dtype, Index offset) {
  storages_read_.insert(storage);
  return add({expr::Read{storage, std::move(offset)}, dtype});
}

Write& KernelDraft::add_write(const Layout& layout, DType dtype, ExprId value) {
  return kernel_.writes.emplace_back(Write{layout.storage, dtype, layout.offset(root_), value});
}

bool KernelDraft::can_write(const Layout& layout, NodeId node) const {
  return count_bindings({&node, 1}) + size_t{3} * windows_of(layout.storage) <=
         context_.profile.max_buffers;
}

std::pair<Variables, Variables> KernelDraft::split_root(const std::vector<int>& axes) const {
  Variables others, chosen;
  for (int axis = 0; axis < std::ssize(root_); ++axis) {
    for_each_leaf(root_[axis], [&](const Index::Atom& atom) {
      (std::ranges::count(axes, axis) ? chosen : others).push_back(atom.id);
    });
  }
  return {others, chosen};
}

ExprId KernelDraft::request(NodeId node, Coordinates at, Usage usage) {
  const NodeId base = context_.traits[node_number(node)].base;
  for (; node != base; node = context_.graph[node].inputs[0]) {
    at = through_view(context_.graph, context_.graph[node], at);
  }
  bool is_first = true;
  for (Request& other : open_) {
    if (other.node != node) continue;
    is_first = false;
    if (!same_coordinates(other.at, at)) continue;
    other.usage = {std::max(other.usage.times, usage.times),
                   other.usage.in_contraction || usage.in_contraction};
    return other.expr;
  }
  if (is_first) context_.waiting[node_number(node)].push_back(this);
  const ExprId id = add({.dtype = context_.graph[node].dtype});
  open_.push_back({node, std::move(at), id, usage});
  return id;
}

ExprId KernelDraft::request_at_root(NodeId node) {
  return request(node, root_, {static_cast<double>(element_count(shape_).hint())});
}

Index KernelDraft::coordinate(NodeId index, const Coordinates& at, Sym extent, Usage usage) {
  const Graph& graph = context_.graph;
  if (!graph[context_.traits[node_number(index)].base].is<prim::Iota>()) {
    return same(extent, 1) ? 0 : leaf(Kind::Data, request(index, at, usage), extent);
  }
  Coordinates position = at;
  for (; is_view(graph[index]); index = graph[index].inputs[0]) {
    position = through_view(graph, graph[index], position);
  }
  return clamp(position[0], extent);
}

std::vector<Request> KernelDraft::take_requests(NodeId node) {
  const auto taken =
      std::ranges::stable_partition(open_, [&](const Request& open) { return open.node != node; });
  std::vector<Request> requests(std::make_move_iterator(taken.begin()),
                                std::make_move_iterator(taken.end()));
  open_.erase(taken.begin(), taken.end());
  return requests;
}

bool KernelDraft::has_room(const std::vector<Request>& requests) const {
  const Node& node = context_.graph[requests[0].node];
  if (cost_ + own_cost(node) * static_cast<int>(requests.size()) > kMaxCost) return false;
  for (const Request& request : requests) {
    int total = 0;
    for (const Index& coordinate : request.at) total += complexity(coordinate);
    if (total > kMaxIndexComplexity) return false;
  }
  return count_bindings(node.inputs) <= context_.profile.max_buffers;
}

int KernelDraft::windows_of(int storage) const {
  return windows_for(context_.storage_bytes[storage].hint(), context_.profile);
}

size_t KernelDraft::count_bindings(std::span<const NodeId> more) const {
  std::set<NodeId> sources;
  for (const Request& request : open_) sources.insert(request.node);
  for (const NodeId id : more) sources.insert(context_.traits[node_number(id)].base);
  std::erase_if(sources, [&](NodeId id) { return context_.traits[node_number(id)].is_free; });
  if (storages_read_.size() + sources.size() > kMaxSources) return SIZE_MAX / 2;
  size_t count = 1;  // for the flag of the checks
  for (const Write& write : kernel_.writes) count += windows_of(write.buffer);
  for (const int storage : storages_read_) count += windows_of(storage);
  for (const NodeId id : sources) {
    count += windows_for(stored_bytes(context_.graph, context_.graph[id]).hint(), context_.profile);
  }
  return count;
}

std::optional<Variables> KernelDraft::root_variables_in(const Coordinates& at) const {
  std::set<int> used;
  bool only_root = true;
  for (const Index& coordinate : at) {
    for_each_leaf(coordinate, [&](const Index::Atom& atom) {
      only_root &= atom.kind == Kind::Variable && std::cmp_less(atom.id, root_variables_.size());
      used.insert(atom.id);
    });
  }
  if (!only_root) return std::nullopt;
  return Variables(used.begin(), used.end());
}

Variables KernelDraft::root_variables_but(const Variables& rows) const {
  Variables rest;
  std::ranges::set_difference(root_variables_, rows, std::back_inserter(rest));
  return rest;
}

bool KernelDraft::can_be_row_value(const Request& request) const {
  const int64_t length = context_.traits[node_number(request.node)].reduced_length;
  const std::optional<Variables> rows = root_variables_in(request.at);
  if (length == 0 || !rows) return false;
  if (kernel_.count(*rows).hint() > element_count(context_.graph[request.node].shape).hint()) {
    return false;
  }
  if (const auto* current = std::get_if<loops::Rows>(&kernel_.loops)) return current->rows == *rows;
  if (!std::holds_alternative<loops::Elementwise>(kernel_.loops)) return false;
  // The few invocations that reduce a row also write it, so it must not be much longer.
  const Sym columns = kernel_.count(root_variables_but(*rows));
  return columns.hint() <= 4 * length && stays_within(columns, kMaxRowLength);
}

void KernelDraft::arrange_rows_for(const Request& request) {
  if (std::holds_alternative<loops::Rows>(kernel_.loops)) return;
  const Variables rows = root_variables_in(request.at).value_or(Variables());
  kernel_.loops = loops::Rows{rows, root_variables_but(rows)};
}

bool KernelDraft::can_arrange_for(const Request& request) const {
  const Node& node = context_.graph[request.node];
  if (node.is<prim::Reduce>()) {
    const auto* rows = std::get_if<loops::Rows>(&kernel_.loops);
    return can_be_row_value(request) && (!rows || rows->reductions.size() < kMaxReductionsInRow);
  }
  return std::holds_alternative<loops::Elementwise>(kernel_.loops) &&
         invert(request, Coordinates(node.shape.size())).has_value();
}

// Reductions of one shape share their variables, with each other and with the columns. What their
// passes have in common, as softmax's exponential, is then one request and needs no buffer.
Variables KernelDraft::reduction_variables(const Shape& extents) {
  const auto& rows = std::get<loops::Rows>(kernel_.loops);
  const auto fits = [&](const Variables& variables) {
    return std::ranges::equal(kernel_.shape(variables), extents,
                              [](Sym a, Sym b) { return same(a, b); });
  };
  if (fits(rows.columns)) return rows.columns;
  for (const ExprId id : rows.reductions) {
    const Variables& over = std::get<expr::Reduce>(kernel_.exprs[id].operation).over;
    if (fits(over)) return over;
  }
  Variables fresh;
  new_variables(extents, fresh);
  return fresh;
}

std::optional<Coordinates> KernelDraft::invert(const Request& request,
                                               const Coordinates& position) const {
  const Shape& shape = context_.graph[request.node].shape;
  Coordinates definitions(root_variables_.size());
  size_t defined = 0;
  // Succeeds if `index` counts from 0 to `extent` - 1, with root variables for digits.
  const auto solve = [&](const Index& index, Sym extent, const Index& value) {
    std::vector<Index::Term> digits = index.terms;
    Variables order;
    Sym place = 1;
    while (!digits.empty()) {
      const auto digit = std::ranges::find_if(digits, [&](const Index::Term& term) {
        return term.atom->kind == Kind::Variable && same(term.coefficient, place);
      });
      if (digit == digits.end()) return false;
      order.insert(order.begin(), digit->atom->id);
      place = place * digit->atom->size;
      digits.erase(digit);
    }
    if (!same(index.constant, 0) || !same(place, extent)) return false;
    const Coordinates values = unflatten(value, kernel_.shape(order));
    for (size_t i = 0; i < order.size(); ++i) definitions[order[i]] = values[i];
    defined += order.size();
    return true;
  };
  if (root_variables_in(request.at) != root_variables_) return std::nullopt;
  bool by_axis = true;
  for (size_t axis = 0; by_axis && axis < shape.size(); ++axis) {
    by_axis = solve(request.at[axis], shape[axis], position[axis]);
  }
  if (!by_axis) {
    defined = 0;
    if (!solve(flatten(request.at, shape), element_count(shape), flatten(position, shape))) {
      return std::nullopt;
    }
  }
  return defined == root_variables_.size() ? std::optional(definitions) : std::nullopt;
}

void KernelDraft::read(const Request& request, const Layout& layout) {
  storages_read_.insert(layout.storage);
  kernel_.exprs[request.expr].operation = expr::Read{layout.storage, layout.offset(request.at)};
  ++cost_;
}

std::pair<FusedKernel, std::vector<int>> KernelDraft::finish() {
  const auto* rows = std::get_if<loops::Rows>(&kernel_.loops);
  if (rows != nullptr && rows->reductions.empty()) {
    kernel_.loops = loops::Elementwise{root_variables_};
  }
  const auto define_root = [&](Index& index) {
    if (definitions_.empty()) return;
    index = substitute(index, [&](const Index::Atom& atom) {
      const bool is_root =
          atom.kind == Kind::Variable && std::cmp_less(atom.id, definitions_.size());
      return is_root ? definitions_[atom.id] : leaf(atom.kind, atom.id, atom.size);
    });
  };
  std::vector<int> storages;
  const auto bind = [&](int& buffer, DType element) {
    const auto found = std::ranges::find(storages, buffer) - storages.begin();
    if (found == std::ssize(storages)) {
      storages.push_back(buffer);
      kernel_.buffers.push_back(
          {element, guard_windows(context_.storage_bytes[buffer], context_.profile)});
    }
    buffer = static_cast<int>(found);
  };
  for (Expr& node : kernel_.exprs) {
    if (Index* index = node.index()) define_root(*index);
    if (auto* read = std::get_if<expr::Read>(&node.operation)) bind(read->buffer, node.dtype);
  }
  for (Write& write : kernel_.writes) {
    define_root(write.offset);
    bind(write.buffer, write.dtype);
  }
  return {std::move(kernel_), std::move(storages)};
}

}  // namespace vkc
