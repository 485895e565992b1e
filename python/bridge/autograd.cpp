#include "python/bridge/autograd.h"

#include <algorithm>

#include "python/bridge/resident.h"

namespace vkc::bridge {
namespace {

// What one node's backward needs besides its saved tensors.
struct NodeState {
  std::shared_ptr<const Capture> capture;
  const GradientNode* node;
  Bindings bindings;
  std::shared_ptr<const Start> start;
};

NodeState& state_in(const nb::capsule& capsule) { return *static_cast<NodeState*>(capsule.data()); }

bool kernels_can_read(nb::handle tensor) {
  const bool is_plain = tensor.type().is(torch().tensor_type) ||
                        tensor.type().is(torch().parameter_type) || is_resident(tensor.ptr());
  return is_plain && memory_of(tensor.ptr()) && !torch().is_neg(tensor).is(Py_True);
}

// None if the gradient is of a kind that only PyTorch knows.
nb::object run_backward(const nb::capsule& capsule, nb::handle gradient, const nb::tuple& saved) {
  if (!kernels_can_read(gradient)) return nb::none();
  const NodeState& state = state_in(capsule);
  const Capture& capture = *state.capture;
  const GradientNode& node = *state.node;
  Bindings bindings = state.bindings;
  Ports ports(node.ports, capture.device.get(), *capture.counters);
  ports.open();
  int port = 0;
  const auto read = [&](nb::handle tensor) {
    ports.bind(port, with_layout(nb::borrow(tensor), node.ports[port], bindings), Access::Read);
    ++port;
  };
  read(gradient);
  nb::list results;
  for (const Tracked& input : node.inputs) {
    const nb::object result =
        allocate(node.ports[port], bindings, input.is_resident ? capture.device : nullptr);
    results.append(result);
    ports.bind(port++, result, Access::Write);
  }
  for (size_t i = 0; port < std::ssize(node.ports); ++i) read(saved[i]);
  ports.locate_resident();
  {
    const nb::gil_scoped_release released;
    node.program->run(bindings, ports);
  }
  ++capture.counters->backward_runs;
  return results;
}

nb::object run_forward(const nb::capsule& capsule, const nb::list& histories) {
  const NodeState& state = state_in(capsule);
  return rerun(*state.capture, *state.start, *state.node, histories, state.bindings);
}

// Stands in autograd's graph for a tensor whose elements nobody needs.
nb::object carrier(Port layout, Bindings& bindings) {
  std::ranges::fill(layout.strides, 0);
  return allocate(layout, bindings, nullptr);
}

}  // namespace

bool is_checkpointing() {
  static PyObject* const top_hooks = autograd_helper("top_hooks").release().ptr();
  return !nb::handle{top_hooks}(true).is_none();
}

bool is_recomputing() {
  return is_checkpointing() && autograd_helper("is_recomputing")().is(Py_True);
}

nb::object make_function(nb::handle name_finder) {
  static PyObject* const natives =
      nb::make_tuple(
          nb::cpp_function(run_backward), nb::cpp_function(run_forward),
          nb::cpp_function([](const nb::capsule& state) { state_in(state).start.reset(); }))
          .release()
          .ptr();
  return autograd_helper("make_function")(name_finder, *nb::handle(natives));
}

NodeMaker::NodeMaker(const std::shared_ptr<const Capture>& capture, Inputs inputs)
    : capture_(capture),
      start_(std::make_shared<Start>(*capture, inputs)),
      results_(capture->plans.gradient_nodes.size()) {}

void NodeMaker::attach(int number, const Ports& ports, const Slots& slots, Bindings& bindings) {
  static PyObject* const attach = autograd_helper("attach").release().ptr();
  const GradientNode& node = capture_->plans.gradient_nodes[number];
  nb::object& result = results_[number];
  if (!node.program) {
    result = slots[node.result.slot];
    return;
  }
  nb::list inputs;
  for (const Tracked& input : node.inputs)
    inputs.append(input.node >= 0 ? results_[input.node] : ports.tensor(input.port));
  nb::list saved;
  for (const int port : node.saved) saved.append(ports.tensor(port));
  result =
      node.result.port >= 0 ? ports.tensor(node.result.port) : carrier(node.ports[0], bindings);
  const nb::capsule state(new NodeState{capture_, &node, bindings, start_},
                          [](void* data) noexcept { delete static_cast<NodeState*>(data); });
  nb::handle{attach}(node.function, state, result, inputs, saved, node.eager_saves);
}

}  // namespace vkc::bridge
