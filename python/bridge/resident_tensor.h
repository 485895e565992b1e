#pragma once

// Between PyTorch's tensors and resident storages.

#include <dlpack/dlpack.h>

#include "python/bridge/resident_storage.h"
#include "python/bridge/torch_api.h"

namespace vkc::bridge {

// Unlike `memory_of`, this takes any dtype. Valid until the tensor changes shape or dies.
DLTensor layout_of(PyObject* tensor);
// From the first element to the end of the last.
size_t extent_of(const DLTensor& layout);

// Where in its storage a tensor lies.
struct Location {
  // Null if the tensor's memory is the host's own.
  ResidentStorage* storage = nullptr;
  size_t offset = 0;
  size_t bytes = 0;
  bool is_whole = false;
};

Location locate(PyObject* tensor);

// A resident tensor with new memory, and the sizes, strides and dtype of `layout`.
nb::object allocate_resident(const std::shared_ptr<Device>& device, DLTensor layout);

// A plain tensor of all the storage's bytes. The loan lasts as long as its memory is referred to.
nb::object lend(ResidentStorage& storage);

}  // namespace vkc::bridge
