#include "python/builtin/exchange.h"

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>

#include <algorithm>

#include "python/bridge/dlpack_types.h"
#include "python/builtin/tensor.h"

namespace vkc::builtin {
namespace {

int describe_tensor(void* object, DLTensor* view) {
  if (!is_tensor(static_cast<PyObject*>(object))) {
    PyErr_SetString(PyExc_TypeError, "expected a tensor");
    return -1;
  }
  Elements& elements = as_tensor(static_cast<PyObject*>(object)).elements;
  *view = {.data = elements.memory().address,
           .device = {kDLCPU, 0},
           .ndim = static_cast<int32_t>(elements.sizes.size()),
           .dtype = bridge::to_dlpack(elements.dtype),
           .shape = elements.sizes.data(),
           .strides = elements.strides.data()};
  return 0;
}

// The bridge gives only new resident memory this way.
int adopt_tensor(DLManagedTensorVersioned* managed, void** result) {
  const DLTensor& view = managed->dl_tensor;
  Elements elements{
      .dtype = bridge::from_dlpack(view.dtype).value_or(DType::U8),
      .sizes = {view.shape, view.shape + view.ndim},
      .strides = {view.strides, view.strides + view.ndim},
      .storage = {static_cast<char*>(view.data), [managed](char*) { managed->deleter(managed); }},
      .is_resident = true};
  elements.capacity = static_cast<int64_t>(elements.memory().bytes());
  *result = make_tensor(bridge::torch().tensor_type, std::move(elements)).release().ptr();
  return 0;
}

nb::ndarray<> export_array(nb::handle tensor) {
  const Elements& elements = as_tensor(tensor).elements;
  const nb::capsule owner(new std::shared_ptr(lend(tensor)), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<void>*>(held);
  });
  const std::vector<size_t> sizes(elements.sizes.begin(), elements.sizes.end());
  const DLDataType type = bridge::to_dlpack(elements.dtype);
  return {elements.memory().address,
          sizes.size(),
          sizes.data(),
          owner,
          elements.strides.data(),
          {type.code, type.bits, type.lanes},
          nb::device::cpu::value};
}

// Takes whatever has the buffer protocol or DLPack.
nb::object import_array(nb::handle type, const nb::ndarray<nb::ro, nb::device::cpu>& array) {
  const std::optional<DType> dtype =
      bridge::from_dlpack({array.dtype().code, array.dtype().bits, array.dtype().lanes});
  if (!dtype) throw nb::type_error("the array's dtype is not in the built-in subset of PyTorch");
  Elements elements{*dtype};
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    elements.sizes.push_back(static_cast<int64_t>(array.shape(axis)));
    elements.strides.push_back(array.stride(axis));
    if (array.stride(axis) < 0)
      throw nb::value_error("the array has a negative stride; copy() it first");
  }
  elements.storage = {std::make_shared<nb::ndarray<nb::ro, nb::device::cpu>>(array),
                      static_cast<char*>(const_cast<void*>(array.data()))};
  elements.capacity = static_cast<int64_t>(elements.memory().bytes());
  return make_tensor(type, std::move(elements));
}

}  // namespace

void define_exchange(nb::module_& module) {
  // The bridge needs only these two functions.
  static DLPackExchangeAPI api{.header = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, nullptr},
                               .managed_tensor_to_py_object_no_sync = adopt_tensor,
                               .dltensor_from_py_object_no_sync = describe_tensor};
  module.attr("exchange_api") = checked(PyCapsule_New(&api, "dlpack_exchange_api", nullptr));
  module.def("export_array", export_array, nb::rv_policy::reference);
  module.def("import_array", import_array);
}

}  // namespace vkc::builtin
