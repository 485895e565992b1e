#pragma once

#include <optional>

#include "core/trace/bytecode/code.h"

namespace vkc {

// Whether the instruction is a jump that depends on the truth of a value.
bool jumps_on_truth(const Instruction& instruction);

// If the instruction at `pc` is such a jump in an `assert`, and one of its ways fails the assert:
// the truth that takes the other way.
std::optional<bool> asserted_truth(const Code& code, int32_t pc);

}  // namespace vkc
