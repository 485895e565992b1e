#pragma once

#include <nanobind/nanobind.h>

namespace vkc::bridge {

// Gives `vkcompile._resident` its native half.
void define_resident(nanobind::module_& module);

}  // namespace vkc::bridge
