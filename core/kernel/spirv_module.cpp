#include "core/kernel/spirv_module.h"

namespace vkc::ir {

void SpirvModule::append(Words& section, spv::Op op, const Words& operands) {
  section.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

SpirvModule::Words SpirvModule::with_string(Words words, std::string_view text) {
  const size_t start = words.size();
  words.resize(start + text.size() / 4 + 1);
  for (size_t i = 0; i < text.size(); ++i) {
    words[start + i / 4] |= uint32_t{static_cast<uint8_t>(text[i])} << i % 4 * 8;
  }
  return words;
}

uint32_t SpirvModule::distinct_type(spv::Op op, Words operands) {
  operands.insert(operands.begin(), new_id());
  append(globals_, op, operands);
  return operands[0];
}

uint32_t SpirvModule::type(spv::Op op, const Words& operands) {
  uint32_t& id = declared_[{op, operands}];
  if (id == 0) id = distinct_type(op, operands);
  return id;
}

uint32_t SpirvModule::constant(spv::Op op, uint32_t type, const Words& operands) {
  Words words = {type, 0};
  words.insert(words.end(), operands.begin(), operands.end());
  uint32_t& id = declared_[{op, words}];
  if (id == 0) {
    words[1] = id = new_id();
    append(globals_, op, words);
  }
  return id;
}

uint32_t SpirvModule::pointer(spv::StorageClass storage, uint32_t pointee) {
  return type(spv::OpTypePointer, {storage, pointee});
}

uint32_t SpirvModule::global(spv::StorageClass storage, uint32_t pointee) {
  const uint32_t pointer_type = pointer(storage, pointee);
  const uint32_t id = new_id();
  append(globals_, spv::OpVariable, {pointer_type, id, storage});
  return id;
}

SpirvModule::Words SpirvModule::assemble() const {
  constexpr uint32_t kVersion1_3 = 0x00010300;
  Words words = {spv::MagicNumber, kVersion1_3, 0, next_id_, 0};
  for (const spv::Capability capability : capabilities) {
    append(words, spv::OpCapability, {capability});
  }
  for (const std::string& name : extensions) append(words, spv::OpExtension, with_string({}, name));
  for (const Words* section : {&preamble, &decorations, &globals_, &functions}) {
    words.insert(words.end(), section->begin(), section->end());
  }
  return words;
}

}  // namespace vkc::ir
