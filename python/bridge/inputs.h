#pragma once

#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/trace/tensor_library.h"
#include "python/bridge/environment.h"

namespace vkc::bridge {

// All that a graph assumes of one input tensor.
class InputGuard {
 public:
  // Throws Break.
  InputGuard(PyObject* tensor, SizeHistory& history, Symbols& symbols, Environment& environment);

  const Port& layout() const { return layout_; }
  bool requires_grad() const { return requires_grad_; }
  bool accepts(PyObject* tensor, Bindings& bindings, std::string* why) const;

 private:
  Port layout_{};
  bool requires_grad_ = false;
  bool in_inference_mode_ = false;
  // A stride may be written in terms of smaller ones, so these are matched first.
  std::vector<int> axes_by_stride_;
};

}  // namespace vkc::bridge
