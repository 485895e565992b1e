#pragma once

// A gradient that is itself differentiated comes from PyTorch, which has to see the forward ops.

#include <span>

#include "python/bridge/capture.h"

namespace vkc::bridge {

inline nb::object autograd_helper(const char* name) {
  return nb::module_::import_("vkcompile._autograd").attr(name);
}

// What a run began with.
struct Start {
  Start(const Capture& capture, Inputs inputs);

  struct Input {
    nb::object value;
    // Set if a later change to it would change the results.
    nb::object version;
  };
  std::vector<Input> inputs;
  nb::object modes;
};

// Makes the graph's calls again, as far as the node's result. `histories` has, for each of the
// node's inputs, a tensor with its history, or None. Gives the result and the new inputs.
nb::object rerun(const Capture& capture, const Start& start, const GradientNode& node,
                 const nb::list& histories, Bindings bindings);

}  // namespace vkc::bridge
