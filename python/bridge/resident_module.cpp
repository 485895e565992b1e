#include "python/bridge/resident_module.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "core/ops/op_table.h"
#include "python/bridge/resident.h"
#include "python/bridge/resident_op.h"
#include "python/bridge/resident_tensor.h"

namespace vkc::bridge {
namespace {

using namespace nb::literals;

// Copies between a plain tensor and a resident one in one transfer, if their bytes correspond.
bool transfer(nb::handle target, nb::handle source) {
  const std::optional<Memory> to = memory_of(target.ptr());
  const std::optional<Memory> from = memory_of(source.ptr());
  if (!to || !from || to->dtype != from->dtype || !std::ranges::equal(to->sizes, from->sizes) ||
      !std::ranges::equal(to->strides, from->strides)) {
    return false;
  }
  const TransferLock lock;
  const bool uploads = is_resident(target.ptr());
  const Location place = locate((uploads ? target : source).ptr());
  if (!place.is_whole || place.storage->is_on_loan()) return false;
  if (uploads) {
    place.storage->overwrite(reinterpret_cast<const std::byte*>(from->address));
  } else {
    place.storage->copy_to(reinterpret_cast<std::byte*>(to->address));
  }
  return true;
}

// Brings the element to the host, and then does what the slot does for any tensor.
template <auto Slot, auto Failure>
auto fetch_and_convert(PyObject* tensor) {
  const auto convert = as_type(torch().tensor_type.ptr())->tp_as_number->*Slot;
  try {
    use_on_host(tensor, Access::Read);
    return convert(tensor);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return decltype(convert(tensor)){Failure};
}

// `torch.tensor([x, y])` converts its items with dispatch switched off. Slots are replaced rather
// than methods, so that the tracer still finds PyTorch's own.
void fetch_before_conversions(nb::handle type) {
  PyNumberMethods& slots = *as_type(type.ptr())->tp_as_number;
  slots.nb_float = fetch_and_convert<&PyNumberMethods::nb_float, nullptr>;
  slots.nb_int = fetch_and_convert<&PyNumberMethods::nb_int, nullptr>;
  slots.nb_index = fetch_and_convert<&PyNumberMethods::nb_index, nullptr>;
  slots.nb_bool = fetch_and_convert<&PyNumberMethods::nb_bool, -1>;
}

void define_memory(nb::module_& module) {
  module.def("device_of", [](nb::handle tensor) {
    const ResidentStorage* storage = locate(tensor.ptr()).storage;
    return storage != nullptr ? storage->device() : nullptr;
  });
  module.def("allocate_like", [](const std::shared_ptr<Device>& device, nb::handle plain) {
    return allocate_resident(device, layout_of(plain.ptr()));
  });
  module.def("transfer", transfer);
  module.def("fetch_before_conversions", fetch_before_conversions);
  module.def(
      "use_on_host",
      [](nb::handle tensor, bool writes) {
        use_on_host(tensor.ptr(), writes ? Access::Update : Access::Read);
      },
      "tensor"_a, "writes"_a);
  module.def("lend", [](nb::handle tensor) {
    ResidentStorage* storage = locate(tensor.ptr()).storage;
    return storage != nullptr ? lend(*storage) : nb::none();
  });
  module.def("lend_for_good", [](nb::handle tensor) {
    const TransferLock lock;
    if (ResidentStorage* storage = locate(tensor.ptr()).storage) storage->begin_loan();
  });
  module.def("with_transfer_lock", [](nb::handle function, const nb::args& args) {
    const TransferLock lock;
    return function(*args);
  });
  module.def("resident_totals", [] {
    const ResidentTotals& totals = resident_totals();
    return nb::make_tuple(totals.bytes.load(), totals.uploaded_bytes.load(),
                          totals.downloaded_bytes.load());
  });
}

}  // namespace

void define_resident(nb::module_& module, TensorLibrary& (*library)()) {
  nb::class_<Device>(module, "Device").def_prop_ro("allocated_bytes", &Device::allocated_bytes);
  define_memory(module);
  module.def("has_op",
             [](std::string_view name) { return ops::op_table().find(name, true) != nullptr; });
  module.def("run_op", [library](const std::shared_ptr<Device>& device, nb::handle callee,
                                 const nb::tuple& args, const nb::dict& kwargs) {
    return run_op(library(), device, callee, args, kwargs);
  });
}

}  // namespace vkc::bridge
