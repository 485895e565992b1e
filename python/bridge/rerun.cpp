#include "python/bridge/rerun.h"

#include <map>
#include <ranges>
#include <stdexcept>
#include <unordered_set>

#include "python/bridge/torch_api.h"

namespace vkc::bridge {
namespace {

nb::object detached(nb::handle tensor) { return tensor.attr(nb::handle(interned<"detach">()))(); }

nb::object version_of(nb::handle tensor) { return tensor.attr(nb::handle(interned<"_version">())); }

class Rerun {
 public:
  Rerun(const Capture& capture, const GradientNode& node, const nb::list& histories,
        Bindings& bindings)
      : capture_(capture),
        node_(node),
        histories_(histories),
        bindings_(bindings),
        slots_(capture.slot_count),
        grafts_(node.inputs.size(), nb::none()) {}

  nb::object run(const Start& start) {
    for (size_t i = 0; i < start.inputs.size(); ++i) take(capture_.inputs[i], start.inputs[i]);
    graft_results_of(nullptr);
    for (const Call& call : capture_.plans.calls) {
      // The caller's own context manager keeps autocast's count.
      if (call.switches_mode && call.name.ends_with("nesting")) continue;
      if (call.run(slots_, bindings_) != RunResult::Done)
        throw std::runtime_error("a compiled graph failed when it was run for a higher derivative");
      if (&call == node_.result.call) break;
      graft_results_of(&call);
    }
    nb::list grafts;
    for (const nb::object& graft : grafts_) grafts.append(graft);
    return nb::make_tuple(slots_[node_.result.slot], grafts);
  }

 private:
  void take(const GraphInput& input, const Start::Input& given) {
    if (given.version.is_valid() && !version_of(given.value).equal(given.version)) {
      throw std::runtime_error(
          "an input of a compiled graph has been modified by an inplace operation, and a higher "
          "derivative needs its earlier value");
    }
    nb::object& slot = slots_[input.slot];
    slot = input.port >= 0 ? detached(given.value) : given.value;
    if (input.written) slot = torch().clone(slot);
  }

  // From here on, the node's inputs have their real histories and no other.
  void graft_results_of(const Call* call) {
    // By slot, so that a tensor comes before its views.
    std::multimap<int, size_t> ready;
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      if (node_.inputs[i].call == call && !histories_[i].is_none())
        ready.emplace(node_.inputs[i].slot, i);
    }
    for (const auto& [slot, input] : ready) {
      const nb::object pair = autograd_helper("graft")(slots_[slot], histories_[input]);
      grafts_[input] = pair[0];
      slots_[slot] = pair[1];
      if (call != nullptr) remake_views(slot, *call);
    }
  }

  void remake_views(int viewed, const Call& last) {
    std::unordered_set<int> stale{viewed};
    for (const Call& call : capture_.plans.calls | std::views::take(last.number)) {
      if (!call.makes_views || !stale.contains(call.reads[0])) continue;
      call.run_in_own_grad_mode(slots_, bindings_);
      stale.insert(call.results.begin(), call.results.end());
    }
  }

  const Capture& capture_;
  const GradientNode& node_;
  const nb::list& histories_;
  Bindings& bindings_;
  Slots slots_;
  std::vector<nb::object> grafts_;
};

}  // namespace

// An input that later gets a history from this run's results would keep itself alive, so only a
// leaf that needs a gradient is held as it is.
Start::Start(const Capture& capture, Inputs given) {
  static PyObject* const note_modes = autograd_helper("note_modes").release().ptr();
  modes = nb::handle(note_modes)(capture.is_random);
  inputs.reserve(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const GraphInput& input = capture.inputs[i];
    Input& kept = inputs.emplace_back(nb::borrow(given[i]));
    if (input.port < 0) continue;
    const bool is_parameter = read_attribute(torch().requires_grad, given[i]).is(Py_True) &&
                              kept.value.attr(nb::handle(interned<"is_leaf">())).is(Py_True);
    if (!is_parameter || input.written) kept.value = detached(kept.value);
    if (!input.shapes_gradients) continue;
    if (input.written || input.is_written_next) {
      kept.value = torch().clone(kept.value);
    } else {
      kept.version = version_of(kept.value);
    }
  }
}

nb::object rerun(const Capture& capture, const Start& start, const GradientNode& node,
                 const nb::list& histories, Bindings bindings) {
  return autograd_helper("in_modes")(start.modes, nb::cpp_function([&] {
                                       return Rerun(capture, node, histories, bindings).run(start);
                                     }));
}

}  // namespace vkc::bridge
