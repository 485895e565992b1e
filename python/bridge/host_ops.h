#pragma once

#include "core/ops/op_table.h"
#include "core/trace/tensor_library.h"

namespace vkc::bridge {

// Records an op that the table does not cover, with the result that PyTorch's meta device
// predicts. `reads` are the tensors among its arguments. Throws ops::Refusal unless the op is pure
// or writes to its first argument alone.
ops::Arg predict_host_op(const LibraryCall& call, std::string_view name,
                         const std::vector<int>& reads, std::string reason, ops::Builder& builder);

}  // namespace vkc::bridge
