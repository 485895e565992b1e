#pragma once

#include <span>

#include "python/bridge/capture.h"

namespace vkc::bridge {

// The elements and versions of the inputs that a graph writes.
class Backup {
 public:
  Backup(const Capture& capture, Inputs inputs);
  void restore() const;

 private:
  struct Copy {
    nb::object tensor;
    std::vector<char> bytes;
    nb::object version;
  };
  std::vector<Copy> copies_;
};

// As `TensorGraph::run`, but a failure leaves global modes and the generator for the caller to
// restore.
RunResult run(const std::shared_ptr<const Capture>& capture, Inputs inputs, Bindings& bindings,
              std::span<nb::object> outputs);

}  // namespace vkc::bridge
