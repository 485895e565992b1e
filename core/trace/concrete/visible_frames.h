#pragma once

#include "core/trace/stack.h"

namespace vkc {

struct Callback {
  void (*run)(const void*);
  const void* context;
};

bool run_under_frames(const RealStack& stack, Callback operation);

// Runs `operation` beneath real CPython frames that have the files, names, lines, globals and
// variables of the stack's, so that `logging`, `warnings`, `locals` and `eval` find what they
// expect. The operation must leave no error set. False, with an error, if the frames cannot be
// made.
template <class Operation>
bool run_under_frames(const RealStack& stack, const Operation& operation) {
  const auto run = [](const void* context) { (*static_cast<const Operation*>(context))(); };
  return run_under_frames(stack, Callback{run, &operation});
}

}  // namespace vkc
