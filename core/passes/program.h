#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/device/access.h"
#include "core/graph/graph.h"

namespace vkc {

class Device;
class DeviceBuffer;

// Where a port's first element lies on the device. `offset` counts bytes, and whole elements.
struct BufferRange {
  DeviceBuffer* buffer;
  size_t offset;
};

// The host's side of one run.
class PortMemory {
 public:
  virtual ~PortMemory() = default;
  // The port's place, if it is on the device. Asked once in each stage that uses the port. `bytes`
  // reach from its first element to its last. Ports may share a buffer.
  virtual std::optional<BufferRange> on_device(int /*port*/, Access, size_t /*bytes*/) {
    return std::nullopt;
  }
  // Otherwise, the address of its first element.
  virtual void* address(int port) = 0;
  // Called between stages, once the stores of `stage` are visible. False abandons the run.
  virtual bool finish_stage(int stage) = 0;
};

struct KernelCode {
  std::string name;
  std::vector<uint32_t> spirv;
  std::string wgsl;  // empty if the kernel uses a feature that WebGPU lacks
};

// A graph compiled for one device. Several threads may run it at once.
class Program {
 public:
  virtual ~Program() = default;
  // False if a check failed or the host gave up. No in-place store has happened then.
  virtual bool run(Bindings& bindings, PortMemory& memory) = 0;
  // Kernel launches in one run.
  virtual int launch_count() const = 0;
  virtual std::vector<KernelCode> kernels() const = 0;
};

// Why `device` cannot run `node`, or nothing if it can. An op with such a node is a host op.
std::string why_unsupported(const Graph& graph, const Node& node, const Device& device);

// May add guards to the graph's symbols. The program keeps no reference to `graph`.
std::unique_ptr<Program> compile(const Graph& graph, std::shared_ptr<Device> device);

}  // namespace vkc
