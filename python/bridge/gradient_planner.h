#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/autodiff/backward.h"
#include "python/bridge/plan.h"

namespace vkc::bridge {

// A value that a stage must store in a new tensor.
struct Holding {
  int port;
  NodeId value;
  int stage;
  bool is_resident;
};

// Decides which autograd nodes a graph's results get, and compiles their backward programs.
class GradientPlanner {
 public:
  GradientPlanner(ops::Builder& builder, std::vector<Holding>& holdings)
      : builder_(&builder), holdings_(&holdings) {}

  // The storage's present value is an input, or comes from `call`.
  void note_origin(int storage, const Call* call);
  // The storage's present value is in this port.
  void note_port(int storage, int port);
  // It will be, once the last stage has run.
  void note_written_input(int storage, int port);
  // The storage's present value must have its history once the current stage has run.
  void require_history(int storage);

  void note_view(int slot, const Call& call) { view_calls_[slot] = &call; }
  void note_escaping_view(int slot) { escaping_views_.insert(slot); }

  // Adds holdings and moves some to earlier stages. Says why the device cannot do it, if so.
  std::string finish(Plans& plans, const std::shared_ptr<Device>& device);
  const std::vector<NodeId>& saved_values() const { return saved_values_; }

 private:
  struct Saves {
    std::unordered_map<NodeId, Port> at_hand;
    std::map<NodeId, int> ports;
  };

  void locate_views();
  Saves find_visible_saves(const autodiff::Part& part) const;
  Tracked locate(NodeId value) const;
  Port gradient_layout(const Tracked& tracked) const;
  int save_privately(NodeId value, int stage);
  void hold_by(int port, int stage);
  std::string add_node(const autodiff::Part& part, Plans& plans,
                       const std::shared_ptr<Device>& device);

  ops::Builder* builder_;
  std::vector<Holding>* holdings_;
  std::unordered_map<NodeId, Tracked> origins_;
  // By storage and `value_of`.
  std::map<std::pair<int, NodeId>, int> ports_;
  std::unordered_map<NodeId, int> escaping_, nodes_, private_ports_;
  std::unordered_map<int, const Call*> view_calls_;
  std::unordered_set<int> escaping_views_, written_ports_;
  std::vector<NodeId> saved_values_;
  std::unordered_set<NodeId> results_, derived_;
  // By port, the position in `holdings_`.
  std::unordered_map<int, size_t> holding_numbers_;
};

}  // namespace vkc::bridge
