#pragma once

#include <optional>
#include <string>

#include "core/ops/op_table.h"
#include "python/bridge/torch_api.h"

namespace vkc::bridge {

// One of PyTorch's native callables.
struct Callee {
  // Global means torch._C itself, where the functions on global state live, or a constant type.
  enum class Home : uint8_t { Function, Method, Attribute, Global };

  nb::object object;
  std::string name;
  Home home;

  bool is_on_tensor() const { return home == Home::Method || home == Home::Attribute; }
  // As a program would write it.
  std::string full_name() const { return (is_on_tensor() ? "Tensor." : "torch.") + name; }
  // Why it always ends a graph, for one that is not in the op table.
  std::optional<ops::Refusal> refusal() const;
};

// Null if `object` is not one. The result lives as long as the process.
const Callee* find_callee(PyObject* object);

}  // namespace vkc::bridge
