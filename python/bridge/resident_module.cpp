#include "python/bridge/resident_module.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>

#include <cstring>

#include "core/ops/op_table.h"
#include "python/bridge/resident.h"
#include "python/bridge/resident_tensor.h"

namespace vkc::bridge {
namespace {

using namespace nb::literals;

// `plain` has no gaps in memory. Its bytes go to the device now, or else when it needs them.
nb::object copy_of(const std::shared_ptr<Device>& device, nb::handle plain, bool now) {
  const DLTensor layout = layout_of(plain.ptr());
  nb::object copy = allocate_resident(device, layout);
  const Location location = locate(copy.ptr());
  if (location.bytes == 0) return copy;
  const std::byte* data = static_cast<const std::byte*>(layout.data) + layout.byte_offset;
  if (now) {
    device->write(location.storage->use_on_device(Access::Write), 0, {data, location.bytes});
    resident_totals().uploaded_bytes += location.bytes;
  } else {
    location.storage->use_on_host(Access::Write);
    std::memcpy(location.storage->host(), data, location.bytes);
  }
  return copy;
}

}  // namespace

void define_resident(nb::module_& module) {
  nb::class_<Device>(module, "Device").def_prop_ro("allocated_bytes", &Device::allocated_bytes);
  module.def("has_op", [](std::string_view name, bool is_method) {
    return ops::op_table().find(name, is_method) != nullptr;
  });
  module.def("device_of", [](nb::handle tensor) {
    const ResidentStorage* storage = locate(tensor.ptr()).storage;
    return storage != nullptr ? storage->device() : nullptr;
  });
  module.def("allocate_like", [](const std::shared_ptr<Device>& device, nb::handle plain) {
    return allocate_resident(device, layout_of(plain.ptr()));
  });
  module.def("copy_of", copy_of, "device"_a, "plain"_a, "now"_a);
  module.def("use_on_host", [](nb::handle tensor, bool writes) {
    use_on_host(tensor.ptr(), writes ? Access::Update : Access::Read);
  });
  module.def("lend", [](nb::handle tensor) { return lend(*locate(tensor.ptr()).storage); });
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
    return nb::make_tuple(totals.storages.load(), totals.bytes.load(), totals.uploaded_bytes.load(),
                          totals.downloaded_bytes.load());
  });
}

}  // namespace vkc::bridge
