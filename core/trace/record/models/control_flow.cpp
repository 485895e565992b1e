// `cond` and `while_loop`.

#include <format>

#include "core/trace/journal.h"
#include "core/trace/record/branch.h"
#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

using Cause = Uncaptured::Cause;

// Nothing for a plain Python value, which needs only a guard.
bool comes_from_graph(Recorder& r, Value* value) {
  return value->number ||
         (value->rests_on_symbol && !value->pinned && r.is_instance(value, &PyLong_Type));
}

std::optional<Operand> as_predicate(Recorder& r, Value* value, Value* came_from_graph) {
  if (value->number) return LateNumber{*value->number, value->type};
  if (value->tensor || is_tensor(r, value)) return tensor_id(r, value);
  if (!r.is(came_from_graph, Py_True)) return std::nullopt;
  // The guards repeat the comparison, and its answer is the value of a new symbol.
  Value* truth = r.read(Step::Truth, value);
  const Sym answer = r.segment().symbols.new_integer(truth->ptr() == Py_True ? 1 : 0, 0);
  r.check(Step::BindInt, truth, r.add_sym(answer));
  return answer;
}

Uncaptured::Sight result_sight(Recorder& r, Part part, const Branch::Outcome& outcome) {
  std::string label = std::format("{} returns {}", name(part), describe(r, *outcome.result));
  label[0] = 'T';
  if (!outcome.returned_at) return {label};
  return {label + ":", locate(*outcome.returned_at)};
}

Value* choose(Recorder& r, Value* test, Value* came_from_graph, Value* if_true, Value* if_false,
              Value* operands) {
  const std::optional<Operand> predicate = as_predicate(r, test, came_from_graph);
  if (!predicate) return nullptr;
  const Branch::Outcome yes = Branch(r, Part::TrueBranch).trace(if_true, operands);
  Branch second(r, Part::FalseBranch);
  const Branch::Outcome no = second.trace(if_false, operands);
  if (!yes.result && !no.result) leave_error_to_cpython("both branches of cond() raise");

  const Carried& like = yes.result ? *yes.result : *no.result;
  const Carried* other = yes.result && no.result ? &*no.result : nullptr;
  if (const auto what = other != nullptr ? difference(r, like, *other, false) : ""; !what.empty()) {
    Uncaptured error = second.error(Cause::Mismatch, std::string(what));
    error.sights = {result_sight(r, Part::TrueBranch, yes), result_sight(r, Part::FalseBranch, no)};
    throw std::move(error);
  }
  return put_together(r, like, other,
                      r.graph().cond(*predicate, yes.subgraph, no.subgraph, current_place(r)));
}

Value* repeat(Recorder& r, Value* test, Value* body, Value* start) {
  Branch asking(r, Part::LoopTest);
  Carried initial;
  try {
    initial = take_apart(r, start);
  } catch (const CannotCarry& carried) {
    throw Branch(r, Part::LoopBody).error(Cause::Result, carried.what);
  }
  const Branch::Outcome asked = asking.trace_turn(test, initial);
  if (!asked.result || asked.result->kind > Carried::Kind::Number ||
      element_count(r.graph().shape_of(asked.result->tensor).sizes) != 1) {
    leave_error_to_cpython("the test of while_loop() raises, or gives no single value");
  }

  Branch turning(r, Part::LoopBody);
  Branch::Outcome turned = turning.trace_turn(body, initial);
  if (turned.result) {
    // Any sequence will do for the next turn's arguments.
    PyTypeObject* type = turned.result->type;
    const bool is_sequence =
        type == &PyList_Type || (type != nullptr && PyType_IsSubtype(type, &PyTuple_Type) != 0);
    if (is_sequence) turned.result->type = &PyTuple_Type;
    if (const auto what = difference(r, initial, *turned.result, true); !what.empty()) {
      Uncaptured error = turning.error(Cause::Mismatch, std::string(what));
      error.sights = {{"The loop starts with " + describe(r, initial)},
                      result_sight(r, Part::LoopBody, turned)};
      throw std::move(error);
    }
  }
  return put_together(
      r, initial, turned.result ? &*turned.result : nullptr,
      r.graph().while_loop(tensors_of(initial), asked.subgraph, turned.subgraph, current_place(r)));
}

// Work that is still pending may be all that stands in a branch's way, so the segment ends first.
// That also lets the work take place before the error is raised, as it would without a compiler.
Value* capture(Recorder& r, const auto& model) {
  if (r.options().history.decides_in_python) return nullptr;
  try {
    return model();
  } catch (const Uncaptured&) {
    if (r.branch == 0 && r.segment().steps > 0) throw Cut{};
    throw;
  }
}

}  // namespace

// Tracing a branch moves the stack that `args` is on, so the models get copies.
void add_control_flow_models(ModelTable& table) {
  table.add("control_flow.choose", [](Recorder& r, Args args) {
    return capture(r, [&] { return choose(r, args[0], args[1], args[2], args[3], args[4]); });
  });
  table.add("control_flow.comes_from_graph",
            [](Recorder& r, Args args) { return r.boolean(comes_from_graph(r, args[0])); });
  table.add("control_flow.decide", [](Recorder& r, Args args) -> Value* {
    if (args[0]->late != nullptr || is_tensor(r, args[0])) throw Handoff{};
    return nullptr;
  });
  table.add("control_flow.repeat", [](Recorder& r, Args args) {
    return capture(r, [&] { return repeat(r, args[0], args[1], args[2]); });
  });
}

}  // namespace vkc
