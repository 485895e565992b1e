#include "python/builtin/routine.h"

#include <algorithm>
#include <stdexcept>

#include "core/autodiff/backward.h"
#include "core/autodiff/derivatives.h"
#include "core/device/cpu.h"
#include "python/bridge/ports.h"
#include "python/bridge/resident.h"
#include "python/bridge/resident_storage.h"

namespace vkc::builtin {
namespace {

using Kind = Output::Kind;

std::shared_ptr<Device>& cpu_device() {
  static auto* const device = new std::shared_ptr<Device>(open_cpu_device());
  return *device;
}

nb::object make_alias(const Output& output, nb::handle input) {
  const TensorObject& source = as_tensor(input);
  Elements elements = source.elements;
  elements.sizes = sizes_of(output.layout.sizes);
  elements.strides = sizes_of(output.layout.strides);
  elements.offset += output.offset * byte_size(elements.dtype);
  if (!output.has_version) elements.version = std::make_shared<int64_t>();
  nb::object alias = make_tensor(bridge::torch().tensor_type, std::move(elements));
  if (output.kind == Kind::Detached) return alias;
  const bool is_base = source.history.viewed == Py_None || source.history.wants_gradient;
  History& history = as_tensor(alias).history;
  Py_SETREF(history.viewed, Py_NewRef(is_base ? input.ptr() : source.history.viewed));
  history.node_version = *source.elements.version;
  history.view_kind =
      is_base || output.view_kind != ViewKind::Plain ? output.view_kind : source.history.view_kind;
  return alias;
}

// Joins a backward graph to the forward nodes that it needs, so that it loads whole tensors only.
class Splicer {
 public:
  Splicer(const Graph& forward, const autodiff::Backward& backward,
          const std::unordered_map<NodeId, int>& kept_outputs, const std::vector<Output>& outputs)
      : forward_(&forward), backward_(&backward), kept_outputs_(&kept_outputs), outputs_(&outputs) {
    load(backward.graph.ports()[0]);
  }

  Pullback finish() {
    std::vector<Output> results;
    for (const Store& store : backward_->graph.stores()) {
      results.push_back(
          {.layout = backward_->graph.ports()[store.port], .value = from_backward(store.value)});
    }
    for (Output& result : results) {
      result.port = graph_.add_port(result.layout);
      graph_.store(result.port, result.value);
    }
    return {std::make_shared<Routine>(std::move(graph_), loads_, std::move(results)), sources_};
  }

 private:
  NodeId load(const Port& layout) {
    return loads_.emplace_back(graph_.load(graph_.add_port(layout)));
  }

  NodeId from_backward(NodeId id) {
    if (const auto found = of_backward_.find(id); found != of_backward_.end()) return found->second;
    Node node = backward_->graph[id];
    if (const auto* loaded = std::get_if<prim::Load>(&node.primitive)) {
      const size_t first_saved = backward_->graph.ports().size() - backward_->saved.size();
      return loaded->port == 0 ? loads_[0]
                               : from_forward(backward_->saved[loaded->port - first_saved]);
    }
    for (NodeId& input : node.inputs) input = from_backward(input);
    return of_backward_[id] = graph_.add(std::move(node));
  }

  NodeId from_forward(NodeId id) {
    if (const auto found = of_forward_.find(id); found != of_forward_.end()) return found->second;
    Node node = (*forward_)[id];
    if (const auto* loaded = std::get_if<prim::Load>(&node.primitive)) {
      sources_.push_back(loaded->port);
      return of_forward_[id] = load(forward_->ports()[loaded->port]);
    }
    if (const auto kept = kept_outputs_->find(id); kept != kept_outputs_->end()) {
      sources_.push_back(~kept->second);
      return of_forward_[id] = load((*outputs_)[kept->second].layout);
    }
    for (NodeId& input : node.inputs) input = from_forward(input);
    return of_forward_[id] = graph_.add(std::move(node));
  }

  const Graph* forward_;
  const autodiff::Backward* backward_;
  const std::unordered_map<NodeId, int>* kept_outputs_;
  const std::vector<Output>* outputs_;
  Graph graph_;
  std::vector<NodeId> loads_;
  std::vector<int> sources_;
  std::unordered_map<NodeId, NodeId> of_forward_, of_backward_;
};

}  // namespace

void forget_cpu_kernels() { cpu_device() = open_cpu_device(); }

Sizes sizes_of(const Shape& shape) {
  Sizes sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), &Sym::hint);
  return sizes;
}

Routine::Routine(Graph graph, std::vector<NodeId> inputs, std::vector<Output> outputs)
    : graph_(std::move(graph)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

Routine::~Routine() = default;

Program* Routine::program_for(const std::shared_ptr<Device>& device) {
  if (const auto found = programs_.find(device.get()); found != programs_.end())
    return found->second.get();
  const auto can_run = [&](const Node& node) {
    return why_unsupported(graph_, node, *device).empty();
  };
  const bool is_possible = device == cpu_device() || std::ranges::all_of(graph_.nodes(), can_run);
  return programs_.emplace(device.get(), is_possible ? compile(graph_, device) : nullptr)
      .first->second.get();
}

std::shared_ptr<Device> Routine::choose_device(const std::vector<nb::object>& inputs) {
  for (const nb::object& input : inputs) {
    const Elements& elements = as_tensor(input).elements;
    if (!elements.is_resident) continue;
    const std::shared_ptr<Device>& home =
        bridge::ResidentStorage::find(elements.storage.get())->device();
    return program_for(home) != nullptr ? home : nullptr;
  }
  return nullptr;
}

bool Routine::writes(int input) const {
  return std::ranges::any_of(outputs_, [input](const Output& each) {
    return each.kind == Kind::Written && each.port == input;
  });
}

nb::object Routine::separated(const std::vector<nb::object>& inputs, int input) const {
  const bridge::Memory memory = as_tensor(inputs[input]).elements.memory();
  for (const Output& output : outputs_) {
    if (output.kind == Kind::Written &&
        memory.overlaps(as_tensor(inputs[output.port]).elements.memory()))
      return make_tensor(bridge::torch().tensor_type, copy_to_host(inputs[input]));
  }
  return inputs[input];
}

bool Routine::launch(const std::vector<nb::object>& inputs, std::vector<nb::object>& results,
                     Bindings& bindings) {
  static GraphCounters unreported;
  const bridge::TransferLock lock;
  const std::shared_ptr<Device> home = choose_device(inputs);
  const std::shared_ptr<Device> device = home ? home : cpu_device();
  bridge::Ports ports(graph_.ports(), device.get(), unreported);
  ports.open();
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (writes(input)) {
      ports.bind(input, inputs[input], Access::Update);
    } else {
      ports.bind(input, separated(inputs, input), Access::Read);
    }
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i].kind != Kind::Fresh) continue;
    const Port& layout = outputs_[i].layout;
    results[i] = home ? bridge::allocate(layout, bindings, home)
                      : make_tensor(bridge::torch().tensor_type,
                                    Elements::allocate(layout.dtype, sizes_of(layout.sizes),
                                                       sizes_of(layout.strides)));
    ports.bind(outputs_[i].port, results[i], Access::Write);
  }
  ports.locate_resident();
  return program_for(device)->run(bindings, ports);
}

std::optional<std::vector<nb::object>> Routine::run(const std::vector<nb::object>& inputs,
                                                    Bindings& bindings) {
  if (inputs.size() != inputs_.size()) throw std::logic_error("the number of inputs is wrong");
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Elements& given = as_tensor(inputs[i]).elements;
    const Port& layout = graph_.ports()[i];
    if (given.dtype != layout.dtype ||
        !std::ranges::equal(given.sizes, layout.sizes, {}, {}, &Sym::hint) ||
        !std::ranges::equal(given.strides, layout.strides, {}, {}, &Sym::hint)) {
      throw std::runtime_error("a tensor that the backward needs has changed its layout");
    }
  }
  std::vector<nb::object> results(outputs_.size());
  const bool computes = !graph_.stores().empty() || !graph_.checks().empty();
  if (computes && !launch(inputs, results, bindings)) return std::nullopt;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    if (output.kind == Kind::Written) {
      results[i] = inputs[output.port];
      if (output.has_version) ++*as_tensor(results[i]).elements.version;
    } else if (output.kind != Kind::Fresh) {
      results[i] = make_alias(output, inputs[output.port]);
    }
  }
  return results;
}

const Pullback& Routine::pullback(int output, const std::vector<int>& wanted) {
  const std::pair key(output, wanted);
  const auto found = pullbacks_.find(key);
  return found != pullbacks_.end() ? found->second : pullbacks_[key] = derive(output, wanted);
}

Pullback Routine::derive(int output, const std::vector<int>& wanted) const {
  const ops::Derivation derivation{.result = outputs_.at(output).value};
  autodiff::Part part{.derivations = {&derivation}};
  std::vector<Port> layouts{bridge::densely(outputs_[output].layout)};
  for (const int input : wanted) {
    part.inputs.push_back(inputs_.at(input));
    layouts.push_back(bridge::densely(graph_.ports()[input]));
  }
  const std::unordered_set<NodeId> none;
  autodiff::Forward forward{graph_, none, none};
  std::unordered_map<NodeId, int> kept;
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    // Two outputs must not keep each other's nodes alive.
    if (!outputs_[i].is_kept || (i != output && is_floating(outputs_[i].layout.dtype))) continue;
    const NodeId value = autodiff::value_of(graph_, outputs_[i].value);
    kept.emplace(value, i);
    forward.at_hand.emplace(value, outputs_[i].layout);
  }
  try {
    const autodiff::Backward backward = autodiff::differentiate(forward, part, layouts);
    return Splicer(graph_, backward, kept, outputs_).finish();
  } catch (const autodiff::NoDerivative&) {
    return {};
  }
}

}  // namespace vkc::builtin
