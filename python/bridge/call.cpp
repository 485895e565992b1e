#include "python/bridge/call.h"

#include <array>

#include "python/bridge/torch_api.h"

namespace vkc::bridge {
namespace {

constexpr size_t most_arguments = 32;

nb::object invoke(const Call& call, const Slots& slots, Bindings& bindings) {
  if (call.is_attribute) return read_attribute(call.callee, slots[call.reads[0]].ptr());
  std::array<PyObject*, most_arguments> values;  // NOLINT(*-member-init): filled just below
  std::vector<nb::object> built;
  size_t count = 0;
  for (const Operand& argument : call.arguments) {
    if (const auto* id = std::get_if<TensorId>(&argument)) {
      values[count++] = slots[static_cast<size_t>(*id)].ptr();
    } else if (const auto* constant = std::get_if<nb::object>(&argument)) {
      values[count++] = constant->ptr();
    } else {
      values[count++] = built.emplace_back(to_object(argument, slots, bindings)).ptr();
    }
  }
  PyObject* const names = call.keyword_names.ptr();
  if (names != nullptr) count -= PyTuple_GET_SIZE(names);
  return checked(PyObject_Vectorcall(call.callee.ptr(), values.data(), count, names));
}

}  // namespace

Call::Call(nb::handle callee, const std::vector<Operand>& positional,
           const std::vector<std::pair<nb::object, Operand>>& keywords)
    : callee(nb::borrow(callee)), is_attribute(Py_IS_TYPE(callee.ptr(), &PyGetSetDescr_Type)) {
  if (positional.size() + keywords.size() > most_arguments) {
    throw ops::Refusal{BreakKind::UnknownTensorOp, "it has more than 32 arguments"};
  }
  arguments.reserve(positional.size() + keywords.size());
  for (const Operand& argument : positional) arguments.push_back(fold_constants(argument));
  if (!keywords.empty()) {
    nb::list names;
    for (const auto& [keyword, value] : keywords) {
      names.append(keyword);
      arguments.push_back(fold_constants(value));
    }
    keyword_names = nb::tuple(names);
  }
  find_slots();
}

Call::Call(std::shared_ptr<const Procedure> procedure, std::vector<Operand> arguments)
    : procedure(std::move(procedure)), arguments(std::move(arguments)) {
  find_slots();
}

void Call::find_slots() {
  for (const Operand& argument : arguments) {
    for_each_leaf(argument, [this](const Operand& leaf) {
      if (const auto* id = std::get_if<TensorId>(&leaf)) reads.push_back(slot_of(*id));
      if (const auto* late = std::get_if<LateNumber>(&leaf)) numbers.push_back(slot_of(late->id));
    });
  }
}

RunResult Call::run(Slots& slots, Bindings& bindings) const {
  if (procedure) return procedure->run(*this, slots, bindings);
  nb::object result = invoke(*this, slots, bindings);
  const bool type_is_fixed = number_type != nullptr && number_type != &PyBaseObject_Type;
  if (type_is_fixed && !Py_IS_TYPE(result.ptr(), number_type)) return RunResult::Failed;
  if (required_truth && *required_truth != result.is(Py_True)) return RunResult::Failed;
  if (!gives_sequence) {
    if (!results.empty()) slots[results[0]] = std::move(result);
    return RunResult::Done;
  }
  auto slot = results.begin();
  for (const nb::handle item : result) {
    if (item.is_none()) continue;
    if (slot == results.end()) return RunResult::Mispredicted;
    slots[*slot++] = nb::borrow(item);
  }
  return slot == results.end() ? RunResult::Done : RunResult::Mispredicted;
}

RunResult Call::run_in_own_grad_mode(Slots& slots, Bindings& bindings) const {
  if (torch().is_grad_enabled().is(Py_True) == grad_enabled) return run(slots, bindings);
  torch().set_grad_enabled(grad_enabled);
  const RunResult result = run(slots, bindings);
  torch().set_grad_enabled(!grad_enabled);
  return result;
}

std::string Call::text() const {
  std::string text;
  for (const int slot : results) text += (text.empty() ? "t" : ", t") + std::to_string(slot);
  text += (text.empty() ? "" : " = ") + std::string(name) + "(";
  const size_t positional =
      arguments.size() - (keyword_names.is_valid() ? nb::len(keyword_names) : 0);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (i > 0) text += ", ";
    if (i >= positional) text += nb::str(keyword_names[i - positional]).c_str() + std::string("=");
    text += to_text(arguments[i]);
  }
  return text + ")";
}

SourceLine Call::where() const {
  if (!file.is_valid()) return {"", line};
  const nb::object bytes =
      checked(PyUnicode_AsEncodedString(file.ptr(), "utf-8", "backslashreplace"));
  return {PyBytes_AS_STRING(bytes.ptr()), line};
}

}  // namespace vkc::bridge
