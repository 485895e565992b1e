#include "python/bridge/resident_op.h"

#include <algorithm>
#include <unordered_map>

#include "python/bridge/operands.h"
#include "python/bridge/resident.h"
#include "python/bridge/resident_tensor.h"

namespace vkc::bridge {
namespace {

// For one key. They differ in which sizes are 1, in the order of strides, and in axis arguments.
constexpr size_t kMaxGraphs = 64;

bool is_group(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()) || PySlice_Check(object.ptr());
}

nb::object items_of(nb::handle group) {
  if (!PySlice_Check(group.ptr())) return nb::borrow(group);
  return nb::make_tuple(group.attr("start"), group.attr("stop"), group.attr("step"));
}

bool is_integer(nb::handle object) {
  return PyLong_CheckExact(object.ptr()) && nb::isinstance<int64_t>(object);
}

// A call, split into what finds its graphs and what they take as inputs.
struct Request {
  std::string key;
  std::vector<PyObject*> tensors;
  std::vector<int64_t> integers;
  std::vector<double> reals;

  template <class T>
  void note(T value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  // False for what no op takes.
  bool add(const TensorLibrary& library, nb::handle object) {
    PyObject* const raw = object.ptr();
    note<const void*>(Py_TYPE(raw));
    if (library.is_tensor_type(Py_TYPE(raw))) return add_tensor(raw);
    if (is_group(object)) {
      const nb::object items = items_of(object);
      note(nb::len(items));
      for (const nb::handle item : items) {
        if (!add(library, item)) return false;
      }
    } else if (is_integer(object)) {
      integers.push_back(nb::cast<int64_t>(object));
    } else if (PyFloat_CheckExact(raw)) {
      reals.push_back(PyFloat_AS_DOUBLE(raw));
    } else if (PyUnicode_CheckExact(raw) || object.type().is(torch().device_type)) {
      key += utf8(nb::str(object)) + '\0';
    } else if (raw == Py_None || PyBool_Check(raw) || library.is_constant_type(Py_TYPE(raw))) {
      note<const void*>(raw);
    } else {
      return false;
    }
    return true;
  }

  bool add_tensor(PyObject* tensor) {
    const std::optional<Memory> memory = memory_of(tensor);
    if (!memory) return false;
    const auto position = std::ranges::find(tensors, tensor) - tensors.begin();
    if (position == std::ssize(tensors)) tensors.push_back(tensor);
    note(position);
    note(memory->dtype);
    note(memory->sizes.size());
    return true;
  }
};

class EverySizeVaries final : public SizeHistory {
 public:
  bool varies(int /*axis*/, bool /*is_stride*/, int64_t /*value*/) override { return true; }
};

class OpGraph {
 public:
  // Throws Break for a call that no graph can hold.
  OpGraph(TensorLibrary& library, const std::shared_ptr<Device>& device, const Request& request,
          nb::handle callee, const nb::tuple& args, const nb::dict& kwargs) {
    const std::unique_ptr<GraphRecorder> recorder = library.start_graph(symbols_, device);
    EverySizeVaries history;
    for (PyObject* tensor : request.tensors)
      inputs_.push_back(recorder->add_input(tensor, history));
    LibraryCall call{.callee = callee, .place = {interned<"<uncompiled op>">(), 0}};
    for (const nb::handle argument : args) call.arguments.push_back(to_operand(request, argument));
    for (const auto [name, value] : kwargs)
      call.keywords.emplace_back(nb::borrow(name), to_operand(request, value));
    result_ = recorder->call(call);
    find_outputs(result_);
    graph_ = recorder->finish(outputs_);
    const GraphSummary summary = graph_->summary();
    is_on_device_ = summary.host_ops.empty() && summary.host_reason.empty();
  }

  const Symbols& symbols() const { return symbols_; }

  bool accepts(const Request& request, Bindings& bindings) const {
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (!graph_->accepts(i, request.tensors[i], bindings, nullptr)) return false;
    }
    for (size_t i = 0; i < integers_.size(); ++i) {
      if (!bindings.match(integers_[i], request.integers[i])) return false;
    }
    for (size_t i = 0; i < reals_.size(); ++i) bindings.bind(reals_[i], request.reals[i]);
    return bindings.guards_hold() && graph_->accepts_environment(nullptr);
  }

  // Null if the host must do it.
  nb::object run(const Request& request, Bindings& bindings) const {
    std::vector<nb::object> results(outputs_.size());
    if (!is_on_device_ || graph_->run(request.tensors, bindings, results) != RunResult::Done)
      return {};
    Slots slots;
    const auto fill = [&](TensorId id, nb::object tensor) {
      const auto slot = static_cast<size_t>(id);
      slots.resize(std::max(slots.size(), slot + 1));
      slots[slot] = std::move(tensor);
    };
    for (size_t i = 0; i < outputs_.size(); ++i) fill(outputs_[i], std::move(results[i]));
    for (size_t i = 0; i < inputs_.size(); ++i) {
      PyObject* tensor = request.tensors[i];
      fill(inputs_[i], nb::borrow(tensor));
      if (!is_resident(tensor)) resident_totals().uploaded_bytes += extent_of(layout_of(tensor));
    }
    return to_object(result_, slots, bindings);
  }

 private:
  // Meets the numbers in the order that the request did.
  Operand to_operand(const Request& request, nb::handle object) {
    const auto tensor = std::ranges::find(request.tensors, object.ptr());
    if (tensor != request.tensors.end()) return inputs_[tensor - request.tensors.begin()];
    if (is_integer(object))
      return integers_.emplace_back(symbols_.new_integer(nb::cast<int64_t>(object)));
    if (PyFloat_CheckExact(object.ptr()))
      return reals_.emplace_back(symbols_.new_real(PyFloat_AS_DOUBLE(object.ptr())));
    if (!is_group(object)) return nb::borrow(object);
    OperandGroup group{nb::borrow(object.type())};
    for (const nb::handle item : items_of(object)) group.items.push_back(to_operand(request, item));
    return group;
  }

  void find_outputs(const Operand& result) {
    if (const auto* group = std::get_if<OperandGroup>(&result)) {
      for (const Operand& item : group->items) find_outputs(item);
    }
    const auto* id = std::get_if<TensorId>(&result);
    if (id != nullptr && std::ranges::count(inputs_, *id) + std::ranges::count(outputs_, *id) == 0)
      outputs_.push_back(*id);
  }

  Symbols symbols_;
  std::vector<TensorId> inputs_;
  std::vector<TensorId> outputs_;
  std::vector<Sym> integers_;
  std::vector<Real> reals_;
  Operand result_;
  std::unique_ptr<TensorGraph> graph_;
  bool is_on_device_ = false;
};

// The latest come first. They hold Python objects, so they are never destroyed.
std::vector<std::shared_ptr<OpGraph>>& graphs_for(const std::string& key) {
  static auto* const cache =
      new std::unordered_map<std::string, std::vector<std::shared_ptr<OpGraph>>>;
  return (*cache)[key];
}

// A graph whose inputs overlap calls PyTorch, which hands the same op back.
thread_local bool is_running = false;

// Autograd has dealt with the op before it comes here.
class RunScope {
 public:
  RunScope() : had_grad_(torch().is_grad_enabled().is(Py_True)) {
    if (had_grad_) torch().set_grad_enabled(false);
    is_running = true;
  }
  ~RunScope() {
    is_running = false;
    if (had_grad_) Py_XDECREF(PyObject_CallOneArg(torch().set_grad_enabled.ptr(), Py_True));
  }
  RunScope(const RunScope&) = delete;
  RunScope& operator=(const RunScope&) = delete;

 private:
  bool had_grad_;
};

nb::object find_and_run(TensorLibrary& library, const std::shared_ptr<Device>& device,
                        nb::handle callee, const nb::tuple& args, const nb::dict& kwargs) {
  Request request;
  request.note<const void*>(device.get());
  request.note<const void*>(callee.ptr());
  if (is_running || !request.add(library, args)) return {};
  for (const auto [name, value] : kwargs) {
    request.key += utf8(name) + '=';
    if (!request.add(library, value)) return {};
  }

  const RunScope scope;
  std::vector<std::shared_ptr<OpGraph>>& graphs = graphs_for(request.key);
  for (size_t i = 0; i < graphs.size(); ++i) {
    const std::shared_ptr<OpGraph> graph = graphs[i];
    Bindings bindings(graph->symbols());
    if (graph->accepts(request, bindings)) return graph->run(request, bindings);
  }
  std::shared_ptr<OpGraph> graph;
  try {
    graph = std::make_shared<OpGraph>(library, device, request, callee, args, kwargs);
  } catch (const Break&) {
    return {};
  } catch (const Cut&) {
    return {};
  }
  graphs.insert(graphs.begin(), graph);
  graphs.resize(std::min(graphs.size(), kMaxGraphs));
  Bindings bindings(graph->symbols());
  return graph->accepts(request, bindings) ? graph->run(request, bindings) : nb::object();
}

}  // namespace

nb::object run_op(TensorLibrary& library, const std::shared_ptr<Device>& device, nb::handle callee,
                  const nb::tuple& args, const nb::dict& kwargs) {
  const nb::object result = find_and_run(library, device, callee, args, kwargs);
  return result.is_valid() ? result : nb::borrow(Py_NotImplemented);
}

}  // namespace vkc::bridge
