#pragma once

#include <memory>

#include "core/trace/tensor_library.h"

namespace vkc {

// Real PyTorch, reached through its Python interface. Imports `torch`.
std::unique_ptr<TensorLibrary> open_pytorch();

}  // namespace vkc
