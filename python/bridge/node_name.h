#pragma once

#include "python/bridge/gradient_node.h"

namespace vkc::bridge {

// A printed tensor shows the name of its last op's node. This gives its autocast dtype and a Python
// function that makes its call on zeros, so that PyTorch can say the name if it is ever wanted.
nb::object name_finder(const Tracked& tensor, const ops::Builder& builder);

}  // namespace vkc::bridge
