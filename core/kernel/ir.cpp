#include "core/kernel/ir.h"

namespace vkc::ir {

std::string content_key(const Kernel& kernel) {
  std::string key;
  const auto add = [&key](const auto&... fields) {
    (key.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  };
  add(kernel.workgroup_size, kernel.buffers.size(), kernel.parameters.size(), kernel.shared.size(),
      kernel.variables.size());
  for (const Buffer& buffer : kernel.buffers)
    add(buffer.type, buffer.element_bytes, buffer.written);
  for (const Type type : kernel.parameters) add(type);
  for (const SharedArray& array : kernel.shared) add(array.type, array.count);
  for (const Type type : kernel.variables) add(type);
  for (const Instruction& step : kernel.code) {
    add(step.op, step.type, step.width, step.operands, step.immediate);
  }
  return key;
}

}  // namespace vkc::ir
