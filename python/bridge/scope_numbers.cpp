// The part of a scope that records late numbers and checks.

#include <algorithm>

#include "python/bridge/scope.h"

namespace vkc::bridge {
namespace {

PyTypeObject* number_type(DType dtype) {
  if (dtype == DType::Bool) return &PyBool_Type;
  return is_floating(dtype) ? &PyFloat_Type : &PyLong_Type;
}

}  // namespace

int Scope::add_number_input() {
  const int slot = builder_.placeholder();
  capture_->inputs.push_back({slot});
  numbers_.insert(slot);
  prelude_.add_input(slot);
  return slot;
}

Operand Scope::bind_number(LateNumber number) {
  if (number.type == &PyBool_Type) throw NeedsValue{};
  std::vector<NumberInput>& inputs = capture_->plans.number_inputs;
  const int slot = slot_of(number.id);
  const auto [entry, is_new] = bound_numbers_.try_emplace(slot, std::ssize(inputs));
  if (is_new) {
    Symbols& symbols = builder_.symbols();
    inputs.push_back(number.type == &PyFloat_Type ? NumberInput{symbols.new_late_real()}
                                                  : NumberInput{symbols.new_late_integer()});
    const Step step{.kind = Step::Kind::BindNumber, .slot = slot, .index = entry->second};
    if (prelude_.knows(slot)) {
      capture_->plans.prelude.push_back(step);
    } else if (!is_replayed()) {
      planner_->bind_number(step);
    }
  }
  return std::visit([](auto symbol) -> Operand { return symbol; }, inputs[entry->second].symbol);
}

const ops::Tensor& Scope::single_element(int tensor) {
  if (opaque_.contains(tensor)) throw ops::NeedsResults{};
  recording_->environment.require_no_modes();
  ops::require(builder_.tensor(tensor).count() == 1, "it needs a tensor with one element");
  return builder_.tensor(tensor);
}

LateNumber Scope::read_number(int tensor, Place place) {
  return record_op([] { return std::string("Tensor.item"); },
                   [&] {
                     const ops::Tensor& source = single_element(tensor);
                     Call pending = call_method("item", tensor, place);
                     pending.number_type = number_type(source.dtype);
                     pending.results = {builder_.placeholder()};
                     const Call& call = commit(std::move(pending));
                     if (!prelude_.knows(call.results[0]) && !is_replayed())
                       planner_->read_number(call);
                     return LateNumber{static_cast<TensorId>(call.results[0]), call.number_type};
                   });
}

LateNumber Scope::compute(const LibraryCall& request, PyTypeObject* type, bool may_raise) {
  return record_op([] { return std::string("arithmetic on a tensor's value"); },
                   [&] {
                     Call pending = prepare("python", request);
                     pending.number_type = type;
                     pending.results = {builder_.placeholder()};
                     const bool is_early = std::ranges::all_of(
                         pending.numbers, [this](int slot) { return prelude_.knows(slot); });
                     builder_.effects().fallible = may_raise && !is_early;
                     capture_->is_fallible = capture_->is_fallible || may_raise;
                     const Call& call = commit(std::move(pending));
                     if (!is_early && !is_replayed()) planner_->add_number_call(call, may_raise);
                     return LateNumber{static_cast<TensorId>(call.results[0]), type};
                   });
}

void Scope::require(const Operand& condition, bool expected, Place place) {
  record_op([] { return std::string("assert"); },
            [&] {
              Call pending = prepare("assert", {known<"operator.truth">(), {condition}, {}, place});
              pending.required_truth = expected;
              const bool is_tensor = !pending.reads.empty();
              const int slot = is_tensor ? pending.reads[0] : pending.numbers.at(0);
              if (is_tensor) single_element(slot);
              const bool is_early = prelude_.knows(slot);
              builder_.effects().fallible = !is_early;
              capture_->is_fallible = true;
              if (is_tensor && !is_early) {
                const ops::Value truth = builder_.read(builder_.tensor(slot)).cast(DType::Bool);
                builder_.check(expected ? truth : ~truth);
              }
              const Call& call = commit(std::move(pending));
              if (!is_tensor && !is_early && !is_replayed()) planner_->add_number_call(call, true);
            });
}

// A late number's limit is checked when it gets its value, and any other before the run.
void Scope::set_number_limits() {
  std::unordered_map<int, NumberInput*> late;
  for (NumberInput& input : capture_->plans.number_inputs) {
    if (const Real* real = std::get_if<Real>(&input.symbol)) late[real->input] = &input;
  }
  for (const ops::RealLimit& limit : builder_.real_limits()) {
    if (const auto found = late.find(limit.value.input); found != late.end()) {
      found->second->largest = std::min(found->second->largest, limit.largest);
    } else {
      capture_->real_limits.push_back(limit);
      capture_->is_fallible = true;
    }
  }
}

}  // namespace vkc::bridge
