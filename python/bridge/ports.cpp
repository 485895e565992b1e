#include "python/bridge/ports.h"

#include <cstring>
#include <utility>

#include "core/ops/layout.h"
#include "python/bridge/resident.h"

namespace vkc::bridge {
namespace {

std::vector<int64_t> evaluate(const Shape& shape, Bindings& bindings) {
  std::vector<int64_t> values;
  values.reserve(shape.size());
  for (const Sym value : shape) values.push_back(bindings[value]);
  return values;
}

nb::object to_tuple(const Shape& shape, Bindings& bindings) {
  nb::object tuple = checked(PyTuple_New(std::ssize(shape)));
  for (size_t i = 0; i < shape.size(); ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i,
                     checked(PyLong_FromLongLong(bindings[shape[i]])).release().ptr());
  return tuple;
}

template <typename Number>
Number from_cell(uint64_t cell) {
  Number value{};
  std::memcpy(&value, &cell, sizeof value);
  return value;
}

}  // namespace

Port densely(Port layout) {
  if (!ops::is_dense(layout.sizes, layout.strides))
    layout.strides = ops::contiguous_strides(layout.sizes);
  return layout;
}

nb::object allocate(const Port& layout, Bindings& bindings, const std::shared_ptr<Device>& device) {
  if (device) {
    return allocate_resident(device, layout.dtype, evaluate(layout.sizes, bindings),
                             evaluate(layout.strides, bindings));
  }
  static PyObject* const keywords = nb::make_tuple(nb::handle(interned<"dtype">())).release().ptr();
  const nb::object sizes = to_tuple(layout.sizes, bindings);
  const nb::object strides = to_tuple(layout.strides, bindings);
  PyObject* const arguments[] = {sizes.ptr(), strides.ptr(), to_object(layout.dtype).ptr()};
  return checked(PyObject_Vectorcall(torch().empty_strided.ptr(), arguments, 2, keywords));
}

bool has_layout(PyObject* tensor, const Port& layout, Bindings& bindings) {
  const std::optional<Memory> memory = memory_of(tensor);
  if (!memory || memory->dtype != layout.dtype || memory->sizes.size() != layout.sizes.size())
    return false;
  for (size_t axis = 0; axis < layout.sizes.size(); ++axis) {
    if (memory->sizes[axis] != bindings[layout.sizes[axis]]) return false;
    const bool stride_matters = memory->sizes[axis] > 1 && memory->bytes() != 0;
    if (stride_matters && memory->strides[axis] != bindings[layout.strides[axis]]) return false;
  }
  return true;
}

nb::object with_layout(nb::object tensor, const Port& layout, Bindings& bindings) {
  if (has_layout(tensor.ptr(), layout, bindings)) return tensor;
  return tensor
      .attr("new_empty_strided")(to_tuple(layout.sizes, bindings),
                                 to_tuple(layout.strides, bindings))
      .attr("copy_")(tensor);
}

Memory memory_of_plain(PyObject* tensor) {
  const std::optional<Memory> memory = memory_of(tensor);
  if (!memory) throw std::runtime_error("a tensor changed while a graph was using it");
  return *memory;
}

void Ports::bind(int port, nb::object tensor, Access access) {
  if (is_resident(tensor.ptr())) resident_.push_back(port);
  void* const address = memory_of_plain(tensor.ptr()).address;
  ports_[port] = {std::move(tensor), address, access};
}

void Ports::locate_resident() {
  for (const int port : resident_) {
    Bound& bound = ports_[port];
    bound.range = use_on(*device_, bound.tensor.ptr(), std::exchange(bound.access, Access::Read));
  }
}

nb::object Ports::number(int port) const {
  const uint64_t cell = ports_[port].cell;
  switch ((*layouts_)[port].dtype) {
    case DType::Bool: return nb::bool_(from_cell<uint8_t>(cell) != 0);
    case DType::I32: return nb::int_(from_cell<int32_t>(cell));
    case DType::I64: return nb::int_(from_cell<int64_t>(cell));
    case DType::F32: return nb::float_(from_cell<float>(cell));
    default: return nb::float_(from_cell<double>(cell));
  }
}

std::optional<BufferRange> Ports::on_device(int port, Access access, size_t bytes) {
  if (!ports_[port].range) {
    const auto count = static_cast<int64_t>(bytes);
    if (access != Access::Write) counters_->bytes_to_device += count;
    if (access != Access::Read) counters_->bytes_to_host += count;
  }
  return ports_[port].range;
}

void* Ports::address(int port) {
  Bound& bound = ports_[port];
  return bound.tensor.is_valid() ? bound.address : &bound.cell;
}

}  // namespace vkc::bridge
