#pragma once

#include <cstdint>

namespace vkc {

// What a run does with a range of memory.
enum class Access : uint8_t {
  Read,
  Write,   // the kernels write every byte, before they read it
  Update,  // they read and write as they like; elements that they leave alone stay untouched
};

}  // namespace vkc
