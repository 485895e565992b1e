#include "core/device/lanes.h"

#include <algorithm>
#include <map>
#include <memory>

namespace vkc::cpu {
namespace {

using ir::Id;
using ir::Op;

// Enough to hide the cost of a step, and few enough that live registers stay in the cache.
constexpr uint32_t kBatchLanes = 256;

// True of values that are the same in every batch.
bool is_invariant(Op op) { return op <= Op::LaneId && op != Op::GroupId; }

// For each result, the last instruction that needs its register. A value made outside a loop and
// used inside lasts to the loop's end.
std::vector<Id> find_last_uses(const std::vector<ir::Instruction>& code) {
  const auto count = static_cast<Id>(code.size());
  std::vector<Id> loop_end(count), loops, last_use(count, ir::kNone);
  for (Id id = 0; id < count; ++id) {
    if (code[id].op == Op::Loop) loops.push_back(id);
    if (code[id].op != Op::EndLoop) continue;
    loop_end[loops.back()] = id;
    loops.pop_back();
  }
  for (Id id = 0; id < count; ++id) {
    if (code[id].op == Op::Loop) loops.push_back(id);
    if (code[id].op == Op::EndLoop) loops.pop_back();
    for (Id operand : code[id].operands) {
      if (operand == ir::kNone) continue;
      if (code[operand].op == Op::Extract) operand = code[operand].operands[0];
      const auto outermost = std::ranges::upper_bound(loops, operand);
      last_use[operand] =
          std::max(last_use[operand], outermost == loops.end() ? id : loop_end[*outermost]);
    }
  }
  return last_use;
}

class RegisterFile {
 public:
  explicit RegisterFile(uint32_t lanes) : lanes_((lanes + 15) / 16 * 16) {}

  // One that nothing has used yet.
  uint32_t fresh(ir::Type type) {
    const uint32_t offset = bytes_;
    bytes_ += lanes_ * ir::byte_size(type);
    return offset;
  }
  uint32_t take(ir::Type type) {
    std::vector<uint32_t>& free = free_[type];
    if (free.empty()) return fresh(type);
    const uint32_t offset = free.back();
    free.pop_back();
    return offset;
  }
  void release(ir::Type type, uint32_t offset) { free_[type].push_back(offset); }
  size_t bytes() const { return bytes_; }

 private:
  uint32_t lanes_, bytes_ = 0;
  std::map<ir::Type, std::vector<uint32_t>> free_;
};

// Sets the jumps of control flow as its steps arrive.
class JumpLinker {
 public:
  void link(Op op, std::vector<Step>& steps) {
    const auto here = static_cast<int>(steps.size()) - 1;
    if (op == Op::Else || op == Op::EndIf || op == Op::EndLoop) {
      Step& opener = steps[open_.back()];
      opener.jump = here - open_.back() + (op == Op::EndLoop);
      open_.pop_back();
    }
    if (op == Op::EndLoop) {
      steps[here].jump = open_.back() + 1 - here;
      open_.pop_back();
    }
    if (op == Op::If || op == Op::Else || op == Op::Loop || op == Op::While) open_.push_back(here);
    depth_ = std::max(depth_, static_cast<int>(open_.size()));
  }
  int depth() const { return depth_; }

 private:
  std::vector<int> open_;
  int depth_ = 0;
};

void execute(Machine& machine, const std::vector<Step>& steps) {
  const Step* const end = steps.data() + steps.size();
  for (const Step* step = steps.data(); step != end;) step = step->handler(machine, *step);
}

}  // namespace

LaneProgram::LaneProgram(const ir::Kernel& kernel)
    : name_(kernel.name),
      workgroup_size_(kernel.workgroup_size),
      batch_groups_(std::max(1U, kBatchLanes / kernel.workgroup_size)),
      shared_(kernel.shared) {
  const std::vector<ir::Instruction>& code = kernel.code;
  RegisterFile file(batch_groups_ * workgroup_size_);
  std::vector<uint32_t> variables;
  for (const ir::Type type : kernel.variables) variables.push_back(file.fresh(type));

  const std::vector<Id> last_use = find_last_uses(code);
  std::vector<std::vector<Id>> dying_at(code.size());
  std::vector<std::array<uint32_t, 4>> results(code.size());
  JumpLinker linker;
  for (size_t id = 0; id < code.size(); ++id) {
    const ir::Instruction& instruction = code[id];
    if (instruction.op == Op::Extract) {
      results[id][0] = results[instruction.operands[0]][instruction.immediate];
    } else if (instruction.op != Op::Barrier) {
      const bool once = is_invariant(instruction.op);
      Step step{handler_for(kernel, instruction)};
      step.immediate = instruction.immediate;
      for (size_t i = 0; i < step.in.size() && instruction.operands[i] != ir::kNone; ++i) {
        step.in[i] = results[instruction.operands[i]][0];
      }
      if (!ir::has_effect(instruction.op)) {
        for (int i = 0; i < instruction.width; ++i) {
          step.out[i] = once ? file.fresh(instruction.type) : file.take(instruction.type);
        }
        if (!once) dying_at[last_use[id]].push_back(static_cast<Id>(id));
      }
      if (instruction.op == Op::Get) step.in[0] = variables[instruction.immediate];
      if (instruction.op == Op::Set) step.out[0] = variables[instruction.immediate];
      results[id] = step.out;
      (once ? once_ : steps_).push_back(step);
      linker.link(instruction.op, steps_);
    }
    // Released only now, so that no step's result overlaps its operands.
    for (const Id dead : dying_at[id]) {
      for (int i = 0; i < code[dead].width; ++i) file.release(code[dead].type, results[dead][i]);
    }
  }
  register_bytes_ = file.bytes();
  depth_ = linker.depth();
}

void LaneProgram::run(std::span<const std::span<std::byte>> buffers,
                      std::span<const uint64_t> arguments, std::array<uint32_t, 3> groups) const {
  const uint64_t group_count = uint64_t{groups[0]} * groups[1] * groups[2];
  if (group_count == 0) return;
  Machine machine{name_, buffers, arguments, groups, workgroup_size_};
  machine.batch_groups = static_cast<uint32_t>(std::min<uint64_t>(batch_groups_, group_count));
  const uint32_t lanes = machine.batch_groups * workgroup_size_;

  const auto registers = std::make_unique<std::byte[]>(register_bytes_);
  machine.registers = registers.get();
  std::vector<std::vector<std::byte>> shared;
  for (const ir::SharedArray& array : shared_) {
    machine.shared.emplace_back(shared.emplace_back(size_t{machine.batch_groups} * array.count *
                                                    ir::byte_size(array.type)));
  }
  std::vector<uint32_t> flags(size_t{lanes} * (depth_ + 1));
  std::vector<Mask> masks(depth_ + 1);
  for (size_t i = 0; i < masks.size(); ++i) masks[i] = {0, lanes, true, &flags[i * lanes]};
  machine.mask = masks.data();

  execute(machine, once_);
  for (; machine.first_group < group_count; machine.first_group += machine.batch_groups) {
    const uint64_t left =
        std::min<uint64_t>(machine.batch_groups, group_count - machine.first_group);
    masks[0].end = static_cast<uint32_t>(left) * workgroup_size_;
    execute(machine, steps_);
  }
}

}  // namespace vkc::cpu
