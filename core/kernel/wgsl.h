#pragma once

#include <string>

#include "core/kernel/ir.h"

namespace vkc::ir {

// False if the kernel uses f64, subgroups or 8- or 16-bit storage, which not every WebGPU has.
bool has_wgsl_form(const Kernel& kernel);

// A compute shader with the entry point "main". Buffer i is binding i of group 0. After them comes
// a uniform buffer of `wgsl_uniform_bytes`: the parameters, as `parameter_layout` places them, and
// then zeros.
std::string to_wgsl(const Kernel& kernel);
uint32_t wgsl_uniform_bytes(const Kernel& kernel);

}  // namespace vkc::ir
