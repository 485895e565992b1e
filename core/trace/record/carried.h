#pragma once

// The values that leave a branch, or go round a loop, taken apart into the tensors of a subgraph.

#include "core/trace/record/recorder.h"

namespace vkc {

struct Carried {
  // A Python number travels as a tensor with no dimensions. Anything Fixed does not travel, so it
  // has to be the same on every path.
  enum class Kind : uint8_t { Tensor, Number, Container, Fixed };

  Kind kind;
  Value* value;
  PyTypeObject* type = nullptr;
  TensorId tensor{};
  // A container's items, then its attributes. Only a sequence's items have no key.
  std::vector<Carried> children;
  size_t item_count = 0;
  Value* key = nullptr;
};

// Thrown for an object that exists only inside the branch, and cannot be taken apart.
struct CannotCarry {
  std::string what;
};

// Call inside the subgraph, if any, that `value` belongs to.
Carried take_apart(Recorder& r, Value* value);
std::vector<TensorId> tensors_of(const Carried& carried);

// "structure", "dtype", "rank", "size" or "value". Empty if both can be one result.
std::string_view difference(Recorder& r, const Carried& a, const Carried& b, bool compare_sizes);

// A value like `like`, made from `tensors`. Parts that `other` shares with it are kept as they are.
Value* put_together(Recorder& r, const Carried& like, const Carried* other,
                    std::span<const TensorId> tensors);

// As in "(float32[4], {'n': int})".
std::string describe(Recorder& r, const Carried& carried);

}  // namespace vkc
