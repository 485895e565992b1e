#include "core/trace/bytecode/decoder.h"

#if PY_MINOR_VERSION <= 13

#include <opcode.h>

namespace vkc {

bool Decoder::translate_until_313(const Raw& raw) {
  const int arg = raw.arg;
  switch (raw.opcode) {
    case LOAD_ASSERTION_ERROR: constant(PyExc_AssertionError); break;
    case BINARY_SUBSCR: apply(known<"operator.getitem">(), 2); break;
    case BUILD_CONST_KEY_MAP: apply(known<"instructions.build_keyed_dict">(), arg + 1); break;
    case CALL_FUNCTION_EX:
      if ((arg & 1) == 0) constant(Py_None);
      apply(known<"intrinsics.call_spread">(), 4);
      break;
    case RETURN_CONST:
      constant(constant_at(arg));
      leave();
      break;
    case BEFORE_WITH:
      apply(known<"instructions.context_methods">(), 1);
      emit(Op::Spread, 2);
      apply(known<"operator.call">(), 1);
      break;
    case WITH_EXCEPT_START: exit_with_exception(4); break;
    default: return false;
  }
  return true;
}

}  // namespace vkc

#endif
