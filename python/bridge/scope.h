#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>

#include "python/bridge/callees.h"
#include "python/bridge/capture.h"
#include "python/bridge/device_planner.h"
#include "python/bridge/environment.h"
#include "python/bridge/prelude.h"

namespace vkc::bridge {

// What a graph shares with its subgraphs while it is recorded.
struct Recording {
  Symbols* symbols;
  std::shared_ptr<Device> device;
  std::shared_ptr<Mispredictions> mispredictions;
  std::shared_ptr<GraphCounters> counters = std::make_shared<GraphCounters>();
  Environment environment;
};

// All that a graph knows of a tensor which it has not made.
struct Foreign {
  Port layout;
  ops::Grad grad = ops::Grad::No;
  bool is_resident = false;
  // A run alone can tell its sizes or strides.
  bool is_opaque = false;
};

// Records one graph or subgraph. Its methods are those of GraphRecorder, with ids of its own.
class Scope {
 public:
  Scope(Recording& recording, bool is_subgraph);

  // `is_plain` says that a copy would print the same.
  int add_input(const Foreign& tensor, bool is_plain);
  int add_number_input();

  Operand call(const LibraryCall& request);
  LateNumber read_number(int tensor, Place place);
  LateNumber compute(const LibraryCall& request, PyTypeObject* type, bool may_raise);
  void require(const Operand& condition, bool expected, Place place);
  int preserve(int tensor, Place place);
  void keep_undoable();
  // Records a call with a procedure, and gives its results.
  std::vector<int> add_procedure(Call call, const std::vector<Foreign>& results);
  // A later write to the tensor's memory must wait for the next segment.
  void freeze(int tensor);
  bool is_frozen(int tensor) const { return frozen_.contains(builder_.tensor(tensor).storage); }
  // For a subgraph whose inputs turn out to need no gradients.
  void forget_gradients() { with_gradients_ = false; }

  const ops::Builder& builder() const { return builder_; }
  int input_slot(size_t input) const { return capture_->inputs[input].slot; }
  Foreign describe(int tensor) const;
  int op_count() const { return op_count_; }
  std::shared_ptr<const Capture> finish(std::vector<int> outputs);

 private:
  // A copy that is made only if its original changes later.
  struct Preserved {
    int original;
    NodeId value;
    Call* copy;
  };

  static Call prepare(std::string_view name, const LibraryCall& request);
  static Call call_method(const char* name, int tensor, Place place);
  bool is_replayed() const { return !planner_ || !capture_->plans.host_reason.empty(); }
  // Runs `record` as one op, which leaves no trace if it throws.
  template <typename Describe, typename Record>
  auto record_op(const Describe& subject, const Record& record);
  std::string describe_call(const Callee& callee, const LibraryCall& request) const;

  Operand call_global(const Callee& callee, const LibraryCall& request);
  Operand call_op(const Callee& callee, const LibraryCall& request, const LibraryCall& bound);
  // The symbol through which kernels get a late number.
  Operand bind_number(LateNumber number);
  const ops::Tensor& single_element(int tensor);
  void check_admissible(const Call& call);
  Call& commit(Call pending);
  Call& commit_op(Call pending, const ops::Arg& result);
  void drop_needless_copies(std::vector<int>& outputs);
  void set_number_limits();
  void note_gradient_nodes();

  Recording* recording_;
  bool is_subgraph_;
  std::shared_ptr<Capture> capture_;
  ops::Builder builder_;
  Prelude prelude_;
  std::unique_ptr<DevicePlanner> planner_;

  // By slot.
  std::unordered_map<int, int> bound_numbers_;
  std::unordered_set<int> numbers_, opaque_, not_plain_;
  std::map<int, Preserved> preserved_;
  // By storage.
  std::unordered_set<int> frozen_;
  bool inputs_frozen_ = false;

  int op_count_ = 0;
  // What it would cost to take back the writes to inputs, in bytes.
  int64_t undo_cost_ = 0;
  // PyTorch runs the graph's one op, and the next starts a graph for the device.
  bool stands_alone_ = false;
  bool with_gradients_ = true;
  bool is_undoable_ = false;
  bool wrote_input_ = false;
  bool fallible_after_write_ = false;
};

template <typename Describe, typename Record>
auto Scope::record_op(const Describe& subject, const Record& record) {
  const auto give_up = [&](BreakKind kind, const std::string& reason) {
    builder_.abandon_op();
    return Break{kind, subject() + ": " + reason};
  };
  builder_.begin_op();
  try {
    return record();
  } catch (const ops::Refusal& refusal) {
    throw give_up(refusal.kind, refusal.reason);
  } catch (const std::overflow_error&) {
    throw give_up(BreakKind::OperationRaises, "a size does not fit in 64 bits");
  } catch (const std::logic_error& error) {
    throw give_up(BreakKind::EngineBug, error.what());
  } catch (const ops::NeedsResults&) {
    builder_.abandon_op();
    throw Cut{};
  } catch (...) {
    builder_.abandon_op();
    throw;
  }
}

}  // namespace vkc::bridge
