// The builder's model of autograd: which tensors need gradients, and what each was made from.

#include <algorithm>
#include <unordered_map>

#include "core/ops/builder.h"

namespace vkc::ops {

void Builder::save_for_backward(const Tensor& tensor) {
  if (tensor.shares_version)
    effects_.saves.emplace_back(tensor.storage, storages_[tensor.storage].value);
}

Grad Builder::grad(const Tensor& tensor) const {
  const Grad of_base = tensors_[tensor.grad_base].grad;
  return of_base != Grad::No && tensor.viewed_without_grad ? Grad::Unknown : of_base;
}

bool Builder::requires_grad(const Tensor& tensor) const {
  if (wrote_with_grad_ || grad(tensor) == Grad::Unknown) throw NeedsResults{};
  return grad(tensor) == Grad::Yes;
}

const Storage* Builder::before_op(int storage) const {
  const auto found = std::ranges::find(effects_.writes, storage, &std::pair<int, Storage>::first);
  return found != effects_.writes.end() ? &found->second : nullptr;
}

// An untracked tensor may have been computed from tracked ones. What the op itself has made or
// written is not marked yet.
bool Builder::blocks_gradient(const Tensor& tensor) const {
  return has_tracked_tensors_ && grad(tensor) == Grad::No &&
         !made_by_this_op(*storages_[tensor.storage].root) && modes_->grad_enabled() &&
         before_op(tensor.storage) == nullptr;
}

bool Builder::is_older_and_tracked(const Tensor& tensor) const {
  return has_tracked_tensors_ && !made_by_this_op(tensor) && grad(tensor) != Grad::No &&
         before_op(tensor.storage) == nullptr;
}

void Builder::note_read(const Tensor& tensor) {
  const Tensor* older = &tensor;
  while (older->parent != nullptr && made_by_this_op(*older)) older = older->parent;
  if (grad(tensor) != Grad::No && is_older_and_tracked(*older))
    effects_.tracked_reads.emplace_back(tensor.storage, elements(*older).id());
}

// A view may escape, and then gets the gradients of its own uses.
NodeId Builder::derive_view(const Tensor& view, NodeId parent, NodeId value) {
  if (!is_older_and_tracked(view)) return value;
  const NodeId result = graph_.with_gradient(value, value);
  derivations_.push_back({.result = result,
                          .storage = view.storage,
                          .sources = {parent},
                          .view = view.id,
                          .viewed = storages_[view.storage].value});
  return result;
}

void Builder::propagate_grad(Args sources, Grad differentiable) {
  if (!has_tracked_tensors_) return;
  std::vector<const Tensor*> tracked;
  for (const Arg& source : sources) {
    source.for_each_tensor([&](const Tensor& tensor) {
      if (grad(tensor) != Grad::No) tracked.push_back(&tensor);
    });
  }
  if (tracked.empty() || !modes_->grad_enabled()) return;
  Grad joint = Grad::Unknown;
  for (const Tensor* tensor : tracked) {
    if (grad(*tensor) == Grad::Yes) joint = differentiable;
    if (!made_by_this_op(*storages_[tensor->storage].root))
      effects_.tracked_sources.push_back(tensor->storage);
  }
  if (modes_->inference_mode()) joint = Grad::Unknown;
  for (int id = tensors_before_; id < tensor_count(); ++id) {
    Tensor& tensor = tensors_[id];
    if (tensor.parent != nullptr || !is_floating(tensor.dtype)) continue;
    tensor.grad = joint;
    effects_.needs_gradients = true;
  }
  if (sources[0].is_tensor() && before_op(sources[0].tensor().storage) != nullptr)
    track_write(sources[0], joint);

  if (!effects_.needs_gradients) return;
  if (modes_->inference_mode()) effects_.host_graph_reason = "it needs gradients in inference mode";
  if (std::ranges::any_of(tracked, &Tensor::viewed_without_grad))
    leave_to_autograd("it differentiates a view that was made without gradients");
}

void Builder::leave_to_autograd(const char* reason) {
  effects_.host_graph_reason = reason;
  effects_.can_stand_alone = true;
}

// Its uses before and after such a write share one history, as they do if it is an input.
void Builder::end_op() {
  for (const auto& [number, before] : effects_.writes) {
    if (before.is_input || made_by_this_op(*before.root) || before.root->grad == Grad::No) continue;
    if (!is_tracked_write(before)) leave_to_autograd("it changes a tensor behind autograd's back");
  }
}

bool Builder::is_tracked_write(const Storage& storage) const {
  return std::ranges::count(effects_.tracked_writes, storage.root->id,
                            &std::pair<int, Grad>::first) != 0;
}

void Builder::track_write(const Tensor& target, Grad joint) {
  if (!is_floating(target.dtype)) return;
  const Storage& storage = storages_[target.storage];
  effects_.needs_gradients = true;
  if (storage.is_input || target.grad_base != storage.root->id || target.viewed_without_grad ||
      target.is_one_of_several) {
    leave_to_autograd(storage.is_input
                          ? "autograd must record a write to one of its inputs"
                          : "autograd must record a write to a detached or split view");
    // It refuses writes to leaves and to some views.
    effects_.fallible = true;
  }
  Grad& base = tensors_[target.grad_base].grad;
  if (storage.is_input && base != Grad::Yes) wrote_with_grad_ = true;
  effects_.tracked_writes.emplace_back(target.grad_base, base);
  if (base != Grad::Yes) base = joint;
}

std::vector<NodeId> Builder::find_sources() const {
  std::vector<NodeId> sources;
  std::unordered_multimap<int, NodeId> reads(effects_.tracked_reads.begin(),
                                             effects_.tracked_reads.end());
  for (const int storage : effects_.tracked_sources) {
    const auto [first, last] = reads.equal_range(storage);
    for (auto read = first; read != last; ++read) sources.push_back(read->second);
    const Storage* before = before_op(storage);
    if (before == nullptr) {
      if (first == last) sources.push_back(storages_[storage].value);
      continue;
    }
    if (before->has_history) sources.push_back(before->value);
  }
  return sources;
}

void Builder::derive(bool on_host) {
  if (!has_tracked_tensors_) return;
  const std::vector<NodeId> sources = on_host ? std::vector<NodeId>() : find_sources();
  // Of a tensor that the op went on to change, eager has kept a copy.
  std::erase_if(effects_.saves, [&](const auto& save) {
    return on_host || !effects_.needs_gradients || storages_[save.first].value != save.second;
  });
  for (const auto& save : effects_.saves) storages_[save.first].is_saved = true;

  const auto add = [&](int number, bool is_tracked) {
    Storage& storage = storages_[number];
    storage.has_history = storage.root->grad != Grad::No;
    if (!storage.has_history || (on_host && is_tracked)) return;
    // An untracked write changes the elements and leaves the history.
    const NodeId surrogate = is_tracked ? storage.value : before_op(number)->value;
    storage.value = graph_.with_gradient(storage.value, surrogate);
    derivations_.push_back(is_tracked
                               ? Derivation{storage.value, number, sources, effects_.saves, true}
                               : Derivation{storage.value, number, {surrogate}});
  };
  for (const auto& [number, before] : effects_.writes) {
    if (&before != before_op(number) || made_by_this_op(*before.root)) continue;
    add(number, is_tracked_write(before));
  }
  for (size_t number = storages_before_; number < storages_.size(); ++number)
    add(static_cast<int>(number), true);
}

}  // namespace vkc::ops
