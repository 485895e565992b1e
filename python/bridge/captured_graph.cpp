#include "python/bridge/captured_graph.h"

#include <algorithm>
#include <set>

#include "python/bridge/autograd.h"
#include "python/bridge/run.h"
#include "python/bridge/torch_api.h"

namespace vkc::bridge {
namespace {

// Calls `visit` on the graph, then on its subgraphs and theirs.
template <typename Visit>
void for_each_graph(const Capture& capture, const Visit& visit) {
  visit(capture);
  for (const Call& call : capture.plans.calls) {
    if (!call.procedure) continue;
    for (const auto& subgraph : call.procedure->subgraphs) for_each_graph(*subgraph.second, visit);
  }
}

std::string list_calls(const Capture& capture, const std::string& indent) {
  if (capture.always_fails) return indent + "raise\n";
  std::string text;
  for (const GraphInput& input : capture.inputs) {
    text += indent + "t" + std::to_string(input.slot) + " = input";
    if (input.port >= 0) {
      const Port& layout = capture.graph.ports()[input.port];
      text += " " + std::string(name(layout.dtype)) + to_string(layout.sizes);
    }
    text += "\n";
  }
  for (const Call& call : capture.plans.calls) {
    text +=
        indent + call.text() + "  # " + call.where().file + ":" + std::to_string(call.line) + "\n";
    if (!call.procedure) continue;
    for (const auto& [role, subgraph] : call.procedure->subgraphs)
      text += indent + "  " + std::string(role) + ":\n" + list_calls(*subgraph, indent + "    ");
  }
  text += indent + "return";
  for (const int slot : capture.outputs) text += " t" + std::to_string(slot);
  return text + "\n";
}

class CapturedGraph final : public TensorGraph {
 public:
  CapturedGraph(std::shared_ptr<const Capture> capture, std::vector<InputGuard> guards,
                Environment environment)
      : capture_(std::move(capture)),
        guards_(std::move(guards)),
        environment_(std::move(environment)) {}

  bool accepts(int input, PyObject* tensor, Bindings& bindings, std::string* why) const override {
    return guards_[input].accepts(tensor, bindings, why);
  }

  bool accepts_environment(std::string* why) const override { return environment_.holds(why); }

  RunResult run(Inputs inputs, Bindings& bindings, std::span<nb::object> outputs) override {
    if (capture_->needs_gradients && is_recomputing()) return RunResult::Declined;
    const nb::object generator = generator_state();
    RunResult result = RunResult::Failed;
    try {
      result = bridge::run(capture_, inputs, bindings, outputs);
    } catch (...) {
      environment_.restore();
      throw;
    }
    if (result != RunResult::Done) restore_globals(generator);
    return result;
  }

  std::function<void()> checkpoint(Inputs inputs) const override {
    return [this, backup = Backup(*capture_, inputs), generator = generator_state()] {
      backup.restore();
      restore_globals(generator);
    };
  }

  GraphSummary summary() const override {
    GraphSummary summary{.subgraphs = -1, .counters = capture_->counters};
    std::set<SourceLine> lines;
    for_each_graph(*capture_, [&](const Capture& graph) {
      ++summary.subgraphs;
      for (const Call& call : graph.plans.calls) {
        if (!call.is_op) continue;
        ++summary.ops;
        lines.insert(call.where());
        if (graph.uses_device() && !call.host_op_reason.empty())
          summary.host_ops.push_back({std::string(call.name), call.where(), call.host_op_reason});
      }
      if (graph.program) summary.kernels += graph.program->launch_count();
      if (summary.host_reason.empty()) summary.host_reason = graph.plans.host_reason;
    });
    summary.lines.assign(lines.begin(), lines.end());
    return summary;
  }

  std::string listing() const override {
    std::string text = list_calls(*capture_, "");
    for_each_graph(*capture_, [&](const Capture& graph) {
      if (graph.program) text += "\n" + to_string(graph.graph);
    });
    return text;
  }

  std::vector<KernelCode> kernels() const override {
    std::vector<KernelCode> all;
    std::set<std::vector<uint32_t>> seen;
    const auto add = [&](const Program& program) {
      for (KernelCode& kernel : program.kernels()) {
        if (!seen.insert(kernel.spirv).second) continue;
        kernel.name.replace(kernel.name.rfind('_') + 1, std::string::npos,
                            std::to_string(all.size()));
        all.push_back(std::move(kernel));
      }
    };
    for_each_graph(*capture_, [&](const Capture& graph) {
      if (graph.program) add(*graph.program);
      for (const GradientNode& node : graph.plans.gradient_nodes) {
        if (node.program) add(*node.program);
      }
    });
    return all;
  }

 private:
  nb::object generator_state() const {
    return capture_->is_random ? torch().get_rng_state() : nb::object();
  }

  void restore_globals(const nb::object& generator) const {
    environment_.restore();
    if (generator.is_valid()) torch().set_rng_state(generator);
  }

  std::shared_ptr<const Capture> capture_;
  std::vector<InputGuard> guards_;
  Environment environment_;
};

}  // namespace

std::unique_ptr<TensorGraph> make_graph(std::shared_ptr<const Capture> capture,
                                        std::vector<InputGuard> guards, Environment environment) {
  return std::make_unique<CapturedGraph>(std::move(capture), std::move(guards),
                                         std::move(environment));
}

}  // namespace vkc::bridge
