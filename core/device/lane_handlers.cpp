// What each kernel op does to a batch of lanes.
#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "core/device/lanes.h"
#include "core/kernel/scalar.h"

namespace vkc::cpu {
namespace {

using ir::Op;

// Calls `visit` for each lane that is on.
template <class Visit>
void for_lanes(const Machine& machine, Visit visit) {
  const Mask mask = *machine.mask;
  if (mask.dense) {
    for (size_t lane = mask.begin; lane < mask.end; ++lane) visit(lane);
  } else {
    for (size_t lane = mask.begin; lane < mask.end; ++lane) {
      if (mask.on[lane]) visit(lane);
    }
  }
}

template <class Function, class Result, class... Operands>
void map_lanes(const Mask& mask, Result* __restrict out, const Operands* __restrict... in) {
  // Lanes that are off compute too: a pure op cannot fail, and nothing reads their results.
  for (size_t lane = mask.begin, end = mask.end; lane < end; ++lane) {
    out[lane] = Function{}(in[lane]...);
  }
}

template <class Function, class Result, class... Operands>
Handler pure_handler(Function, Result (*)(Operands...)) {
  return [](Machine& machine, const Step& step) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      map_lanes<Function>(*machine.mask, machine.at<Result>(step.out[0]),
                          machine.at<Operands>(step.in[I])...);
    }(std::index_sequence_for<Operands...>());
    return &step + 1;
  };
}

template <class T, bool kParameter>
const Step* broadcast(Machine& machine, const Step& step) {
  const uint64_t bits = kParameter ? machine.arguments[step.immediate] : step.immediate;
  std::fill_n(machine.at<T>(step.out[0]), machine.mask->end, ir::from_bits<T>(bits));
  return &step + 1;
}

template <Op kOp>
const Step* invocation_id(Machine& machine, const Step& step) {
  const uint32_t size = machine.workgroup_size;
  uint64_t group = machine.first_group;
  for (uint32_t first = 0; first < machine.mask->end; first += size, ++group) {
    uint32_t* out = machine.at<uint32_t>(step.out[0]) + first;
    if constexpr (kOp == Op::GroupId) {
      uint64_t rest = group;
      for (size_t axis = 0; axis < step.immediate; ++axis) rest /= machine.groups[axis];
      std::fill_n(out, size, static_cast<uint32_t>(rest % machine.groups[step.immediate]));
    } else if constexpr (kOp == Op::GroupCount) {
      std::fill_n(out, size, machine.groups[step.immediate]);
    } else {
      for (uint32_t i = 0; i < size; ++i) {
        out[i] = kOp == Op::LocalId ? i : kOp == Op::LaneId ? i % kSubgroupSize : i / kSubgroupSize;
      }
    }
  }
  return &step + 1;
}

template <class T>
const Step* copy(Machine& machine, const Step& step) {
  const Mask mask = *machine.mask;
  T* out = machine.at<T>(step.out[0]);
  const T* in = machine.at<T>(step.in[0]);
  if (mask.dense) {
    std::copy(in + mask.begin, in + mask.end, out + mask.begin);
  } else {
    for (size_t lane = mask.begin; lane < mask.end; ++lane) {
      const T fresh = in[lane], old = out[lane];
      out[lane] = mask.on[lane] ? fresh : old;
    }
  }
  return &step + 1;
}

// The step's indices, once they are known to leave room for `width` of `count` elements.
const uint32_t* checked_indices(const Machine& machine, const Step& step, size_t count,
                                uint32_t width, const char* what) {
  const uint32_t* index = machine.at<uint32_t>(step.in[0]);
  const auto limit = static_cast<uint32_t>(std::min<size_t>(count / width * width, UINT32_MAX));
  const auto is_bad = [=](uint32_t at) { return uint32_t{at >= limit} | (at & (width - 1)); };
  uint32_t any_bad = 0;
  for_lanes(machine, [&](size_t lane) { any_bad |= is_bad(index[lane]); });
  if (any_bad == 0) return index;
  uint32_t bad = 0;
  for_lanes(machine, [&](size_t lane) { bad = is_bad(index[lane]) ? index[lane] : bad; });
  throw std::logic_error("kernel " + machine.kernel_name + " accesses " + std::to_string(width) +
                         " elements at " + std::to_string(bad) + " of " + what + " " +
                         std::to_string(step.immediate) + ", which has " + std::to_string(count));
}

// Host memory may be unaligned.
template <class Stored>
Stored read(const std::byte* memory, size_t index) {
  Stored value;
  std::memcpy(&value, memory + index * sizeof value, sizeof value);
  return value;
}

template <class Stored>
void write(std::byte* memory, size_t index, Stored value) {
  std::memcpy(memory + index * sizeof value, &value, sizeof value);
}

template <class Stored, Op kOp, int kWidth>
const Step* access_buffer(Machine& machine, const Step& step) {
  using T = ir::BitsOf<Stored>;
  const std::span<std::byte> buffer = machine.buffers[step.immediate];
  std::byte* const memory = buffer.data();
  const uint32_t* index =
      checked_indices(machine, step, buffer.size() / sizeof(Stored), kWidth, "buffer");
  T* parts[kWidth];
  for (int i = 0; i < kWidth; ++i) {
    parts[i] = machine.at<T>(kOp == Op::Load ? step.out[i] : step.in[i + 1]);
  }
  for_lanes(machine, [=](size_t lane) {
    const size_t at = index[lane];
    for (int i = 0; i < kWidth; ++i) {
      if constexpr (kOp == Op::Load) {
        parts[i][lane] = read<Stored>(memory, at + i);
      } else {
        write(memory, at + i, static_cast<Stored>(parts[i][lane]));
      }
    }
  });
  return &step + 1;
}

template <Op kOp>
Handler buffer_handler(int element_bytes, int width) {
  const auto of_width = [=]<class Stored>(Stored) -> Handler {
    if (width == 1) return access_buffer<Stored, kOp, 1>;
    return width == 2 ? access_buffer<Stored, kOp, 2> : access_buffer<Stored, kOp, 4>;
  };
  switch (element_bytes) {
    case 1: return of_width(uint8_t{});
    case 2: return of_width(uint16_t{});
    case 4: return of_width(uint32_t{});
    default: return of_width(uint64_t{});
  }
}

// One thread runs the whole launch, so plain accesses are atomic enough.
template <Op kOp>
const Step* update_word(Machine& machine, const Step& step) {
  const std::span<std::byte> buffer = machine.buffers[step.immediate];
  const uint32_t* index = checked_indices(machine, step, buffer.size() / 4, 1, "buffer");
  const int32_t* in = machine.at<int32_t>(step.in[1]);
  for_lanes(machine, [&](size_t lane) {
    const auto old = read<int32_t>(buffer.data(), index[lane]);
    write(buffer.data(), index[lane],
          kOp == Op::AtomicMax  ? std::max(old, in[lane])
          : kOp == Op::AtomicOr ? old | in[lane]
                                : old & in[lane]);
  });
  return &step + 1;
}

template <class T, Op kOp>
const Step* access_shared(Machine& machine, const Step& step) {
  const std::span<std::byte> copies = machine.shared[step.immediate];
  const size_t bytes = copies.size() / machine.batch_groups;
  const uint32_t* index = checked_indices(machine, step, bytes / sizeof(T), 1, "shared array");
  T* values = machine.at<T>(kOp == Op::SharedLoad ? step.out[0] : step.in[1]);
  const Mask mask = *machine.mask;
  const uint32_t size = machine.workgroup_size;
  for (uint32_t group = mask.begin / size; group * size < mask.end; ++group) {
    std::byte* memory = copies.data() + group * bytes;
    const uint32_t end = std::min(mask.end, (group + 1) * size);
    for (uint32_t lane = std::max(mask.begin, group * size); lane < end; ++lane) {
      if (!mask.has(lane)) continue;
      if constexpr (kOp == Op::SharedLoad) {
        values[lane] = read<T>(memory, index[lane]);
      } else {
        write(memory, index[lane], values[lane]);
      }
    }
  }
  return &step + 1;
}

template <class T, Op kOp>
const Step* reduce_subgroups(Machine& machine, const Step& step) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, ir::BitsOf<T>, T>;
  const Mask mask = *machine.mask;
  for (uint32_t first = mask.begin / kSubgroupSize * kSubgroupSize; first < mask.end;
       first += kSubgroupSize) {
    T tree[kSubgroupSize];
    std::copy_n(machine.at<T>(step.in[0]) + first, kSubgroupSize, tree);
    for (uint32_t half = kSubgroupSize / 2; half > 0; half /= 2) {
      for (uint32_t i = 0; i < half; ++i) {
        const T a = tree[i], b = tree[i + half];
        tree[i] = kOp == Op::SubgroupAdd   ? T(Wrapping(a) + Wrapping(b))
                  : kOp == Op::SubgroupMul ? T(Wrapping(a) * Wrapping(b))
                  : kOp == Op::SubgroupMin ? std::min(a, b)
                                           : std::max(a, b);
      }
    }
    std::fill_n(machine.at<T>(step.out[0]) + first, kSubgroupSize, tree[0]);
  }
  return &step + 1;
}

template <class T, Op kOp>
const Step* shuffle(Machine& machine, const Step& step) {
  T* out = machine.at<T>(step.out[0]);
  const T* in = machine.at<T>(step.in[0]);
  const uint32_t* pick = machine.at<uint32_t>(step.in[1]);
  for_lanes(machine, [=](size_t lane) {
    const size_t start = kOp == Op::Shuffle ? lane / kSubgroupSize * kSubgroupSize : lane;
    out[lane] = in[start ^ pick[lane] % kSubgroupSize];
  });
  return &step + 1;
}

// Makes `mask` the lanes of `outer` for which `keep` is 1. False if there are none.
template <class Keep>
bool narrow(Mask& mask, Mask outer, Keep keep) {
  uint32_t count = 0;
  uint32_t* on = mask.on;
  for (size_t lane = outer.begin; lane < outer.end; ++lane) {
    count += on[lane] = keep(lane) & (outer.dense ? 1 : outer.on[lane]);
  }
  mask.begin = mask.end = outer.begin;
  if (count == 0) return false;
  for (mask.end = outer.end; !on[mask.end - 1];) --mask.end;
  while (!on[mask.begin]) ++mask.begin;
  mask.dense = count == mask.end - mask.begin;
  return true;
}

const Step* begin_if(Machine& machine, const Step& step) {
  const uint32_t* condition = machine.at<uint32_t>(step.in[0]);
  const Mask outer = *machine.mask++;
  const bool any = narrow(*machine.mask, outer, [=](size_t lane) { return condition[lane]; });
  return &step + (any ? 1 : step.jump);
}

const Step* begin_else(Machine& machine, const Step& step) {
  if (step.jump == 1) return &step + 1;
  const uint32_t* taken = machine.mask->on;
  const bool any =
      narrow(*machine.mask, machine.mask[-1], [=](size_t lane) { return taken[lane] ^ 1; });
  return &step + (any ? 1 : step.jump);
}

const Step* end_if(Machine& machine, const Step& step) {
  --machine.mask;
  return &step + 1;
}

const Step* begin_loop(Machine& machine, const Step& step) {
  const Mask outer = *machine.mask++;
  narrow(*machine.mask, outer, [](size_t) { return 1U; });
  return &step + 1;
}

const Step* test_loop(Machine& machine, const Step& step) {
  const uint32_t* condition = machine.at<uint32_t>(step.in[0]);
  if (narrow(*machine.mask, *machine.mask, [=](size_t lane) { return condition[lane]; })) {
    return &step + 1;
  }
  --machine.mask;
  return &step + step.jump;
}

const Step* end_loop(Machine&, const Step& step) { return &step + step.jump; }

// For the ops whose handler depends only on the type of the value that they move.
template <class T>
Handler typed_handler(Op op) {
  using Bits = ir::BitsOf<T>;
  switch (op) {
    case Op::Constant: return broadcast<Bits, false>;
    case Op::Parameter: return broadcast<Bits, true>;
    case Op::Get:
    case Op::Set: return copy<Bits>;
    case Op::SharedLoad: return access_shared<Bits, Op::SharedLoad>;
    case Op::SharedStore: return access_shared<Bits, Op::SharedStore>;
    case Op::SubgroupAdd: return reduce_subgroups<T, Op::SubgroupAdd>;
    case Op::SubgroupMul: return reduce_subgroups<T, Op::SubgroupMul>;
    case Op::SubgroupMin: return reduce_subgroups<T, Op::SubgroupMin>;
    case Op::SubgroupMax: return reduce_subgroups<T, Op::SubgroupMax>;
    case Op::Shuffle: return shuffle<Bits, Op::Shuffle>;
    case Op::ShuffleXor: return shuffle<Bits, Op::ShuffleXor>;
    default: return nullptr;
  }
}

}  // namespace

Handler handler_for(const ir::Kernel& kernel, const ir::Instruction& instruction) {
  const auto element_bytes = [&] { return kernel.buffers[instruction.immediate].element_bytes; };
  switch (instruction.op) {
    case Op::LocalId: return invocation_id<Op::LocalId>;
    case Op::GroupId: return invocation_id<Op::GroupId>;
    case Op::GroupCount: return invocation_id<Op::GroupCount>;
    case Op::SubgroupId: return invocation_id<Op::SubgroupId>;
    case Op::LaneId: return invocation_id<Op::LaneId>;
    case Op::Load:
    case Op::AtomicLoad: return buffer_handler<Op::Load>(element_bytes(), instruction.width);
    case Op::Store: return buffer_handler<Op::Store>(element_bytes(), instruction.width);
    case Op::AtomicAnd: return update_word<Op::AtomicAnd>;
    case Op::AtomicOr: return update_word<Op::AtomicOr>;
    case Op::AtomicMax: return update_word<Op::AtomicMax>;
    case Op::If: return begin_if;
    case Op::Else: return begin_else;
    case Op::EndIf: return end_if;
    case Op::Loop: return begin_loop;
    case Op::While: return test_loop;
    case Op::EndLoop: return end_loop;
    default: break;
  }
  ir::Type last_operand = ir::Type::Void;
  for (const ir::Id operand : instruction.operands) {
    if (operand != ir::kNone) last_operand = kernel.code[operand].type;
  }
  const ir::Type moved = ir::has_effect(instruction.op) ? last_operand : instruction.type;
  if (const Handler handler =
          ir::with_type(moved, [&]<class T>(T) { return typed_handler<T>(instruction.op); })) {
    return handler;
  }
  return ir::with_function(instruction.op, instruction.type, last_operand, []<class F>(F function) {
    return pure_handler(function, ir::kSignature<F>);
  });
}

}  // namespace vkc::cpu
