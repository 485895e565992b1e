#include "python/bridge/resident.h"

#include <mutex>

#include "python/bridge/dlpack_types.h"
#include "python/bridge/resident_tensor.h"

namespace vkc::bridge {
namespace {

// What PyTorch holds of a storage.
struct Holder {
  DLManagedTensorVersioned managed{};
  std::shared_ptr<ResidentStorage> storage;
  bool is_loan = false;

  ~Holder() {
    if (is_loan) storage->end_loan();
  }
};

nb::object plain_tensor(std::unique_ptr<Holder> holder, const DLTensor& layout) {
  DLManagedTensorVersioned& managed = holder->managed;
  managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed.dl_tensor = layout;
  managed.dl_tensor.data = holder->storage->host();
  managed.dl_tensor.byte_offset = 0;
  managed.dl_tensor.device = {kDLCPU, 0};
  managed.deleter = [](DLManagedTensorVersioned* self) {
    delete static_cast<Holder*>(self->manager_ctx);
  };
  managed.manager_ctx = holder.release();
  void* tensor = nullptr;
  torch().exchange->managed_tensor_to_py_object_no_sync(&managed, &tensor);
  return checked(static_cast<PyObject*>(tensor));
}

size_t element_bytes(const DLTensor& layout) { return layout.dtype.bits * layout.dtype.lanes / 8; }

// To a storage, overwriting a part of it is an update.
Access whole_access(const Location& location, Access access) {
  return access == Access::Write && !location.is_whole ? Access::Update : access;
}

std::recursive_mutex& transfer_mutex() {
  static auto* const mutex = new std::recursive_mutex;
  return *mutex;
}

}  // namespace

TransferLock::TransferLock() {
  if (transfer_mutex().try_lock()) return;
  const nb::gil_scoped_release released;
  transfer_mutex().lock();
}

TransferLock::~TransferLock() { transfer_mutex().unlock(); }

PyTypeObject* resident_type() {
  static PyTypeObject* type = nullptr;
  if (type == nullptr) {
    nb::object found = nb::module_::import_("vkcompile._resident").attr("DeviceTensor");
    type = as_type(found.release().ptr());
  }
  return type;
}

bool is_resident(PyObject* tensor) {
  // In the built-in torch, the memory alone decides.
  if (resident_type() != as_type(torch().tensor_type.ptr()))
    return Py_TYPE(tensor) == resident_type();
  return PyObject_TypeCheck(tensor, resident_type()) && locate(tensor).storage != nullptr;
}

DLTensor layout_of(PyObject* tensor) {
  DLTensor layout;
  if (torch().exchange->dltensor_from_py_object_no_sync(tensor, &layout) != 0)
    throw nb::python_error();
  return layout;
}

size_t extent_of(const DLTensor& layout) {
  int64_t last = 0;
  for (int axis = 0; axis < layout.ndim; ++axis) {
    if (layout.shape[axis] == 0) return 0;
    last += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  return static_cast<size_t>(last + 1) * element_bytes(layout);
}

Location locate(PyObject* tensor) {
  const DLTensor layout = layout_of(tensor);
  ResidentStorage* storage = ResidentStorage::find(layout.data);
  if (storage == nullptr) return {};
  size_t dense_bytes = element_bytes(layout);
  for (int axis = 0; axis < layout.ndim; ++axis) dense_bytes *= layout.shape[axis];
  const size_t offset = static_cast<std::byte*>(layout.data) - storage->host() + layout.byte_offset;
  const size_t bytes = extent_of(layout);
  return {storage, offset, bytes, bytes == storage->bytes() && bytes == dense_bytes};
}

std::optional<BufferRange> use_on(const Device& device, PyObject* tensor, Access access) {
  const TransferLock lock;
  const Location location = locate(tensor);
  if (location.bytes == 0) return std::nullopt;
  ResidentStorage& storage = *location.storage;
  if (storage.device().get() == &device && !storage.is_on_loan())
    return BufferRange{&storage.use_on_device(whole_access(location, access)), location.offset};
  use_on_host(tensor, access);
  return std::nullopt;
}

void use_on_host(PyObject* tensor, Access access) {
  const TransferLock lock;
  const Location location = locate(tensor);
  if (location.bytes == 0) return;
  if (access == Access::Read) {
    location.storage->read_on_host(location.offset, location.bytes);
  } else {
    location.storage->use_on_host(whole_access(location, access));
  }
}

nb::object allocate_resident(const std::shared_ptr<Device>& device, DLTensor layout) {
  static PyObject* make_subclass = nullptr;
  if (make_subclass == nullptr)
    make_subclass = nb::getattr(torch().tensor_type, "_make_subclass").release().ptr();
  auto holder = std::make_unique<Holder>();
  holder->storage = std::make_shared<ResidentStorage>(device, extent_of(layout));
  const nb::object plain = plain_tensor(std::move(holder), layout);
  PyObject* const arguments[] = {as_object(resident_type()), plain.ptr()};
  return checked(PyObject_Vectorcall(make_subclass, arguments, 2, nullptr));
}

nb::object allocate_resident(const std::shared_ptr<Device>& device, DType dtype,
                             std::span<const int64_t> sizes, std::span<const int64_t> strides) {
  // DLPack's fields are not const, but PyTorch only copies them.
  return allocate_resident(device, {.ndim = static_cast<int32_t>(sizes.size()),
                                    .dtype = to_dlpack(dtype),
                                    .shape = const_cast<int64_t*>(sizes.data()),
                                    .strides = const_cast<int64_t*>(strides.data())});
}

nb::object lend(ResidentStorage& storage) {
  const TransferLock lock;
  auto holder = std::make_unique<Holder>();
  holder->storage = storage.shared_from_this();
  storage.begin_loan();
  holder->is_loan = true;
  auto size = static_cast<int64_t>(storage.bytes());
  int64_t stride = 1;
  return plain_tensor(
      std::move(holder),
      {.ndim = 1, .dtype = to_dlpack(DType::U8), .shape = &size, .strides = &stride});
}

int64_t next_seed() {
  return nb::cast<int64_t>(nb::module_::import_("vkcompile._resident").attr("next_seed")());
}

}  // namespace vkc::bridge
