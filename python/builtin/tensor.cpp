#include "python/builtin/tensor.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>

#include "python/bridge/resident.h"
#include "python/bridge/resident_storage.h"

namespace vkc::builtin {
namespace {

TensorObject& unchecked(PyObject* object) { return *reinterpret_cast<TensorObject*>(object); }

std::array<PyObject**, 4> references(PyObject* self) {
  History& history = unchecked(self).history;
  return {&history.node, &history.viewed, &history.gradient, &history.accumulator};
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  for (PyObject** field : references(self)) Py_VISIT(*field);
  return 0;
}

int clear(PyObject* self) {
  for (PyObject** field : references(self)) Py_XSETREF(*field, Py_NewRef(Py_None));
  return 0;
}

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  for (PyObject** field : references(self)) Py_CLEAR(*field);
  unchecked(self).elements.~Elements();
  type->tp_free(self);
  Py_DECREF(type);
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  // In the order of DType.
  static constexpr const char* formats[] = {"?", "B", "b", "h", "i", "q", "e", nullptr, "f", "d"};
  const Elements& elements = unchecked(self).elements;
  const char* format = formats[static_cast<int>(elements.dtype)];
  const auto refuse = [view](const char* reason) {
    view->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, reason);
    return -1;
  };
  if (format == nullptr) return refuse("the buffer protocol has no bfloat16");
  if (requires_grad(unchecked(self))) return refuse("the tensor requires grad; detach() it first");

  // The tensor may get other memory and sizes while the buffer is in use.
  struct Loan {
    std::shared_ptr<void> memory;
    std::vector<Py_ssize_t> sizes, strides;
  };
  auto loan = std::make_unique<Loan>();
  try {
    loan->memory = lend(self);
  } catch (const std::exception& error) {
    return refuse(error.what());
  }
  const int item = byte_size(elements.dtype);
  Py_ssize_t length = item;
  for (size_t axis = 0; axis < elements.sizes.size(); ++axis) {
    length *= loan->sizes.emplace_back(elements.sizes[axis]);
    loan->strides.emplace_back(elements.strides[axis] * item);
  }
  *view = {.buf = elements.memory().address,
           .len = length,
           .itemsize = item,
           .ndim = static_cast<int>(elements.sizes.size()),
           .format = (flags & PyBUF_FORMAT) != 0 ? const_cast<char*>(format) : nullptr,
           .shape = loan->sizes.data(),
           .strides = loan->strides.data()};
  const auto asks = [flags](int request) { return (flags & request) == request; };
  const bool needs_rows =
      !asks(PyBUF_STRIDES) || asks(PyBUF_C_CONTIGUOUS) || asks(PyBUF_ANY_CONTIGUOUS);
  if ((needs_rows && PyBuffer_IsContiguous(view, 'C') == 0) ||
      (asks(PyBUF_F_CONTIGUOUS) && PyBuffer_IsContiguous(view, 'F') == 0)) {
    return refuse("the tensor is not contiguous");
  }
  if (!asks(PyBUF_STRIDES)) view->strides = nullptr;
  if (!asks(PyBUF_ND)) {
    view->shape = nullptr;
    view->ndim = 1;
  }
  view->obj = Py_NewRef(self);
  view->internal = new std::shared_ptr<void>(std::move(loan));
  return 0;
}

void release_buffer(PyObject* /*self*/, Py_buffer* view) {
  delete static_cast<std::shared_ptr<void>*>(view->internal);
}

PyTypeObject* make_tensor_base() {
  constexpr Py_ssize_t start = sizeof(PyObject) + -sizeof(PyObject) % alignof(History);
  static PyMemberDef members[] = {
      {"_node", Py_T_OBJECT_EX, start + offsetof(History, node)},
      {"_viewed", Py_T_OBJECT_EX, start + offsetof(History, viewed)},
      {"_gradient", Py_T_OBJECT_EX, start + offsetof(History, gradient)},
      {"_accumulator", Py_T_OBJECT_EX, start + offsetof(History, accumulator)},
      {"_node_version", Py_T_LONGLONG, start + offsetof(History, node_version)},
      {"_output_number", Py_T_INT, start + offsetof(History, output_number)},
      {"_view_kind", Py_T_INT, start + offsetof(History, view_kind)},
      {"_wants_gradient", Py_T_BOOL, start + offsetof(History, wants_gradient)},
      {}};
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                         {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                         {Py_tp_clear, reinterpret_cast<void*>(clear)},
                         {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                         {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                         {Py_tp_members, static_cast<void*>(members)},
                         {}};
  PyType_Spec spec{"torch._C.TensorBase", sizeof(TensorObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   static_cast<PyType_Slot*>(slots)};
  return as_type(checked(PyType_FromSpec(&spec)).release().ptr());
}

}  // namespace

Elements Elements::allocate(DType dtype, Sizes sizes, Sizes strides) {
  Elements elements{dtype, std::move(sizes), std::move(strides)};
  if (elements.reach() >= static_cast<double>(PTRDIFF_MAX)) throw std::bad_alloc();
  const size_t bytes = bridge::Memory{nullptr, dtype, elements.sizes, elements.strides}.bytes();
  elements.capacity = static_cast<int64_t>(bytes);
  // NOLINTNEXTLINE(*-no-malloc): large blocks of zeros cost nothing this way
  elements.storage.reset(static_cast<char*>(std::calloc(std::max<size_t>(bytes, 1), 1)), std::free);
  if (!elements.storage) throw std::bad_alloc();
  return elements;
}

double Elements::reach() const {
  double span = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0) return 0;
    span += static_cast<double>(sizes[axis] - 1) * static_cast<double>(strides[axis]);
  }
  return span * byte_size(dtype);
}

Elements copy_to_host(nb::handle tensor) {
  const Elements& source = as_tensor(tensor).elements;
  if (source.is_resident) bridge::use_on_host(tensor.ptr(), Access::Read);
  Elements twin = Elements::allocate(source.dtype, source.sizes, source.strides);
  std::copy_n(source.memory().address, twin.capacity, twin.storage.get());
  return twin;
}

std::shared_ptr<void> lend(nb::handle tensor) {
  const Elements& elements = as_tensor(tensor).elements;
  if (!elements.is_resident) return elements.storage;
  const bridge::TransferLock lock;
  bridge::ResidentStorage* storage = bridge::ResidentStorage::find(elements.storage.get());
  storage->begin_loan();
  return {storage, [owner = elements.storage](bridge::ResidentStorage* lent) { lent->end_loan(); }};
}

PyTypeObject* tensor_base() {
  static PyTypeObject* type = nullptr;
  if (type == nullptr) type = make_tensor_base();
  return type;
}

TensorObject& as_tensor(nb::handle object) {
  if (!is_tensor(object)) {
    PyErr_Format(PyExc_TypeError, "expected a tensor, not %s", Py_TYPE(object.ptr())->tp_name);
    throw nb::python_error();
  }
  return unchecked(object.ptr());
}

bool requires_grad(const TensorObject& tensor) {
  const History& history = tensor.history;
  return history.wants_gradient || history.node != Py_None ||
         (history.viewed != Py_None && requires_grad(as_tensor(history.viewed)));
}

nb::object make_tensor(nb::handle type, Elements elements) {
  if (!PyType_Check(type.ptr()) || PyType_IsSubtype(as_type(type.ptr()), tensor_base()) == 0)
    throw nb::type_error("expected a subclass of Tensor");
  nb::object tensor = checked(PyType_GenericAlloc(as_type(type.ptr()), 0));
  new (&unchecked(tensor.ptr()).elements) Elements(std::move(elements));
  clear(tensor.ptr());
  return tensor;
}

}  // namespace vkc::builtin
