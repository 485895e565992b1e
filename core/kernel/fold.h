#pragma once

#include <span>

#include "core/kernel/builder.h"

namespace vkc::ir {

// A simpler value that equals the pure instruction on every input, or one that does not exist.
Value fold(Builder& builder, Op op, Type type, std::span<const Value> operands);

}  // namespace vkc::ir
