#pragma once

// Callables of CPython's own native types, which is how the tracer knows PyTorch's.

#include "core/trace/python.h"

namespace vkc::builtin {

void define_natives(nb::module_& module);

}  // namespace vkc::builtin
