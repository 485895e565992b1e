#include "core/trace/record/models/models.h"

namespace vkc {

ModelTable& ModelTable::instance() {
  static ModelTable* table = nullptr;
  if (table == nullptr) {
    auto fresh = std::make_unique<ModelTable>();
    for (auto* add : {add_call_models, add_function_models, add_attribute_models, add_object_models,
                      add_container_models, add_dict_models, add_iterator_models,
                      add_operator_models, add_intrinsic_models, add_late_number_models,
                      add_output_models, add_training_models, add_control_flow_models}) {
      add(*fresh);
    }
    fresh->add_python_tables();
    if (table == nullptr) table = fresh.release();  // another thread may have been quicker
  }
  return *table;
}

void ModelTable::add(PyTypeObject* type, const char* name, Model model) {
  add(find_in_type(type, nb::str(name).ptr()), std::move(model));
}

// The tables live as long as the process, and keep their keys alive.
void ModelTable::add_python_tables() {
  for (auto [callee, standin] : nb::borrow<nb::dict>(known<"registry.STANDINS">())) {
    treatments_[callee.ptr()].standin = standin.ptr();
  }
  for (auto [callee, kind] : nb::borrow<nb::dict>(known<"registry.REFUSALS">())) {
    treatments_[callee.ptr()].refusal = static_cast<BreakKind>(nb::cast<int>(kind));
  }
  for (nb::handle callee : nb::handle(known<"registry.PURE">())) {
    treatments_[callee.ptr()].pure = true;
  }
}

const Treatment* ModelTable::find(PyObject* callee) const {
  const auto found = treatments_.find(callee);
  return found != treatments_.end() ? &found->second : nullptr;
}

}  // namespace vkc
