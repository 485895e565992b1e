#pragma once

// What an eager op runs: a graph of primitives for exact layouts. It runs where its first
// resident input is, or else on the CPU device.

#include <map>
#include <optional>

#include "core/ops/builder.h"
#include "python/builtin/tensor.h"

namespace vkc {
class Device;
class Program;
}  // namespace vkc

namespace vkc::builtin {

struct Output {
  enum class Kind : uint8_t { Fresh, View, Detached, Written };
  Kind kind = Kind::Fresh;
  Port layout;
  NodeId value{};
  // The input that it shows or is. A fresh one has a port of its own.
  int port = 0;
  // From that input's first element, in elements.
  int64_t offset = 0;
  // For a write, whether it counts. For an alias, whether it shares the counter.
  bool has_version = true;
  ViewKind view_kind = ViewKind::Plain;
  // Eager's backward keeps it, so a derivative may read it.
  bool is_kept = false;
};

class Routine;

struct Pullback {
  // Takes the output's gradient and then the sources, and gives the wanted inputs' gradients.
  // Null if there is no derivative.
  std::shared_ptr<Routine> routine;
  // The number of an input, or the complement of an output's.
  std::vector<int> sources;
};

// The graph's first ports are the inputs.
class Routine {
 public:
  Routine(Graph graph, std::vector<NodeId> inputs, std::vector<Output> outputs);
  ~Routine();
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;

  const Port& input_layout(int input) const { return graph_.ports().at(input); }
  // The outputs, with no history. Nothing if the data fails a check; no input has changed then.
  std::optional<std::vector<nb::object>> run(const std::vector<nb::object>& inputs,
                                             Bindings& bindings);
  const Pullback& pullback(int output, const std::vector<int>& wanted);

 private:
  std::shared_ptr<Device> choose_device(const std::vector<nb::object>& inputs);
  Program* program_for(const std::shared_ptr<Device>& device);
  // A copy, if a written input overlaps it: kernels take each input to have memory of its own.
  nb::object separated(const std::vector<nb::object>& inputs, int input) const;
  bool writes(int input) const;
  bool launch(const std::vector<nb::object>& inputs, std::vector<nb::object>& results,
              Bindings& bindings);
  Pullback derive(int output, const std::vector<int>& wanted) const;

  Graph graph_;
  std::vector<NodeId> inputs_;
  std::vector<Output> outputs_;
  // Null for a device that cannot run it.
  std::map<const Device*, std::unique_ptr<Program>> programs_;
  std::map<std::pair<int, std::vector<int>>, Pullback> pullbacks_;
};

Sizes sizes_of(const Shape& shape);
// They go with the last routine that has run them. A device itself keeps every kernel.
void forget_cpu_kernels();

}  // namespace vkc::builtin
