#include "core/trace/bytecode/decoder.h"

#if PY_MINOR_VERSION == 13

namespace vkc {

const bool Decoder::kEmptySlotFirst = false;

bool Decoder::translate_versioned(const Raw& raw) {
  return translate_since_313(raw) || translate_until_313(raw);
}

}  // namespace vkc

#endif
