#pragma once

// The built-in torch's tensor: host memory, a layout, and autograd's fields.

#include <memory>
#include <vector>

#include "python/bridge/torch_api.h"

namespace vkc::builtin {

using Sizes = std::vector<int64_t>;

struct Elements {
  // New memory, which holds zeros.
  static Elements allocate(DType dtype, Sizes sizes, Sizes strides);

  bridge::Memory memory() const { return {storage.get() + offset, dtype, sizes, strides}; }
  // As `Memory::bytes`, for sizes that may overflow it.
  double reach() const;

  DType dtype = DType::F32;
  Sizes sizes;
  Sizes strides;
  std::shared_ptr<char> storage;
  // Both in bytes.
  int64_t capacity = 0;
  int64_t offset = 0;
  // The memory is the host's side of a ResidentStorage, and may be stale.
  bool is_resident = false;
  // Counts writes. Views share it.
  std::shared_ptr<int64_t> version = std::make_shared<int64_t>();
};

// What autograd lets a program do to a view. torch/autograd/_history.py has the same numbers.
enum class ViewKind : int { Plain, MadeWithoutGrad, OneOfSeveral };  // NOLINT(*-enum-size)

// Python reads and writes these directly. The objects are None until they are set.
struct History {
  PyObject* node;
  PyObject* viewed;
  PyObject* gradient;
  PyObject* accumulator;
  // The version at which a view's node was right.
  long long node_version;
  int output_number;
  ViewKind view_kind;
  bool wants_gradient;
};

struct TensorObject {
  PyObject head;
  History history;
  Elements elements;
};

// torch._C.TensorBase
PyTypeObject* tensor_base();
inline bool is_tensor(nb::handle object) { return PyObject_TypeCheck(object.ptr(), tensor_base()); }
// Throws TypeError for anything else.
TensorObject& as_tensor(nb::handle object);
bool requires_grad(const TensorObject& tensor);

nb::object make_tensor(nb::handle type, Elements elements);
// The same values and strides, in new host memory.
Elements copy_to_host(nb::handle tensor);
// For code that reads and writes the memory unseen. It stays current while the result lives.
std::shared_ptr<void> lend(nb::handle tensor);

}  // namespace vkc::builtin
