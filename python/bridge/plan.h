#pragma once

// What the host does in a run: the whole graph when it is replayed, else the work between stages.

#include <deque>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "python/bridge/call.h"
#include "python/bridge/gradient_node.h"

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
    // Makes a call that gives views, in the grad mode of its time, so that autograd knows them as
    // such. Steps with one index, if it is not negative, give the same objects.
    MakeViews,
    // Gives a tensor the gradient node `index`.
    Attach,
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
  // Each comes after its inputs.
  std::vector<GradientNode> gradient_nodes;
  int view_count = 0;
  // Why the stages cannot be used although there is a device.
  std::string host_reason;
};

// The results of a call that have memory of their own.
std::vector<int> fresh_results(const Call& call, const ops::Builder& builder);
Step check_step(Plans& plans, const Call& call, const ops::Tensor& result);

// Fills in `plans.replay`, which frees each tensor after its last use.
void plan_replay(Plans& plans, const ops::Builder& builder, std::span<const int> outputs);

}  // namespace vkc::bridge
