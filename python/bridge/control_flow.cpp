#include "python/bridge/control_flow.h"

#include "python/bridge/ports.h"
#include "python/bridge/run.h"

namespace vkc::bridge {
namespace {

using Objects = std::vector<nb::object>;

Objects arguments_of(const Call& call, const Slots& slots, Bindings& bindings) {
  Objects values;
  values.reserve(call.arguments.size());
  for (const Operand& argument : call.arguments)
    values.push_back(to_object(argument, slots, bindings));
  return values;
}

RunResult run_subgraph(const Subgraph& subgraph, const Objects& arguments, Bindings& bindings,
                       Objects& results) {
  std::vector<PyObject*> inputs;
  inputs.reserve(subgraph.arguments.size());
  for (const int position : subgraph.arguments) inputs.push_back(arguments[position].ptr());
  results.resize(subgraph.capture->outputs.size());
  return run(subgraph.capture, inputs, bindings, results);
}

bool is_true(const nb::object& number) { return PyObject_IsTrue(number.ptr()) == 1; }

class Cond final : public Procedure {
 public:
  Cond(Subgraph if_true, Subgraph if_false, std::vector<std::optional<Port>> layouts)
      : if_true_(std::move(if_true)), if_false_(std::move(if_false)), layouts_(std::move(layouts)) {
    subgraphs = {{"true", if_true_.capture}, {"false", if_false_.capture}};
  }

  RunResult run(const Call& call, Slots& slots, Bindings& bindings) const override {
    const Objects arguments = arguments_of(call, slots, bindings);
    Objects results;
    const RunResult result =
        run_subgraph(is_true(arguments[0]) ? if_true_ : if_false_, arguments, bindings, results);
    for (size_t i = 0; result == RunResult::Done && i < results.size(); ++i) {
      const std::optional<Port>& layout = layouts_[i];
      slots[call.results[i]] = layout ? with_layout(results[i], *layout, bindings) : results[i];
    }
    return result;
  }

 private:
  Subgraph if_true_, if_false_;
  std::vector<std::optional<Port>> layouts_;
};

class WhileLoop final : public Procedure {
 public:
  WhileLoop(Subgraph test, Subgraph body, std::vector<Port> layouts)
      : test_(std::move(test)), body_(std::move(body)), layouts_(std::move(layouts)) {
    subgraphs = {{"test", test_.capture}, {"body", body_.capture}};
  }

  RunResult run(const Call& call, Slots& slots, Bindings& bindings) const override {
    Objects arguments = arguments_of(call, slots, bindings);
    Objects results = arguments;
    while (true) {
      for (size_t i = 0; i < layouts_.size(); ++i)
        arguments[i] = with_layout(std::move(results[i]), layouts_[i], bindings);
      RunResult result = run_subgraph(test_, arguments, bindings, results);
      if (result != RunResult::Done) return result;
      if (!is_true(results[0])) break;
      result = run_subgraph(body_, arguments, bindings, results);
      if (result != RunResult::Done) return result;
      // Any Python code lets signals and other threads in.
      checked(PyObject_CallNoArgs(known<"instructions.build_tuple">()));
    }
    for (size_t i = 0; i < layouts_.size(); ++i) slots[call.results[i]] = std::move(arguments[i]);
    return RunResult::Done;
  }

 private:
  Subgraph test_, body_;
  std::vector<Port> layouts_;
};

}  // namespace

std::shared_ptr<Procedure> make_cond(Subgraph if_true, Subgraph if_false,
                                     std::vector<std::optional<Port>> layouts) {
  return std::make_shared<Cond>(std::move(if_true), std::move(if_false), std::move(layouts));
}

std::shared_ptr<Procedure> make_while_loop(Subgraph test, Subgraph body,
                                           std::vector<Port> layouts) {
  return std::make_shared<WhileLoop>(std::move(test), std::move(body), std::move(layouts));
}

}  // namespace vkc::bridge
