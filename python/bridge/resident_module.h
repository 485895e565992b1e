#pragma once

#include "core/trace/tensor_library.h"

namespace vkc::bridge {

// Gives `vkcompile._resident` and its siblings their native half.
void define_resident(nb::module_& module, TensorLibrary& (*library)());

}  // namespace vkc::bridge
