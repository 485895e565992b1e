// Autograd's record of a tensor, which the graph changes only when it runs.

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

// A leaf that required gradients all along cannot be written under autograd, unless through a base.
bool stays_a_leaf(Recorder& r, Value* tensor) {
  const auto holds = [&](PyObject* descriptor) {
    return r.is(r.read(Step::Field, tensor, r.constant(descriptor)), Py_True);
  };
  return holds(known<"training.REQUIRES_GRAD">()) && holds(known<"training.IS_LEAF">()) &&
         r.is(r.compute(known<"training.is_view">(), {tensor}), Py_False);
}

Value* settle_history(Recorder& r, Args args) {
  Value* tensor = r.canonical(args[0]);
  if (!tensor->is_real() || (r.op_count() > 0 && !stays_a_leaf(r, tensor))) throw Cut{};
  return r.none();
}

}  // namespace

void add_training_models(ModelTable& table) {
  table.add("training.settle_history", settle_history);
  table.add("training.is_data_of", [](Recorder& r, Args args) {
    const bool is_new_tensor = args[0]->tensor && !args[0]->is_real();
    return r.boolean(is_new_tensor && args[0]->parts == std::vector{r.canonical(args[1])});
  });
  table.add("training.finish_ops", [](Recorder& r, Args /*args*/) {
    if (r.op_count() > 0) throw Cut{};
    return r.none();
  });
}

}  // namespace vkc
