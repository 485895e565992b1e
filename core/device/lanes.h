#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/kernel/ir.h"

// The CPU device's interpreter. It runs a batch of whole workgroups in lockstep: a register holds
// one value for each invocation, or lane, and a step is a loop over lanes that the C++ compiler
// vectorises. Lockstep makes barriers free; branches switch lanes off.
namespace vkc::cpu {

inline constexpr uint32_t kSubgroupSize = 32;

struct Machine;
struct Step;
// Returns the step to run next.
using Handler = const Step* (*)(Machine&, const Step&);

struct Step {
  Handler handler;
  // Registers, as offsets in bytes. A wide load has one result for each component.
  std::array<uint32_t, 4> out = {};
  std::array<uint32_t, 5> in = {};
  uint64_t immediate = 0;
  // Where control flow goes when no lane takes the way ahead, in steps from this one.
  int jump = 0;
};

// The handler for `instruction`, which is one of `kernel`'s.
Handler handler_for(const ir::Kernel& kernel, const ir::Instruction& instruction);

// A kernel as steps over registers.
class LaneProgram {
 public:
  explicit LaneProgram(const ir::Kernel& kernel);

  void run(std::span<const std::span<std::byte>> buffers, std::span<const uint64_t> arguments,
           std::array<uint32_t, 3> groups) const;

 private:
  std::string name_;
  uint32_t workgroup_size_;
  uint32_t batch_groups_;
  size_t register_bytes_ = 0;
  int depth_ = 0;
  std::vector<ir::SharedArray> shared_;
  // Those of `once_` give the same values in every batch.
  std::vector<Step> once_, steps_;
};

// The lanes that are on. All of them lie in [begin, end).
struct Mask {
  uint32_t begin, end;
  bool dense;  // every lane in that range is on, and `on` is not to be read
  uint32_t* on;

  bool has(uint32_t lane) const { return dense || on[lane]; }
};

struct Machine {
  const std::string& kernel_name;
  std::span<const std::span<std::byte>> buffers;
  std::span<const uint64_t> arguments;
  std::array<uint32_t, 3> groups;
  uint32_t workgroup_size;
  uint64_t first_group = 0;
  std::byte* registers = nullptr;
  // For each array, the copies of the batch's workgroups, end to end.
  std::vector<std::span<std::byte>> shared;
  uint32_t batch_groups = 0;
  // The top of a stack with an entry for each open block.
  Mask* mask = nullptr;

  template <class T>
  T* at(uint32_t offset) const {
    return reinterpret_cast<T*>(registers + offset);
  }
};

}  // namespace vkc::cpu
