#pragma once

// Tensors that stay on a device. Each has real host memory too, so PyTorch's views, strides and
// overlap checks work as they are, but only one side need be current. All of this needs the GIL.

#include <memory>
#include <optional>
#include <span>

#include "core/device/device.h"
#include "core/passes/program.h"
#include "python/bridge/torch_api.h"

namespace vkc::bridge {

PyTypeObject* resident_type();
bool is_resident(PyObject* tensor);

// Makes the device's copy current, notes a write, and gives where the first element is. Gives
// nothing, with the host's copy current instead, if the tensor is empty, is another device's, or
// shares its memory with the host for now. Ask again for each stage.
std::optional<BufferRange> use_on(const Device& device, PyObject* tensor, Access access);
// Makes the host's copy of the tensor's elements current, and notes a write.
void use_on_host(PyObject* tensor, Access access);

// Uninitialised.
nb::object allocate_resident(const std::shared_ptr<Device>& device, DType dtype,
                             std::span<const int64_t> sizes, std::span<const int64_t> strides);

// Drawn from PyTorch's default generator, so that seeding and restoring it cover the device too.
int64_t next_seed();

// Keeps other threads from moving resident memory between the sides. Whoever writes to existing
// resident memory without the GIL holds one, from `use_on` until the write is done. They nest.
class TransferLock {
 public:
  TransferLock();
  ~TransferLock();
  TransferLock(const TransferLock&) = delete;
  TransferLock& operator=(const TransferLock&) = delete;
};

}  // namespace vkc::bridge
