#include "core/passes/program.h"

#include <algorithm>
#include <format>
#include <mutex>
#include <unordered_set>

#include "core/kernel/spirv.h"
#include "core/kernel/wgsl.h"
#include "core/passes/plan.h"
#include "core/passes/simplify.h"
#include "core/passes/submission.h"

namespace vkc {
namespace {

using Kind = Plan::Place::Kind;
using Slots = std::vector<std::unique_ptr<DeviceBuffer>>;

// What one run changes. Runs hand these on, so that a warm run need not build them.
struct Workspace {
  explicit Workspace(Device& device) : submission(device) {}

  Submission submission;
  std::vector<std::vector<Launch>> launches;  // for each stage
  std::vector<size_t> sizes;                  // of the current stage's memories
  int32_t failed = 0;
};

class PlannedProgram final : public Program {
 public:
  PlannedProgram(Plan plan, std::shared_ptr<Device> device)
      : plan_(std::move(plan)), device_(std::move(device)) {}

  bool run(Bindings& bindings, PortMemory& memory) override {
    std::unique_ptr<Workspace> workspace = take_workspace();
    workspace->failed = 0;
    const Slots slots = allocate_slots(bindings);
    bool succeeded = true;
    for (int stage = 0; succeeded && stage < std::ssize(plan_.stages); ++stage) {
      run_stage(stage, *workspace, slots, bindings, memory);
      const bool is_last = stage + 1 == std::ssize(plan_.stages);
      succeeded = workspace->failed == 0 && (is_last || memory.finish_stage(stage));
    }
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(workspace));
    return succeeded;
  }

  int launch_count() const override {
    size_t count = 0;
    for (const Plan::Stage& stage : plan_.stages) count += stage.steps.size();
    return static_cast<int>(count);
  }

  std::vector<KernelCode> kernels() const override {
    std::vector<KernelCode> modules;
    std::unordered_set<const DeviceKernel*> seen;
    for (const auto& [scheduled, compiled] : plan_.kernels) {
      if (!seen.insert(compiled).second) continue;
      modules.push_back({std::format("{}_{}", scheduled.code.name, modules.size()),
                         ir::to_spirv(scheduled.code, device_->profile()),
                         ir::has_wgsl_form(scheduled.code) ? ir::to_wgsl(scheduled.code) : ""});
    }
    return modules;
  }

 private:
  std::unique_ptr<Workspace> take_workspace() {
    {
      const std::scoped_lock lock(mutex_);
      if (!idle_.empty()) {
        std::unique_ptr<Workspace> workspace = std::move(idle_.back());
        idle_.pop_back();
        return workspace;
      }
    }
    auto workspace = std::make_unique<Workspace>(*device_);
    for (const Plan::Stage& stage : plan_.stages) {
      std::vector<Launch>& launches = workspace->launches.emplace_back();
      for (const Plan::Step& step : stage.steps) {
        Launch& launch = launches.emplace_back();
        launch.kernel = plan_.kernels[step.kernel].compiled;
        launch.barrier_before = step.barrier_before;
        launch.bindings.resize(step.bindings.size());
      }
    }
    return workspace;
  }

  // They go back to the device after each run, so that all programs share that memory.
  Slots allocate_slots(Bindings& bindings) const {
    Slots slots;
    slots.reserve(plan_.slot_bytes.size());
    for (const Shape& sizes : plan_.slot_bytes) {
      int64_t bytes = 0;
      for (const Sym size : sizes) bytes = std::max(bytes, bindings[size]);
      slots.push_back(device_->allocate(bytes));
    }
    return slots;
  }

  void set_sizes(Launch& launch, const ScheduledKernel& kernel, Bindings& bindings) const {
    launch.arguments.clear();
    for (const Parameter& parameter : kernel.parameters) {
      launch.arguments.push_back(value_in(bindings, parameter));
    }
    const int64_t groups = bindings[kernel.groups];
    const int64_t widest = device_->profile().max_groups[0];
    const int64_t lines = std::max<int64_t>((groups + widest - 1) / widest, 1);
    launch.groups = {static_cast<uint32_t>((groups + lines - 1) / lines),
                     static_cast<uint32_t>(lines), 1};
  }

  void run_stage(int number, Workspace& workspace, const Slots& slots, Bindings& bindings,
                 PortMemory& ports) const {
    const Plan::Stage& stage = plan_.stages[number];
    if (stage.steps.empty()) return;
    Submission& submission = workspace.submission;
    std::vector<size_t>& sizes = workspace.sizes;
    sizes.clear();
    for (const Plan::Place& place : stage.memories) {
      if (place.kind == Kind::Slot) {
        DeviceBuffer* slot = slots[place.number].get();
        submission.add({slot, 0}, sizes.emplace_back(slot->bytes()), Access::Write, 1);
        continue;
      }
      const size_t bytes = sizes.emplace_back(bindings[place.bytes]);
      if (place.kind == Kind::Flag) {
        submission.add({&workspace.failed, bytes, Access::Update, sizeof workspace.failed});
      } else if (const auto range = ports.on_device(place.number, place.access, bytes)) {
        submission.add(*range, bytes, place.access, place.element_bytes);
      } else {
        submission.add({ports.address(place.number), bytes, place.access, place.element_bytes});
      }
    }
    std::vector<Launch>& launches = workspace.launches[number];
    for (size_t i = 0; i < launches.size(); ++i) {
      set_sizes(launches[i], plan_.kernels[stage.steps[i].kernel].scheduled, bindings);
      std::ranges::transform(
          stage.steps[i].bindings, launches[i].bindings.begin(), [&](const Plan::Window& window) {
            const size_t size = sizes[window.memory];
            if (window.offset >= size) return Binding{window.memory, 0, 0};
            const auto offset = static_cast<size_t>(window.offset);
            return Binding{
                window.memory, offset,
                static_cast<size_t>(std::min<uint64_t>(size - offset, window.most_bytes))};
          });
    }
    submission.run(launches);
  }

  Plan plan_;
  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace

std::unique_ptr<Program> compile(const Graph& graph, std::shared_ptr<Device> device) {
  const Graph simple = simplify(graph, device->profile());
  Plan plan = make_plan(simple, fuse(simple, device->profile()), *device);
  return std::make_unique<PlannedProgram>(std::move(plan), std::move(device));
}

}  // namespace vkc
