#include "python/bridge/torch_api.h"

#include <algorithm>
#include <string>

#include "python/bridge/dlpack_types.h"

namespace vkc::bridge {

Torch::Torch()
    : module(nb::module_::import_("torch")),
      core(module.attr("_C")),
      helpers(nb::module_::import_("vkcompile._host_ops")),
      tensor_type(module.attr("Tensor")),
      parameter_type(module.attr("nn").attr("Parameter")),
      size_type(module.attr("Size")),
      device_type(module.attr("device")),
      memory_formats{module.attr("preserve_format"), module.attr("contiguous_format"),
                     module.attr("channels_last"), module.attr("channels_last_3d")},
      cpu(device_type("cpu")),
      strided(module.attr("strided")),
      requires_grad(core.attr("TensorBase").attr("requires_grad")),
      is_neg(core.attr("TensorBase").attr("is_neg")),
      is_inference(core.attr("TensorBase").attr("is_inference")),
      empty_strided(core.attr("_VariableFunctions").attr("empty_strided")),
      clone(core.attr("TensorBase").attr("clone")),
      increment_version(core.attr("_increment_version")),
      get_rng_state(module.attr("default_generator").attr("get_state")),
      set_rng_state(module.attr("default_generator").attr("set_state")),
      is_grad_enabled(core.attr("is_grad_enabled")),
      set_grad_enabled(core.attr("_set_grad_enabled")),
      is_inference_mode_enabled(core.attr("is_inference_mode_enabled")),
      exchange(static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(
          tensor_type.attr("__dlpack_c_exchange_api__").ptr(), "dlpack_exchange_api"))) {
  if (exchange == nullptr) throw nb::python_error();
  for (size_t i = 0; i < dtypes.size(); ++i) {
    dtypes[i] = module.attr(std::string(name(static_cast<DType>(i))).c_str());
  }
}

const Torch& torch() {
  // Guarded by the GIL. A static initializer's own lock could deadlock with it during the imports.
  static const Torch* instance = nullptr;
  if (instance == nullptr) instance = new Torch();
  return *instance;
}

std::optional<DType> to_dtype(nb::handle object) {
  const auto& dtypes = torch().dtypes;
  const auto found = std::ranges::find(dtypes, object.ptr(), &nb::object::ptr);
  if (found == dtypes.end()) return std::nullopt;
  return static_cast<DType>(found - dtypes.begin());
}

size_t Memory::bytes() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0) return 0;
    last += (sizes[axis] - 1) * strides[axis];
  }
  return static_cast<size_t>(last + 1) * byte_size(dtype);
}

bool Memory::overlaps(const Memory& other) const {
  return std::max(address, other.address) <
         std::min(address + bytes(), other.address + other.bytes());
}

std::optional<Memory> memory_of(PyObject* tensor) {
  DLTensor view;
  if (torch().exchange->dltensor_from_py_object_no_sync(tensor, &view) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = from_dlpack(view.dtype);
  if (view.device.device_type != kDLCPU || !dtype) return std::nullopt;
  const auto rank = static_cast<size_t>(view.ndim);
  const Memory memory{static_cast<char*>(view.data) + view.byte_offset,
                      *dtype,
                      {view.shape, rank},
                      {view.strides, rank}};
  // Wrappers and PyTorch's symbolic zeros have sizes but no memory.
  if (view.data == nullptr && memory.bytes() != 0) return std::nullopt;
  return memory;
}

}  // namespace vkc::bridge
