#pragma once

#include <unordered_map>
#include <unordered_set>

#include "python/bridge/gradient_planner.h"

namespace vkc::bridge {

// Builds the stages while a graph is recorded. Adds the ports and stores that they need.
class DevicePlanner {
 public:
  DevicePlanner(Plans& plans, ops::Builder& builder, std::shared_ptr<Device> device)
      : plans_(&plans),
        builder_(&builder),
        device_(std::move(device)),
        gradients_(builder, holdings_) {}

  void add_input(const ops::Tensor& tensor, int port);
  void add_mode_switch(const Call& call);
  // Takes the op that the builder has just lowered. It becomes a host op if it has a reason to.
  void add_op(Call& call);
  // These take numbers that the prelude does not know.
  void read_number(const Call& item);
  void add_number_call(const Call& call, bool may_fail);
  void bind_number(const Step& step);
  void finish(std::span<const int> outputs, bool with_gradients);
  // After `finish`: the ports whose values a gradient depends on.
  std::vector<bool> ports_behind_gradients() const;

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
  void note_results(const Call& call, bool on_host);
  void require_history(int slot);
  void end_stage();
  int stage_of_numbers(std::span<const int> slots);
  bool can_store(NodeId value);
  void require_dense(const ops::Tensor& root);
  // Makes the slot hold the real tensor once the current stage has run.
  void materialize(const ops::Tensor& tensor);
  void hold(int storage);
  Step view_step(const Call& call, int port);
  void plan_gradients(std::span<const int> outputs);
  // The view's steps from `port` on. False if it needs other tensors too.
  bool add_view_steps(const ops::Tensor& view, int port, Steps& steps);
  Steps& after() { return plans_->stages.back().after; }

  Plans* plans_;
  ops::Builder* builder_;
  std::shared_ptr<Device> device_;
  std::vector<Holding> holdings_;
  GradientPlanner gradients_;
  std::vector<Holder> holders_;
  std::vector<ViewOrigin> view_origins_;
  std::unordered_set<int> filled_slots_;
  // By the call and the port of the viewed tensor.
  std::map<std::pair<const Call*, int>, int> view_numbers_;
  // By slot: the stage after which the number is known.
  std::unordered_map<int, int> number_stages_;
  // A step after the current stage can fail, so the stage must not write to inputs.
  bool stage_may_fail_ = false;
};

}  // namespace vkc::bridge
