#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "core/device/profile.h"
#include "core/passes/node_traits.h"
#include "core/passes/views.h"
#include "shaders/fused_kernel.h"

namespace vkc {

// How a kernel uses a value.
struct Usage {
  // Evaluations in one launch, in the run being traced.
  double times;
  // It feeds a matmul or a convolution, so it lies in the innermost loop.
  bool in_contraction = false;
};

// A kernel's wish for one element of a node, which expression `expr` is to give.
struct Request {
  NodeId node;
  Coordinates at;
  ExprId expr;
  Usage usage;
};

// A fused kernel that grows from its writes toward the graph's ports. Each of its open requests is
// answered either by taking the node in, which opens requests for its inputs, or by a read.
//
// Buffers are numbered as the plan's storages until `finish`.
class KernelDraft {
 public:
  // What all drafts of one graph share.
  struct Context {
    const Graph& graph;
    const DeviceProfile& profile;
    std::vector<NodeTraits> traits;
    Shape storage_bytes;
    // For each node, the drafts that have open requests for it.
    std::vector<std::vector<KernelDraft*>> waiting;
  };

  // The kernel writes once for each element of `shape`.
  KernelDraft(Context& context, const Shape& shape);

  const Shape& shape() const { return shape_; }
  const Coordinates& root() const { return root_; }
  std::vector<Write>& writes() { return kernel_.writes; }
  const std::vector<Write>& writes() const { return kernel_.writes; }
  const std::vector<Expr>& exprs() const { return kernel_.exprs; }

  ExprId request(NodeId node, Coordinates at, Usage usage);
  ExprId request_at_root(NodeId node);
  ExprId add(Expr node);
  ExprId add_read(int storage, DType dtype, Index offset);
  // At the root.
  Write& add_write(const Layout& layout, DType dtype, ExprId value);
  // Whether one more write, of `node`, leaves bindings enough for a few reads.
  bool can_write(const Layout& layout, NodeId node) const;
  // The coordinate that an index node gives, forced below `extent`.
  Index coordinate(NodeId index, const Coordinates& at, Sym extent, Usage usage);

  // The root's variables for the axes that are not among `axes`, and for those that are.
  std::pair<Variables, Variables> split_root(const std::vector<int>& axes) const;
  Sym count(const Variables& variables) const { return kernel_.count(variables); }
  // Fixes the form of the loops, before any node is taken in.
  void arrange(Loops loops) { kernel_.loops = std::move(loops); }

  // Closes the requests for `node`. The caller must answer each.
  std::vector<Request> take_requests(NodeId node);
  bool has_room(const std::vector<Request>& requests) const;
  // Whether the loops can be arranged around a reduction, matmul or convolution.
  bool can_arrange_for(const Request& request) const;
  // Whether the element is, or can be made, one that is computed once for a whole row.
  bool can_be_row_value(const Request& request) const;
  void arrange_rows_for(const Request& request);
  void take_in(const Request& request);
  void read(const Request& request, const Layout& layout);

  // Gives up the kernel, with the storage behind each buffer.
  std::pair<FusedKernel, std::vector<int>> finish();

 private:
  struct Expander;

  int windows_of(int storage) const;
  // The bindings needed if each open request, and each of `more`, ends as a buffer.
  size_t count_bindings(std::span<const NodeId> more) const;
  Index new_variable(Sym extent, Variables& list);
  Coordinates new_variables(const Shape& shape, Variables& list);
  std::optional<Variables> root_variables_in(const Coordinates& at) const;
  Variables root_variables_but(const Variables& rows) const;
  Variables reduction_variables(const Shape& extents);
  // The root's variables in terms of `position`, if `request` visits each element exactly once.
  std::optional<Coordinates> invert(const Request& request, const Coordinates& position) const;

  Context& context_;
  Shape shape_;
  Coordinates root_;
  Variables root_variables_;
  FusedKernel kernel_;
  std::vector<Request> open_;
  std::set<int> storages_read_;
  int cost_ = 0;
  // Under a contraction, the root's variables in terms of the contraction's.
  Coordinates definitions_;
};

}  // namespace vkc
