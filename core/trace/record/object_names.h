#pragma once

#include "core/trace/record/recorder.h"

namespace vkc {

// What the live frames call an object, or its entry `key`, as in "`self.count`". For error texts:
// it adds no guard.
std::string name_of(Recorder& r, Value* object, Value* key = nullptr);

}  // namespace vkc
