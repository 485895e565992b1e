#pragma once

// What the host does in a run: the whole graph when it is replayed, else the work between stages.

#include <deque>
#include <limits>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "python/bridge/call.h"

namespace vkc::bridge {

struct Step {
  enum class Kind : uint8_t {
    Call,
    // Holds the tensor in `slot`, which `call` gave, to the layout that was predicted for it.
    Check,
    Release,
    Allocate,
    AllocateResident,
    PortToSlot,
    SlotToPort,
    PortToNumber,
    BindNumber,
  };
  Kind kind;
  const Call* call = nullptr;
  int slot = 0;
  // A port, a predicted layout or a number input.
  int index = 0;
};

using Steps = std::vector<Step>;

struct Stage {
  // Allocates the tensors that the device stores to.
  Steps before;
  Steps after;
};

// A late number that ops take.
struct NumberInput {
  std::variant<Sym, Real> symbol;
  double largest = std::numeric_limits<double>::max();
};

struct Plans {
  // A step that replaces a tensor with a copy.
  Step copy_step(int slot);

  // The program's calls in order, and the ones that plans add. Steps point to both.
  std::deque<Call> calls;
  std::deque<Call> added_calls;
  std::vector<Port> predicted_layouts;
  std::vector<NumberInput> number_inputs;
  // Comes before either of the others; see prelude.h.
  Steps prelude;
  Steps replay;
  std::vector<Stage> stages{1};
  // Why the stages cannot be used although there is a device.
  std::string host_reason;
};

// Fills in `plans.replay`, which frees each tensor after its last use.
void plan_replay(Plans& plans, const ops::Builder& builder, std::span<const int> outputs);

// Builds the stages while a graph is recorded. Adds the ports and stores that they need.
class DevicePlanner {
 public:
  DevicePlanner(Plans& plans, ops::Builder& builder, const Device& device)
      : plans_(&plans), builder_(&builder), device_(&device) {}

  void add_input(const ops::Tensor& tensor, int port);
  void add_mode_switch(const Call& call);
  // Takes the op that the builder has just lowered. It becomes a host op if it has a reason to.
  void add_op(Call& call);
  // These take numbers that the prelude does not know.
  void read_number(const Call& item);
  void add_number_call(const Call& call, bool may_fail);
  void bind_number(const Step& step);
  void finish(std::span<const int> outputs);

 private:
  // The real tensor that last held a storage's elements.
  struct Holder {
    int port = -1;
    NodeId value{-1};
    int input_port = -1;
  };

  // The call that made a view, and the values then of the storages that it took indices from.
  struct ViewOrigin {
    const Call* call = nullptr;
    std::vector<std::pair<int, NodeId>> indices;
  };

  Holder& holder(int storage);
  ViewOrigin origin(const Call& call) const;
  std::string why_host_op() const;
  void add_host_op(const Call& call);
  void end_stage();
  int stage_of_numbers(std::span<const int> slots);
  void store(int port, NodeId value, bool in_place);
  void require_dense(const ops::Tensor& root);
  // Makes the slot hold the real tensor once the current stage has run.
  void materialize(const ops::Tensor& tensor);
  void hold(int storage);
  void set_grad_mode(bool enabled);
  Steps& after() { return plans_->stages.back().after; }

  Plans* plans_;
  ops::Builder* builder_;
  const Device* device_;
  std::vector<Holder> holders_;
  std::vector<ViewOrigin> view_origins_;
  std::unordered_set<int> filled_slots_;
  // By slot: the stage after which the number is known.
  std::unordered_map<int, int> number_stages_;
  // A step after the current stage can fail, so the stage must not write to inputs.
  bool stage_may_fail_ = false;
};

}  // namespace vkc::bridge
