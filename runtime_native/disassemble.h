#pragma once

#include <cstdint>
#include <span>
#include <string>

// The target vkc_disassemble, which links SPIRV-Tools.
namespace vkc {

// SPIR-V as assembly text. Throws std::invalid_argument if the words are no module.
std::string disassemble(std::span<const uint32_t> words);

// Why the module is not valid for Vulkan 1.1, or nothing if it is.
std::string why_invalid(std::span<const uint32_t> words);

}  // namespace vkc
