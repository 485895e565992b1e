#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <optional>
#include <span>

#include "core/graph/dtype.h"
#include "core/trace/python.h"

struct DLPackExchangeAPI;

namespace vkc::bridge {

namespace nb = nanobind;

// The objects of PyTorch that the bridge uses. They live as long as the process.
struct Torch {
  Torch();

  nb::object module, core, helpers;
  nb::object tensor_type, parameter_type, size_type, device_type;
  // In the order of DType and of MemoryFormat.
  std::array<nb::object, 10> dtypes;
  std::array<nb::object, 4> memory_formats;
  nb::object cpu, strided;
  nb::object requires_grad, is_neg, is_inference;
  nb::object empty_strided, clone, increment_version, get_rng_state, set_rng_state;
  nb::object is_grad_enabled, set_grad_enabled, is_inference_mode_enabled;
  const DLPackExchangeAPI* exchange;
};

const Torch& torch();

inline nb::object to_object(DType dtype) { return torch().dtypes[static_cast<size_t>(dtype)]; }
std::optional<DType> to_dtype(nb::handle object);

inline nb::object read_attribute(nb::handle descriptor, PyObject* object) {
  return checked(Py_TYPE(descriptor.ptr())->tp_descr_get(descriptor.ptr(), object, nullptr));
}

// Where a tensor's elements are. Valid until the tensor changes shape or dies.
struct Memory {
  char* address;
  DType dtype;
  std::span<const int64_t> sizes;
  std::span<const int64_t> strides;

  // From the first element to the end of the last.
  size_t bytes() const;
  bool overlaps(const Memory& other) const;
};

// Nothing unless the tensor is strided, on the CPU, and of a dtype that graphs have.
std::optional<Memory> memory_of(PyObject* tensor);

}  // namespace vkc::bridge
