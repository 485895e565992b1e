#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/graph/dtype.h"
#include "core/graph/sym.h"

namespace vkc {

// A Python scalar.
using Number = std::variant<bool, Sym, Real>;

enum class NodeId : int32_t {};
// The position of a node in its graph, and in tables beside it.
constexpr size_t node_number(NodeId id) { return static_cast<size_t>(id); }

// Results are IEEE's and PyTorch's on NaN, infinity, signed zero and large arguments.
enum class UnaryOp : uint8_t {
  Neg,
  Abs,
  Not,  // Not is logical on bool and bitwise on integers
  Exp,
  Expm1,
  Log,
  Log1p,
  Sqrt,
  Rsqrt,
  Sin,
  Cos,
  Tanh,
  Erf,
  Floor,
  Ceil,
  Trunc,
  RoundEven,
  IsNan,
};

enum class BinaryOp : uint8_t {
  Add,
  Sub,
  Mul,  // integers wrap
  Div,
  Rem,  // as in C; on integers a divisor of 0 or -1 never traps
  Pow,
  Atan2,  // floats only
  Min,
  Max,  // NaN wins
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  NotEqual,
  Less,
  LessEqual,
};

// Min and Max work on bool too. The Arg forms give the first extreme, NaN first, as an int64
// position in the reduced axes taken in row-major order.
enum class ReduceOp : uint8_t { Sum, Product, Min, Max, ArgMin, ArgMax };

std::string_view name(UnaryOp op);
std::string_view name(BinaryOp op);
std::string_view name(ReduceOp op);

// What a node computes. Values are immutable and have no layout.
namespace prim {
struct Load {
  int port;
};
struct Constant {
  Number value;
};  // rank 0
struct Iota {};  // rank 1, int64
struct Unary {
  UnaryOp op;
};
struct Binary {
  BinaryOp op;
};
struct Where {};
struct Cast {};  // always rounds or wraps to the new type, fused or not
struct Reshape {};
struct Permute {
  std::vector<int> order;
};
struct Expand {};  // same rank; axes of constant size 1 grow
struct Slice {
  int axis;
  Sym start;
  int64_t step;
};  // step may be negative
struct SliceUpdate {
  int axis;
  Sym start;
  int64_t step;
};  // inputs: whole, part
struct Concat {
  int axis;
};
// Inputs: source, then one int64 index for each of its axes, all of the result's shape.
// An index out of range reads some element of the source, never other memory.
struct Gather {};
// Inputs: target, updates, then one int64 index for each axis of the target, all of the updates'
// shape. An update with an index out of range is dropped; of several to one place the last wins.
// With `op`, the target's element and all updates to it are combined instead, in any order.
struct Scatter {
  std::optional<ReduceOp> op;
};
struct Reduce {
  ReduceOp op;
  std::vector<int> axes;
};  // ascending; they stay, with size 1
// Each element is combined with all before it on `axis`.
struct Scan {
  ReduceOp op;
  int axis;
};
// The int64 positions that sort `axis`. Equal elements keep their order, and NaN is the greatest.
struct Argsort {
  int axis;
  bool descending;
};
struct Matmul {};  // [batch..., m, k] by [batch..., k, n], with equal batch sizes
// [n, c, spatial...] by [filters, c / groups, window...], with one to three spatial axes.
struct Conv {
  std::vector<int64_t> stride, padding, dilation;
  int64_t groups;
};
// Inputs: a value, which it is, and perhaps a surrogate, which alone gets its gradient.
struct WithGradient {};
}  // namespace prim

using Primitive =
    std::variant<prim::Load, prim::Constant, prim::Iota, prim::Unary, prim::Binary, prim::Where,
                 prim::Cast, prim::Reshape, prim::Permute, prim::Expand, prim::Slice,
                 prim::SliceUpdate, prim::Concat, prim::Gather, prim::Scatter, prim::Reduce,
                 prim::Scan, prim::Argsort, prim::Matmul, prim::Conv, prim::WithGradient>;

struct Node {
  Primitive primitive;
  DType dtype;
  Shape shape;
  std::vector<NodeId> inputs;

  template <typename... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(primitive) || ...);
  }
};

// A tensor in host memory that a graph reads or writes. Strides count elements.
struct Port {
  DType dtype;
  Shape sizes;
  Shape strides;
  // Host ops split a graph into stages. A port can be loaded from this stage on.
  int ready_at = 0;
};

struct Store {
  int port;
  NodeId value;
  // The stage that must finish the store.
  int stage;
  // The port is one of the caller's tensors. Such stores belong to the last stage, follow every
  // load of the port, and happen only if every check held. Other ports are fresh and dense.
  bool in_place;
};

// Primitives in dependency order. Nodes that no store or check needs cost nothing.
//
// Elementwise inputs have one shape and one dtype: broadcasting and promotion are the caller's.
// Unary, Binary, Reduce, Scan, Argsort, Matmul, Conv and a Scatter that combines take only a
// `compute_type`. A call that breaks these rules throws std::logic_error. Any size may be 0.
//
// A node runs in the first stage that needs it, and only then is a constant's symbol read.
class Graph {
 public:
  int add_port(Port port);
  NodeId load(int port);
  NodeId constant(Number value, DType dtype);
  NodeId iota(Sym count);
  NodeId unary(UnaryOp op, NodeId x);
  NodeId binary(BinaryOp op, NodeId a, NodeId b);
  NodeId where(NodeId condition, NodeId a, NodeId b);
  NodeId cast(NodeId x, DType dtype);
  NodeId reshape(NodeId x, Shape shape);
  NodeId permute(NodeId x, std::vector<int> order);
  NodeId expand(NodeId x, Shape shape);
  NodeId slice(NodeId x, int axis, Sym start, Sym count, int64_t step);
  NodeId slice_update(NodeId whole, NodeId part, int axis, Sym start, int64_t step);
  NodeId concat(std::vector<NodeId> parts, int axis);
  NodeId gather(NodeId source, const std::vector<NodeId>& indices);
  NodeId scatter(NodeId target, NodeId updates, const std::vector<NodeId>& indices);
  // This and `scan` take Sum, Product, Min or Max; on bool, only the last two.
  NodeId scatter_reduce(NodeId target, NodeId updates, const std::vector<NodeId>& indices,
                        ReduceOp op);
  NodeId scatter_add(NodeId target, NodeId updates, const std::vector<NodeId>& indices) {
    return scatter_reduce(target, updates, indices, ReduceOp::Sum);
  }
  NodeId reduce(ReduceOp op, NodeId x, std::vector<int> axes);
  NodeId scan(ReduceOp op, NodeId x, int axis);
  NodeId argsort(NodeId x, int axis, bool descending);
  NodeId matmul(NodeId a, NodeId b);
  NodeId conv(NodeId x, NodeId weight, prim::Conv window);
  // Always a new node. With no surrogate, it stops the gradient.
  NodeId with_gradient(NodeId value, std::optional<NodeId> surrogate);

  // Adds a node unchecked, for a pass that copies it from another graph.
  NodeId add(Node node);

  // Adds a store to the current stage.
  void store(int port, NodeId value, bool in_place = false);
  // Adds a store to a fresh port in any stage so far. The ports behind `value` must be ready then.
  void store_at(int stage, int port, NodeId value);
  // The run fails unless every element of `condition` is true.
  void check(NodeId condition);
  // Ends the current stage, so that the host can run an op, and returns the next one's number.
  int next_stage() { return ++stage_; }

  struct Check {
    NodeId condition;
    int stage;
  };

  const Node& operator[](NodeId id) const { return nodes_[static_cast<size_t>(id)]; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Port>& ports() const { return ports_; }
  const std::vector<Store>& stores() const { return stores_; }
  const std::vector<Check>& checks() const { return checks_; }
  int stage() const { return stage_; }

  // Forgets the nodes and checks added since `mark`, for an op that gave up half way.
  struct Mark {
    size_t nodes, checks;
  };
  Mark mark() const { return {nodes_.size(), checks_.size()}; }
  void rewind(Mark mark);

 private:
  std::vector<Node> nodes_;
  std::vector<Port> ports_;
  std::vector<Store> stores_;
  std::vector<Check> checks_;
  int stage_ = 0;
};

std::string to_string(const Graph& graph);

}  // namespace vkc
