#include "python/bridge/callees.h"

#include <algorithm>
#include <unordered_map>

namespace vkc::bridge {
namespace {

using Callees = std::unordered_map<PyObject*, Callee>;

const Callees* list_callees() {
  auto* callees = new Callees();
  for (const nb::handle entry : torch().helpers.attr("native_callables")()) {
    const std::string place = nb::str(entry[2]).c_str();
    Callee::Home home = Callee::Home::Global;
    if (place == "function") home = Callee::Home::Function;
    if (place == "method") home = Callee::Home::Method;
    if (place == "attribute") home = Callee::Home::Attribute;
    const nb::object object = entry[0];
    callees->try_emplace(object.ptr(), Callee{object, nb::str(entry[1]).c_str(), home});
  }
  return callees;
}

}  // namespace

std::optional<ops::Refusal> Callee::refusal() const {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) != 0;
  };
  if (among({"__bool__", "__nonzero__", "is_nonzero"})) {
    return ops::Refusal{BreakKind::BranchOnTensor, "the truth of a tensor depends on its data"};
  }
  if (among({"item", "tolist", "numpy", "__int__", "__long__", "__float__", "__complex__",
             "__index__", "equal", "allclose"})) {
    return ops::Refusal{BreakKind::TensorToPython, "it gives a tensor's data to Python"};
  }
  if (among({"data_ptr", "untyped_storage", "storage_offset", "_base", "_cdata"})) {
    return ops::Refusal{BreakKind::TensorToPython, "it needs the tensor's real memory"};
  }
  if (among({"grad", "_grad", "grad_fn", "is_leaf", "requires_grad_", "retain_grad", "retains_grad",
             "detach_", "_version", "_backward_hooks", "_post_accumulate_grad_hooks",
             "output_nr"})) {
    return ops::Refusal{BreakKind::AutogradCall,
                        "it reads or changes autograd's record of the tensor"};
  }
  if (among({"argwhere", "nonzero_numpy"})) {
    return ops::Refusal{BreakKind::DataDependentShape, "the result's size depends on the data"};
  }
  if (home == Home::Attribute)
    return ops::Refusal{BreakKind::UnknownTensorOp, "the attribute has no model"};
  return std::nullopt;
}

const Callee* find_callee(PyObject* object) {
  static const Callees* callees = nullptr;
  if (callees == nullptr) callees = list_callees();
  const auto found = callees->find(object);
  return found == callees->end() ? nullptr : &found->second;
}

}  // namespace vkc::bridge
