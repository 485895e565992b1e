#pragma once

#include "core/trace/python.h"

namespace vkc::builtin {

// The native part of the built-in torch. python/vkcompile/_builtin/torch is the rest.
void define_module(nb::module_ module);

}  // namespace vkc::builtin
