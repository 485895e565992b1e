#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace vkc {

class Device;

// The host's side of one run.
class PortMemory {
 public:
  virtual ~PortMemory() = default;
  // The address of the port's first element. Asked no earlier than the stage that uses the port.
  virtual void* address(int port) = 0;
  // Called between stages, once the stores of `stage` are visible. False abandons the run.
  virtual bool finish_stage(int stage) = 0;
};

struct KernelCode {
  std::string name;
  std::vector<uint32_t> spirv;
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
