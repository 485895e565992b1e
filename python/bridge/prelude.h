#pragma once

// A number such as an optimizer's step count comes from one-element tensors on the host. The
// prelude works it out on copies of them before the graph starts, so the device never waits for it
// and its arithmetic fails, if at all, while nothing has changed.

#include <unordered_set>
#include <vector>

#include "python/bridge/plan.h"

namespace vkc::bridge {

class Prelude {
 public:
  explicit Prelude(ops::Builder& builder) : builder_(&builder) {}

  void add_input(int slot);
  // Whether the prelude can know this tensor or number.
  bool knows(int slot) const { return known_.contains(storage(slot)); }
  // Takes the call that the builder has just lowered.
  void add(const Call& call);
  // Puts the calls that numbers depend on before the steps already in `plans.prelude`.
  void finish(Plans& plans) const;

 private:
  int storage(int slot) const { return builder_->tensor(slot).storage; }
  bool is_small(int slot) const;

  ops::Builder* builder_;
  std::vector<int> inputs_;
  std::vector<const Call*> calls_;
  // By storage.
  std::unordered_set<int> known_;
};

}  // namespace vkc::bridge
