#include "core/trace/segment.h"

namespace vkc {

bool Segment::guards_hold(TapeRun& run) const {
  if (graph != nullptr && !graph->accepts_environment(nullptr)) return false;
  if (run.run(tape.guards) == nullptr) return run.bindings().guards_hold();
  if (PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  return false;
}

RunResult Segment::execute(TapeRun& run, RealStack& stack) const {
  std::function<void()> undo;
  if (is_undoable) undo = graph->checkpoint(run.gather(inputs));
  if (graph != nullptr) {
    std::vector<nb::object> results(outputs.size());
    const RunResult result = graph->run(run.gather(inputs), run.bindings(), results);
    if (result != RunResult::Done) return result;
    for (size_t i = 0; i < outputs.size(); ++i) run.set(outputs[i], std::move(results[i]));
  }
  if (const TapeOp* failed = run.run(tape.output)) {
    if (!is_undoable) throw nb::python_error();
    nb::object exception = nb::steal(PyErr_GetRaisedException());
    undo();
    const auto call =
        std::ranges::lower_bound(output_calls, static_cast<size_t>(failed - tape.output.data()));
    throw OutputFailed{static_cast<size_t>(call - output_calls.begin()), std::move(exception)};
  }
  if (run.run(tape.effects) != nullptr) throw nb::python_error();
  stack.frames = frames;
  run.replace_slots(slots);
  return RunResult::Done;
}

}  // namespace vkc
