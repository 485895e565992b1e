#include "python/bridge/prelude.h"

#include <algorithm>
#include <ranges>

#include "python/bridge/torch_api.h"

namespace vkc::bridge {

bool Prelude::is_small(int slot) const {
  const ops::Tensor& tensor = builder_->tensor(slot);
  return std::ranges::all_of(tensor.sizes, [](Sym size) { return same(size, 1); }) &&
         !builder_->is_resident(tensor) && builder_->grad(tensor) == ops::Grad::No;
}

void Prelude::add_input(int slot) {
  if (!is_small(slot)) return;
  inputs_.push_back(slot);
  known_.insert(storage(slot));
}

void Prelude::add(const Call& call) {
  const ops::Effects& effects = builder_->effects();
  const auto is_known = [this](int slot) { return knows(slot); };
  const bool joins =
      !call.procedure && !effects.random && call.host_op_reason.empty() &&
      std::ranges::all_of(call.reads, is_known) && std::ranges::all_of(call.numbers, is_known) &&
      std::ranges::all_of(call.results, [this](int slot) { return is_small(slot); }) &&
      !(call.is_op && builder_->modes().autocast_type());  // the prelude switches no modes
  if (joins) {
    calls_.push_back(&call);
    for (const int slot : call.results) known_.insert(storage(slot));
    return;
  }
  for (const auto& write : effects.writes) known_.erase(write.first);
  // A view that the prelude has not made must not count as known.
  for (const int slot : call.results) known_.erase(storage(slot));
}

void Prelude::finish(Plans& plans) const {
  std::unordered_set<int> needed;
  Steps steps;
  const auto is_needed = [&](int slot) { return needed.contains(storage(slot)); };
  for (const Call* call : std::views::reverse(calls_)) {
    const bool gives_number = call->number_type != nullptr || call->required_truth.has_value();
    if (!gives_number && std::ranges::none_of(call->results, is_needed) &&
        std::ranges::none_of(call->reads, is_needed)) {
      continue;
    }
    for (const int slot : call->reads) needed.insert(storage(slot));
    steps.push_back({Step::Kind::Call, call});
  }
  for (const int slot : inputs_) {
    const ops::Storage& input = builder_->storages()[storage(slot)];
    if (is_needed(slot) && input.written) steps.push_back(plans.copy_step(slot));
  }
  plans.prelude.insert(plans.prelude.begin(), steps.rbegin(), steps.rend());
}

}  // namespace vkc::bridge
