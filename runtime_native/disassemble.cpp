#include "runtime_native/disassemble.h"

#include <spirv-tools/libspirv.hpp>
#include <stdexcept>

namespace vkc {
namespace {

spvtools::MessageConsumer append_to(std::string& messages) {
  return [&messages](spv_message_level_t, const char*, const spv_position_t&, const char* text) {
    messages += text;
  };
}

}  // namespace

std::string disassemble(std::span<const uint32_t> words) {
  std::string text, messages;
  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_1);
  tools.SetMessageConsumer(append_to(messages));
  if (!tools.Disassemble(
          words.data(), words.size(), &text,
          SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES)) {
    throw std::invalid_argument("not a SPIR-V module: " + messages);
  }
  return text;
}

std::string why_invalid(std::span<const uint32_t> words) {
  std::string messages;
  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_1);
  tools.SetMessageConsumer(append_to(messages));
  return tools.Validate(words.data(), words.size()) ? "" : "invalid SPIR-V: " + messages;
}

}  // namespace vkc
