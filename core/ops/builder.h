#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/ops/layout.h"
#include "core/ops/value.h"

namespace vkc::ops {

// The global state that ops depend on. Asking makes the answer a guard of the graph.
class Modes {
 public:
  virtual ~Modes() = default;
  virtual bool grad_enabled() = 0;
  virtual bool inference_mode() = 0;
  // The lower precision, if CPU autocast is on.
  virtual std::optional<DType> autocast_type() = 0;
  virtual DType default_dtype() = 0;
  virtual bool flash_attention_enabled() = 0;
};

// The memory behind a tensor and its views. Writing gives it a new value.
struct Storage {
  const Tensor* root = nullptr;
  // The root's elements.
  NodeId value{};
  bool is_input = false;
  bool written = false;
  bool version_changed = false;
  // Eager may keep its low-precision copy, and go on using that after a write.
  bool cached_by_autocast = false;
  // It stays on the device between graphs.
  bool is_resident = false;
  // Its value has a history. A write can give it one, which counts once that op has been derived.
  bool has_history = false;
  // Eager's backward keeps it as it now is.
  bool is_saved = false;
};

// What the op being recorded does besides giving a result.
struct Effects {
  // It can raise, depending on something that guards do not see.
  bool fallible = false;
  bool random = false;
  // If it fails half way, running it again does the same as running it once.
  bool repeatable = false;
  bool needs_gradients = false;
  // Otherwise its results are resident if one of its arguments is.
  bool results_on_host = false;
  // Why the host must run this op.
  std::string host_op_reason;
  // Why the host must run the whole graph.
  std::string host_graph_reason;
  // The reason would not apply to the ops around it, if it had a graph to itself.
  bool can_stand_alone = false;
  // Each storage written, with its state before.
  std::vector<std::pair<int, Storage>> writes;
  // The storages that eager's backward would keep, with their values.
  std::vector<std::pair<int, NodeId>> saves;
  // The older storages whose gradients it needs.
  std::vector<int> tracked_sources;
  // What it has read of older tracked storages, perhaps through views.
  std::vector<std::pair<int, NodeId>> tracked_reads;
  // The tensors to which a write has given a new history, with their need for gradients before.
  std::vector<std::pair<int, Grad>> tracked_writes;
};

// A value that autograd tracks, and the tracked values that its op made it from. Each such value
// has a node of its own, unless it is loaded.
struct Derivation {
  NodeId result;
  int storage;
  std::vector<NodeId> sources;
  // As in Effects.
  std::vector<std::pair<int, NodeId>> saves;
  // False for a write that autograd does not see, which only passes the gradient on.
  bool is_tracked = false;
  // If it is what a view shows: the view, and its storage's value then.
  int view = -1;
  NodeId viewed{};
};

double largest_finite(DType dtype);

// A float input of the graph, and the largest finite magnitude that eager accepts for it.
struct RealLimit {
  Real value;
  double largest;
};

// The tensors of one graph. Turns views and writes into primitives on immutable values.
class Builder {
 public:
  Builder(Symbols& symbols, Modes& modes) : symbols_(&symbols), modes_(&modes) {}

  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  Symbols& symbols() const { return *symbols_; }
  Modes& modes() const { return *modes_; }
  const Tensor& tensor(int id) const { return tensors_[id]; }
  int tensor_count() const { return static_cast<int>(tensors_.size()); }
  std::vector<Storage>& storages() { return storages_; }
  const std::vector<Storage>& storages() const { return storages_; }
  const std::vector<RealLimit>& real_limits() const { return real_limits_; }

  const Tensor& input(int port, Grad grad);
  // Takes an id for something that is not a tensor.
  int placeholder();
  // A tensor with memory of its own, contiguous unless `strides` are given.
  const Tensor& result(Value value, DType dtype);
  const Tensor& result(Value value, DType dtype, Shape strides);
  // A result whose elements the host will compute.
  const Tensor& host_result(DType dtype, Layout layout, std::string reason);
  // A result of a subgraph.
  const Tensor& foreign_result(DType dtype, Layout layout, Grad grad);
  const Tensor& view(const Tensor& parent, ViewStep step, Layout layout);
  const Tensor& detached(const Tensor& tensor, bool shares_version);

  Value read(const Tensor& tensor);
  // In the type that arithmetic is done in, for an op that eager has only for floating types.
  Value read_floating(const Tensor& tensor);
  // Broadcasts and casts `value` to fit.
  void write(const Tensor& tensor, Value value);
  // Call before a write to `target` of something computed from `source`.
  void allow_for_overlap(const Tensor& target, const Arg& source);
  // The op fails unless `condition` is true everywhere.
  void check(Value condition);

  Value constant(Number number, DType dtype) { return {graph_, graph_.constant(number, dtype)}; }
  // A Python scalar, wrapped or rounded to `dtype`.
  Value scalar(const Arg& number, DType dtype);
  // A Python scalar that eager refuses if `dtype` cannot hold it.
  Value checked_scalar(const Arg& number, DType dtype);
  // A tensor or Python scalar in `dtype`.
  Value operand(const Arg& arg, DType dtype);
  double specialize(const Arg& number) const;

  bool is_resident(const Tensor& tensor) const { return storages_[tensor.storage].is_resident; }
  // A new random number in each run, for use in a constant.
  Sym fresh_seed();
  const std::vector<Sym>& seeds() const { return seeds_; }

  // Says that eager's backward keeps the tensor as it is now, if the op needs gradients.
  void save_for_backward(const Tensor& tensor);
  Grad grad(const Tensor& tensor) const;
  bool requires_grad(const Tensor& tensor) const;
  // Passes the need for gradients from `sources` to the op's new tensors and to those it wrote.
  // `differentiable` is Unknown for an op that may have no derivative.
  void propagate_grad(Args sources, Grad differentiable = Grad::Yes);

  // Autograd refuses writes through the views of an op that gives several.
  void mark_as_one_of_several(int view) { tensors_[view].is_one_of_several = true; }
  // Adds the derivations of the op that has just been lowered, or that the host has run.
  void derive(bool on_host);
  const std::vector<Derivation>& derivations() const { return derivations_; }

  void begin_op();
  // Completes the effects, once the op has been lowered.
  void end_op();
  Effects& effects() { return effects_; }
  bool made_by_this_op(const Tensor& tensor) const { return tensor.id >= tensors_before_; }
  bool op_did_anything() const {
    return tensor_count() > tensors_before_ || !effects_.writes.empty();
  }
  // Null if the op has not written to it.
  const Storage* before_op(int storage) const;
  size_t first_node_of_op() const { return mark_.nodes; }
  // Takes back the op's primitives and writes. Its tensors stay, for the host to give them values.
  void forget_lowering();
  void abandon_op();

 private:
  // A view's elements, valid while its storage has the value `source`.
  struct Reading {
    NodeId source{-1};
    NodeId value{};
    int epoch = 0;
  };

  Tensor& add_tensor(DType dtype, Layout layout);
  Tensor& add_root(DType dtype, Layout layout, NodeId value);
  std::vector<Value> pick_indices(const Tensor& view);
  Value elements(const Tensor& tensor);
  bool blocks_gradient(const Tensor& tensor) const;
  bool is_older_and_tracked(const Tensor& tensor) const;
  void note_read(const Tensor& tensor);
  NodeId derive_view(const Tensor& view, NodeId parent, NodeId value);
  std::vector<NodeId> find_sources() const;
  void leave_to_autograd(const char* reason);
  bool is_tracked_write(const Storage& storage) const;
  void track_write(const Tensor& target, Grad joint);

  Symbols* symbols_;
  Modes* modes_;
  Graph graph_;
  std::deque<Tensor> tensors_;
  std::vector<Storage> storages_;
  std::vector<Reading> readings_;
  std::vector<RealLimit> real_limits_;
  std::vector<Sym> seeds_;
  std::vector<Derivation> derivations_;
  int epoch_ = 0;
  bool has_tracked_tensors_ = false;
  // A tracked write to an input can change `requires_grad` of other inputs, which may alias it.
  bool wrote_with_grad_ = false;

  Effects effects_;
  Graph::Mark mark_{};
  int tensors_before_ = 0;
  size_t storages_before_ = 0;
  size_t limits_before_ = 0;
  size_t seeds_before_ = 0;
  size_t derivations_before_ = 0;
};

}  // namespace vkc::ops
