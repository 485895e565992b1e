#include "core/trace/bytecode/jumps.h"

namespace vkc {
namespace {

// A chained comparison drops its middle operand on the way. `raise AssertionError` loads a global.
bool fails_assert(const Code& code, int32_t pc) {
  for (;;) {
    const Instruction& next = code.instructions[pc];
    if (next.op == Op::Pop) {
      ++pc;
    } else if (next.op == Op::Jump && next.arg > pc) {
      pc = next.arg;
    } else {
      return next.op == Op::Const && next.operand == PyExc_AssertionError;
    }
  }
}

// pytest turns an assert into an `if` whose body first explains it, in a variable of pytest's own.
bool explains_assert(const Code& code, int32_t jump) {
  const auto body = std::span(code.instructions).subspan(jump);
  const auto store = std::ranges::find(body, Op::Store, &Instruction::op);
  return store != body.end() && store->arg >= kFirstLocal && store->line <= body[0].line &&
         utf8(code.variables[store->arg - kFirstLocal]).starts_with("@py_format");
}

}  // namespace

bool jumps_on_truth(const Instruction& instruction) {
  return (instruction.op == Op::JumpIfIs || instruction.op == Op::JumpUnlessIs) &&
         instruction.operand == Py_True;
}

std::optional<bool> asserted_truth(const Code& code, int32_t pc) {
  const Instruction& jump = code.instructions[pc];
  if (!jumps_on_truth(jump)) return std::nullopt;
  const bool taken_if = jump.op == Op::JumpIfIs;
  if (fails_assert(code, jump.arg)) return !taken_if;
  if (fails_assert(code, pc + 1) || explains_assert(code, pc)) return taken_if;
  return std::nullopt;
}

}  // namespace vkc
