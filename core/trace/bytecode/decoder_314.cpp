#include "core/trace/bytecode/decoder.h"

#if PY_MINOR_VERSION == 14

#include <opcode.h>

#include <array>

namespace vkc {

const bool Decoder::kEmptySlotFirst = false;

bool Decoder::translate_versioned(const Raw& raw) {
  const int arg = raw.arg;
  switch (raw.opcode) {
    case NOT_TAKEN: break;
    case POP_ITER: emit(Op::Pop); break;
    case LOAD_SMALL_INT: integer(arg); break;
    case LOAD_FAST_BORROW: load_local(arg); break;
    case LOAD_FAST_BORROW_LOAD_FAST_BORROW:
      load_local(arg >> 4);
      load_local(arg & 15);
      break;
    case LOAD_COMMON_CONSTANT:
      constant(std::array{PyExc_AssertionError, PyExc_NotImplementedError, known<"tuple">(),
                          known<"all">(), known<"any">()}
                   .at(arg));
      break;
    case BINARY_OP:
      if (arg != NB_SUBSCR) return false;
      apply(known<"operator.getitem">(), 2);
      break;
    case CALL_FUNCTION_EX:
      // With no keywords, their slot was filled just before.
      if (raw_[current_ - 1].opcode == PUSH_NULL) code_.instructions.back().operand = Py_None;
      apply(known<"intrinsics.call_spread">(), 4);
      break;
    case LOAD_SPECIAL:
      if (arg > 1) return false;  // of `async with`
      constant(arg == 0 ? interned<"__enter__">() : interned<"__exit__">());
      apply(known<"instructions.context_method">(), 2);
      constant(absent());
      break;
    case WITH_EXCEPT_START: exit_with_exception(5); break;
    default: return translate_since_313(raw);
  }
  return true;
}

}  // namespace vkc

#endif
