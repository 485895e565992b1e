#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <spirv/unified1/spirv.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace vkc::ir {

// The sections of a SPIR-V module, with its ids and its shared types and constants.
class SpirvModule {
 public:
  using Words = std::vector<uint32_t>;

  static void append(Words& section, spv::Op op, const Words& operands);
  // `words`, then `text` as a literal string.
  static Words with_string(Words words, std::string_view text);

  uint32_t new_id() { return next_id_++; }
  // Equal types and equal constants get one id.
  uint32_t type(spv::Op op, const Words& operands = {});
  uint32_t constant(spv::Op op, uint32_t type, const Words& operands = {});
  // A type that will be decorated, and so is not shared.
  uint32_t distinct_type(spv::Op op, Words operands);
  uint32_t pointer(spv::StorageClass storage, uint32_t pointee);
  uint32_t global(spv::StorageClass storage, uint32_t pointee);
  void decorate(const Words& operands) { append(decorations, spv::OpDecorate, operands); }

  Words assemble() const;

  std::set<spv::Capability> capabilities = {spv::CapabilityShader};
  std::set<std::string> extensions;
  Words preamble;  // imports, memory model, entry point, execution modes
  Words decorations;
  Words functions;

 private:
  uint32_t next_id_ = 1;
  Words globals_;
  std::map<std::pair<spv::Op, Words>, uint32_t> declared_;
};

}  // namespace vkc::ir
