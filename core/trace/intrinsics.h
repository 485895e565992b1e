#pragma once

#include "core/trace/journal.h"

namespace vkc {

// Defines the native functions that stand-ins and tapes call. Generators that run outside any
// compiled call are noted in the journal that `journal` gives.
void define_intrinsics(nb::module_& module, Journal& (*journal)());

}  // namespace vkc
