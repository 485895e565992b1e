#include "core/passes/plan.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "shaders/windows.h"

namespace vkc {
namespace {

using Kind = Plan::Place::Kind;

// Tells which launches must wait for those before them.
class Hazards {
 public:
  bool needs_barrier(const FusedGraph::Step& step) {
    const bool waits = std::ranges::any_of(step.storages, [&](int storage) {
      return (step.writes(storage) ? used_ : written_).contains(storage);
    });
    if (waits) *this = {};
    used_.insert(step.storages.begin(), step.storages.end());
    for (const Write& write : step.kernel.writes) written_.insert(step.storages[write.buffer]);
    return waits;
  }

 private:
  std::unordered_set<int> used_, written_;
};

// A slot is handed out again only after a barrier that is there anyway.
class Slots {
 public:
  explicit Slots(std::vector<Shape>& sizes) : sizes_(sizes) {}

  // The smallest free slot that is large enough, or else the largest.
  int take(Sym bytes) {
    int slot = static_cast<int>(sizes_.size());
    if (free_.empty()) {
      sizes_.emplace_back();
    } else {
      auto best = free_.lower_bound(bytes.hint());
      if (best == free_.end()) --best;
      slot = free_.extract(best).mapped();
    }
    Shape& sizes = sizes_[slot];
    if (std::ranges::none_of(sizes, [&](Sym size) { return always_less_equal(bytes, size); })) {
      std::erase_if(sizes, [&](Sym size) { return always_less_equal(size, bytes); });
      sizes.push_back(bytes);
    }
    return slot;
  }

  void release(int slot) { draining_.push_back(slot); }

  void pass_barrier() {
    for (const int slot : std::exchange(draining_, {})) {
      free_.emplace(std::ranges::max(sizes_[slot], {}, &Sym::hint).hint(), slot);
    }
  }

 private:
  std::vector<Shape>& sizes_;
  std::multimap<int64_t, int> free_;
  std::vector<int> draining_;
};

class Planner {
 public:
  Planner(const Graph& graph, const FusedGraph& fused, Device& device)
      : graph_(graph),
        fused_(fused),
        device_(device),
        slots_(plan_.slot_bytes),
        in_place_(graph.ports().size()),
        slot_of_(fused.storage_bytes.size(), -1) {
    for (const Store& store : graph.stores()) in_place_[store.port] = store.in_place;
    plan_.stages.resize(graph.stage() + 1);
  }

  Plan run() {
    std::vector<std::pair<const FusedGraph::Step*, int>> launched;
    std::unordered_map<int, const FusedGraph::Step*> last_user;
    for (const FusedGraph::Step& step : fused_.steps) {
      const int kernel = kernel_for(step.kernel);
      // A check of constants may fold to a kernel that writes nothing.
      if (std::ranges::none_of(plan_.kernels[kernel].compiled->buffers, &ir::Buffer::written)) {
        continue;
      }
      launched.emplace_back(&step, kernel);
      for (const int storage : step.storages) last_user[storage] = &step;
    }
    Hazards hazards;
    for (const auto [next, kernel] : launched) {
      const FusedGraph::Step& step = *next;
      Plan::Stage& stage = plan_.stages[step.stage];
      if (stage.steps.empty()) {
        hazards = {};
        positions_ = {};
      }
      Plan::Step planned{kernel, {}, hazards.needs_barrier(step)};
      if (planned.barrier_before || stage.steps.empty()) slots_.pass_barrier();
      for (size_t buffer = 0; const int storage : step.storages) {
        bind(position_of(storage, step.writes(storage), stage),
             step.kernel.buffers[buffer++].windows, planned);
        if (storage > fused_.flag && last_user[storage] == &step) slots_.release(slot(storage));
      }
      stage.steps.push_back(std::move(planned));
    }
    return std::move(plan_);
  }

 private:
  int kernel_for(const FusedKernel& kernel) {
    const auto [entry, is_new] = kernels_.try_emplace(content_key(kernel), plan_.kernels.size());
    if (is_new) {
      ScheduledKernel scheduled = schedule(kernel, device_.profile());
      const DeviceKernel* compiled = device_.kernel(scheduled.code);
      plan_.kernels.push_back({std::move(scheduled), compiled});
    }
    return entry->second;
  }

  void bind(int memory, int windows, Plan::Step& step) const {
    const DeviceProfile& profile = device_.profile();
    const uint64_t bytes = windows == 1 ? profile.max_binding_bytes : window_bytes(profile);
    for (int i = 0; i < windows; ++i) step.bindings.push_back({memory, i * bytes, bytes});
  }

  int slot(int storage) {
    int& known = slot_of_[storage];
    if (known < 0) known = slots_.take(fused_.storage_bytes[storage]);
    return known;
  }

  int position_of(int storage, bool is_written, Plan::Stage& stage) {
    Plan::Place place{storage == fused_.flag ? Kind::Flag : Kind::Port, storage};
    place.bytes = fused_.storage_bytes[storage];
    if (storage < fused_.flag) place.element_bytes = byte_size(graph_.ports()[storage].dtype);
    if (storage > fused_.flag) place = {Kind::Slot, slot(storage)};
    const auto [entry, is_new] =
        positions_.try_emplace({place.kind, place.number}, stage.memories.size());
    if (is_new) stage.memories.push_back(place);
    if (is_written && place.kind == Kind::Port) {
      stage.memories[entry->second].access = in_place_[storage] ? Access::Update : Access::Write;
    }
    return entry->second;
  }

  const Graph& graph_;
  const FusedGraph& fused_;
  Device& device_;
  Plan plan_;
  Slots slots_;
  std::vector<bool> in_place_;
  std::vector<int> slot_of_;
  std::unordered_map<std::string, int> kernels_;
  // In the current stage's list of memories.
  std::map<std::pair<Kind, int>, int> positions_;
};

}  // namespace

Plan make_plan(const Graph& graph, const FusedGraph& fused, Device& device) {
  return Planner(graph, fused, device).run();
}

}  // namespace vkc
