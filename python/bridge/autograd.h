#pragma once

// Joins the results of a run to PyTorch's autograd.

#include "python/bridge/ports.h"
#include "python/bridge/rerun.h"

namespace vkc::bridge {

// Guards have ruled out any other hooks on saved tensors.
bool is_checkpointing();
bool is_recomputing();

// A new subclass of autograd.Function; see node_name.h for the argument.
nb::object make_function(nb::handle name_finder);

// The autograd nodes of one run. Make it before the run changes anything.
class NodeMaker {
 public:
  NodeMaker(const std::shared_ptr<const Capture>& capture, Inputs inputs);
  // Call after the stage's stores, and once the inputs that it wrote have their new versions.
  void attach(int number, const Ports& ports, const Slots& slots, Bindings& bindings);

 private:
  std::shared_ptr<const Capture> capture_;
  std::shared_ptr<const Start> start_;
  std::vector<nb::object> results_;
};

}  // namespace vkc::bridge
