#include "core/trace/bytecode/decoder.h"

#if PY_MINOR_VERSION >= 13

#include <opcode.h>

namespace vkc {

bool Decoder::translate_since_313(const Raw& raw) {
  constexpr int kClosure = 8;
  const int arg = raw.arg;
  switch (raw.opcode) {
    case LOAD_FAST_LOAD_FAST:
      load_local(arg >> 4);
      load_local(arg & 15);
      break;
    case STORE_FAST_LOAD_FAST:
      store_local(arg >> 4);
      load_local(arg & 15);
      break;
    case STORE_FAST_STORE_FAST:
      store_local(arg >> 4);
      store_local(arg & 15);
      break;
    case TO_BOOL: apply(known<"operator.truth">(), 1); break;
    case POP_JUMP_IF_TRUE: jump(Op::JumpIfIs, forward(raw), Py_True); break;
    case POP_JUMP_IF_FALSE: jump(Op::JumpUnlessIs, forward(raw), Py_True); break;
    case END_FOR: emit(Op::Pop); break;
    case COMPARE_OP:
      compare(arg >> 5);
      if ((arg & 16) != 0) apply(known<"operator.truth">(), 1);
      break;
    case CALL_KW: {
      PyObject* keywords = code_.instructions.back().operand;
      code_.instructions.pop_back();
      call(arg, keywords);
      break;
    }
    case CONVERT_VALUE: convert(arg); break;
    case FORMAT_SIMPLE: apply(known<"format">(), 1); break;
    case FORMAT_WITH_SPEC: apply(known<"format">(), 2); break;
    case MAKE_FUNCTION: {
      const Raw& next = raw_[current_ + 1];
      make_function(next.opcode == SET_FUNCTION_ATTRIBUTE && next.arg == kClosure);
      break;
    }
    case SET_FUNCTION_ATTRIBUTE:
      if (arg != kClosure) set_function_attribute(arg);
      break;
    default: return false;
  }
  return true;
}

}  // namespace vkc

#endif
