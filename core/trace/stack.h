#pragma once

#include <span>
#include <vector>

#include "core/trace/bytecode/code.h"

namespace vkc {

// Where one frame stands. A caller stands at the call that it is waiting for.
struct Frame {
  const Code* code;
  int32_t pc;
  // Its first slot in the stack.
  uint32_t base;

  const Instruction& instruction() const { return code->instructions[pc]; }
  bool operator==(const Frame&) const = default;
};

// The live frames of one compiled call. A slot is a real object, or a Value while recording.
template <class Slot>
struct Stack {
  std::vector<Frame> frames;
  std::vector<Slot> slots;

  void push(const Code& code, int32_t pc, std::span<const Slot> contents) {
    frames.push_back({&code, pc, static_cast<uint32_t>(slots.size())});
    slots.insert(slots.end(), contents.begin(), contents.end());
  }
};

using RealStack = Stack<nb::object>;

// The frame that reports point at: the innermost of the user's, or failing that of a library's.
inline const Frame* reported_frame(std::span<const Frame> frames) {
  const Frame* best = nullptr;
  for (size_t i = frames.size(); i-- > 0;) {
    if (frames[i].code->origin == Origin::User) return &frames[i];
    if (frames[i].code->origin == Origin::Library && best == nullptr) best = &frames[i];
  }
  return best;
}

}  // namespace vkc
