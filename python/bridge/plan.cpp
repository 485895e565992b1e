#include "python/bridge/plan.h"

#include <algorithm>
#include <ranges>

#include "python/bridge/torch_api.h"

namespace vkc::bridge {

using Kind = Step::Kind;

std::vector<int> fresh_results(const Call& call, const ops::Builder& builder) {
  std::vector<int> fresh = call.results;
  std::erase_if(fresh, [&](int slot) {
    return builder.tensor(slot).parent != nullptr || std::ranges::count(call.reads, slot) != 0;
  });
  return fresh;
}

Step check_step(Plans& plans, const Call& call, const ops::Tensor& result) {
  plans.predicted_layouts.push_back({result.dtype, result.sizes, result.strides});
  return {Kind::Check, &call, result.id, static_cast<int>(plans.predicted_layouts.size()) - 1};
}

Step Plans::copy_step(int slot) {
  Call& copy =
      added_calls.emplace_back(torch().clone, std::vector<Operand>{static_cast<TensorId>(slot)});
  copy.results = {slot};
  return {Kind::Call, &copy};
}

void plan_replay(Plans& plans, const ops::Builder& builder, std::span<const int> outputs) {
  std::vector<bool> needed_later(builder.tensor_count());
  for (const int output : outputs) needed_later[output] = true;
  Steps& steps = plans.replay;
  for (const Call& call : std::views::reverse(plans.calls)) {
    for (const std::vector<int>* slots : {&call.results, &call.reads, &call.numbers}) {
      for (const int slot : *slots) {
        if (!needed_later[slot]) steps.push_back({.kind = Kind::Release, .slot = slot});
        needed_later[slot] = true;
      }
    }
    if (call.is_guessed) {
      for (const int slot : fresh_results(call, builder))
        steps.push_back(check_step(plans, call, builder.tensor(slot)));
    }
    steps.push_back({Kind::Call, &call});
  }
  std::ranges::reverse(steps);
}

}  // namespace vkc::bridge
