#pragma once

#include <array>

#include "core/trace/record/recorder.h"

namespace vkc {

// A ring of the last CPython instructions traced. Noting one only copies pointers.
class RecentInstructions {
 public:
  void note(const Stack<Value*>& stack) {
    const Frame& frame = stack.frames.back();
    const Instruction& now = frame.instruction();
    if (frame.code->origin == Origin::Engine) return;
    // A segment may begin part of the way through an instruction.
    if (count_ > 0 && frame.pc > 0 && (&now)[-1].offset == now.offset) return;
    Record& record = ring_[count_++ % ring_.size()];
    record.frame = frame;
    record.depth = stack.slots.size() - frame.base - frame.code->stack_base();
    const auto shown = static_cast<ptrdiff_t>(std::min(record.depth, record.top.size()));
    std::copy(stack.slots.end() - shown, stack.slots.end(), record.top.begin());
  }

  std::vector<TracedInstruction> describe(const Recorder& r) const {
    std::vector<TracedInstruction> traced;
    std::unordered_map<Value*, std::string> texts;
    for (size_t i = count_ - std::min(count_, ring_.size()); i < count_; ++i) {
      const Record& record = ring_[i % ring_.size()];
      const Instruction& instruction = record.frame.instruction();
      traced.push_back({record.frame.code, instruction.offset, instruction.line});
      if (record.depth > record.top.size()) traced.back().stack.emplace_back("...");
      for (Value* value : std::span(record.top).first(std::min(record.depth, record.top.size()))) {
        std::string& text = texts[value];
        if (text.empty()) text = value->ptr() == absent() ? "NULL" : r.describe(value);
        traced.back().stack.push_back(text);
      }
    }
    return traced;
  }

 private:
  struct Record {
    Frame frame;
    size_t depth;
    std::array<Value*, 8> top;
  };

  std::array<Record, 20> ring_{};
  size_t count_ = 0;
};

}  // namespace vkc
