#pragma once

// The real tensors behind the ports of one run of a program.

#include <optional>
#include <vector>

#include "core/passes/program.h"
#include "core/report/graph_summary.h"
#include "python/bridge/torch_api.h"

namespace vkc::bridge {

// The layout, or a contiguous one if it has gaps or repeats.
Port densely(Port layout);
// Uninitialised. It is resident if a device is given.
nb::object allocate(const Port& layout, Bindings& bindings, const std::shared_ptr<Device>& device);
// Strides that cannot matter are not compared.
bool has_layout(PyObject* tensor, const Port& layout, Bindings& bindings);
// The tensor, or a copy if its strides differ. Its dtype and sizes must fit.
nb::object with_layout(nb::object tensor, const Port& layout, Bindings& bindings);
Memory memory_of_plain(PyObject* tensor);

class Ports : public PortMemory {
 public:
  Ports(const std::vector<Port>& layouts, const Device* device, GraphCounters& counters)
      : layouts_(&layouts), device_(device), counters_(&counters) {}

  // Makes room. A port with no tensor holds one number.
  void open() { ports_.resize(layouts_->size()); }
  // `access` is that of the next stage. Later ones only read.
  void bind(int port, nb::object tensor, Access access);
  void will_update(int port) { ports_[port].access = Access::Update; }
  // Call before each stage, with the GIL.
  void locate_resident();

  const nb::object& tensor(int port) const { return ports_[port].tensor; }
  nb::object number(int port) const;

  std::optional<BufferRange> on_device(int port, Access access, size_t bytes) override;
  void* address(int port) override;
  bool finish_stage(int /*stage*/) override { return true; }

 private:
  struct Bound {
    nb::object tensor;
    void* address = nullptr;
    Access access = Access::Read;
    std::optional<BufferRange> range;
    uint64_t cell = 0;
  };

  const std::vector<Port>* layouts_;
  const Device* device_;
  GraphCounters* counters_;
  std::vector<Bound> ports_;
  std::vector<int> resident_;
};

}  // namespace vkc::bridge
