#pragma once

#include "core/device/device.h"
#include "core/trace/tensor_library.h"

namespace vkc::bridge {

// Runs one call from uncompiled code as a graph of its own, with no gradient. Sizes and numbers are
// the graph's inputs, so few graphs serve all calls. Gives NotImplemented, with nothing changed,
// unless the device can do all of it.
nb::object run_op(TensorLibrary& library, const std::shared_ptr<Device>& device, nb::handle callee,
                  const nb::tuple& args, const nb::dict& kwargs);

}  // namespace vkc::bridge
