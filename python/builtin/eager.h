#pragma once

// Runs one call of the op table at once.

#include <span>
#include <string>

#include "core/ops/op_table.h"
#include "python/builtin/routine.h"

namespace vkc::builtin {

struct Settings {
  bool grad_enabled = true;
  bool inference_mode = false;
  bool autocast_enabled = false;
  DType autocast_type = DType::BF16;
};

// Each thread has its own, as in PyTorch. The default dtype is the process's.
Settings& settings();
DType& default_dtype();

// The parts that the package has in Python.
struct Helpers {
  // (name, is_method, args, kwargs, problem, reason), for a call that the table did not complete.
  nb::object recover;
  // (name, step, inputs, tracked, kept) runs a step and gives its outputs their histories.
  nb::object run_tracked;
  nb::object next_seed;
};

Helpers& helpers();

// A routine with the numbers of one call.
struct Step {
  std::shared_ptr<Routine> routine;
  Symbols symbols;
  Bindings bindings;
};

struct EagerCall {
  const std::string* name;
  const ops::Op* op;
  bool is_method;
  // The values of the keywords come last.
  std::span<PyObject* const> arguments;
  nb::handle keyword_names;
};

nb::object run_eagerly(const EagerCall& call);

}  // namespace vkc::builtin
