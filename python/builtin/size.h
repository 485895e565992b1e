#pragma once

#include "core/trace/python.h"

namespace vkc::builtin {

// torch.Size. It is a static type, so that the tracer takes it for plain data.
nb::handle size_type();

}  // namespace vkc::builtin
