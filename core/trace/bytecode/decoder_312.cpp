#include "core/trace/bytecode/decoder.h"

#if PY_MINOR_VERSION == 12

#include <opcode.h>

namespace vkc {

const bool Decoder::kEmptySlotFirst = true;

bool Decoder::translate_versioned(const Raw& raw) {
  const int arg = raw.arg;
  switch (raw.opcode) {
    case LOAD_CLOSURE: load_local(arg); break;
    case POP_JUMP_IF_TRUE:
    case POP_JUMP_IF_FALSE:
      apply(known<"operator.truth">(), 1);
      jump(raw.opcode == POP_JUMP_IF_TRUE ? Op::JumpIfIs : Op::JumpUnlessIs, forward(raw), Py_True);
      break;
    case END_FOR:
      emit(Op::Pop);
      emit(Op::Pop);
      break;
    case COMPARE_OP: compare(arg >> 4); break;
    case KW_NAMES:
      ++current_;
      call(raw_[current_].arg, constant_at(arg));
      std::fill(&index_at_[raw.end / 2], &index_at_[raw_[current_].end / 2],
                index_at_[raw.start / 2]);
      break;
    case FORMAT_VALUE: {
      const bool has_spec = (arg & 4) != 0;
      if ((arg & 3) != 0) {
        if (has_spec) emit(Op::Swap, 2);
        convert(arg & 3);
        if (has_spec) emit(Op::Swap, 2);
      }
      apply(known<"format">(), has_spec ? 2 : 1);
      break;
    }
    case MAKE_FUNCTION:
      make_function((arg & 8) != 0);
      for (int flag : {4, 2, 1}) {
        if ((arg & flag) != 0) set_function_attribute(flag);
      }
      break;
    default: return translate_until_313(raw);
  }
  return true;
}

}  // namespace vkc

#endif
