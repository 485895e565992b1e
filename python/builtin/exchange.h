#pragma once

// Shares tensors' memory with the bridge and with other libraries, through DLPack.

#include "core/trace/python.h"

namespace vkc::builtin {

void define_exchange(nb::module_& module);

}  // namespace vkc::builtin
