#pragma once

#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/kernel/builder.h"

// What the builder's source files share.
namespace vkc::ir {

struct Builder::State {
  struct Hash {
    size_t operator()(const Instruction& step) const;
  };

  KernelFeatures features;
  Kernel kernel;
  // The block of each instruction; block 0 is the kernel's body.
  std::vector<int> block_of;
  std::vector<bool> block_is_open = {true};
  std::vector<int> open_blocks = {0};
  std::unordered_map<Instruction, Id, Hash> pure;
  // The stored bits that a value was widened from, so that narrowing it again is free.
  std::unordered_map<Id, std::pair<DType, Value>> widened_from;
  // For each buffer, whether parts of its words are stored by atomics.
  std::vector<bool> stores_part_words;

  void open_block();
  void close_block();
  bool in_scope(Id id) const { return block_is_open[block_of[id]]; }
};

inline void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(std::string("kernel builder: ") + rule);
}

// One instruction whose result has the type of its first operand.
Value emit_like(Op op, Value x);
Value emit_like(Op op, Value a, Value b);

// Gives literals the type of the value beside them, and returns the builder.
Builder& unify(Value& a, Value& b);

// Between number types, with no care for floats out of range.
Value convert(Value x, Type type);

}  // namespace vkc::ir
