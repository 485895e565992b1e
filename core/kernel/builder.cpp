#include "core/kernel/builder.h"

#include <algorithm>
#include <utility>

#include "core/kernel/builder_state.h"
#include "core/kernel/fold.h"
#include "core/kernel/scalar.h"

namespace vkc::ir {
namespace {

// Such an instruction is placed at the top of the kernel, wherever it was asked for.
bool is_leaf(const Instruction& step) { return step.op <= Op::LaneId; }

// The instructions that effects need, each after its operands, in the order of first need.
std::vector<Id> in_order_of_need(const std::vector<Instruction>& code) {
  std::vector<Id> order, pending;
  std::vector<bool> listed(code.size());
  for (Id root = 0; std::cmp_less(root, code.size()); ++root) {
    if (has_effect(code[root].op)) pending.push_back(root);
    while (!pending.empty()) {
      const auto& operands = code[pending.back()].operands;
      const auto missing =
          std::ranges::find_if(operands, [&](Id id) { return id != kNone && !listed[id]; });
      if (missing != operands.end()) {
        pending.push_back(*missing);
        continue;
      }
      listed[pending.back()] = true;
      order.push_back(pending.back());
      pending.pop_back();
    }
  }
  return order;
}

// Drops what is unused and puts leaves first. Between two effects the order is that of need, so a
// kernel does not depend on which operand of a C++ operator the compiler evaluates first.
std::vector<Instruction> compact(const std::vector<Instruction>& code) {
  std::vector<int> stretch(code.size());
  int effects = 0;
  for (size_t id = 0; id < code.size(); ++id) {
    const bool effect = has_effect(code[id].op);
    stretch[id] = is_leaf(code[id]) ? -1 : 2 * effects + effect;
    effects += effect;
  }
  std::vector<Id> order = in_order_of_need(code);
  std::ranges::stable_sort(order, {}, [&](Id id) { return stretch[id]; });

  std::vector<Id> renamed(code.size());
  std::vector<Instruction> kept;
  for (const Id id : order) {
    renamed[id] = static_cast<Id>(kept.size());
    for (Id& operand : kept.emplace_back(code[id]).operands) {
      if (operand != kNone) operand = renamed[operand];
    }
  }
  return kept;
}

}  // namespace

Type Value::type() const { return builder_ ? builder_->instruction(id_).type : literal_type_; }

std::optional<int64_t> Value::known() const {
  if (!exists() || is_float(type())) return std::nullopt;
  if (!builder_) return integer_;
  const Instruction& step = builder_->instruction(id_);
  if (step.op != Op::Constant) return std::nullopt;
  return step.type == Type::I32 ? from_bits<int32_t>(step.immediate)
                                : from_bits<int64_t>(step.immediate);
}

Value Variable::get() const {
  return builder_->emit(Op::Get, builder_->state_->kernel.variables[index_], {}, index_);
}

void Variable::set(Value value) const {
  value = builder_->constant(builder_->state_->kernel.variables[index_], value);
  builder_->emit(Op::Set, Type::Void, {&value, 1}, index_);
}

void Variable::operator+=(Value value) const { set(get() + value); }

size_t Builder::State::Hash::operator()(const Instruction& step) const {
  uint64_t hash = step.immediate ^ uint64_t(step.op) << 56 ^ uint64_t(step.type) << 48;
  for (const Id operand : step.operands) hash = (hash ^ uint32_t(operand)) * 0x9E3779B97F4A7C15;
  return static_cast<size_t>(hash ^ hash >> 32);
}

void Builder::State::open_block() {
  open_blocks.push_back(static_cast<int>(block_is_open.size()));
  block_is_open.push_back(true);
}

void Builder::State::close_block() {
  block_is_open[open_blocks.back()] = false;
  open_blocks.pop_back();
}

Builder::Builder(std::string name, uint32_t workgroup_size, const KernelFeatures& features)
    : state_(std::make_unique<State>()) {
  require(workgroup_size > 0, "a workgroup is not empty");
  state_->features = features;
  state_->kernel.name = std::move(name);
  state_->kernel.workgroup_size = workgroup_size;
}

Builder::~Builder() = default;

const KernelFeatures& Builder::features() const { return state_->features; }
uint32_t Builder::workgroup_size() const { return state_->kernel.workgroup_size; }
const Instruction& Builder::instruction(Id id) const { return state_->kernel.code[id]; }

Kernel Builder::finish() {
  Kernel kernel = state_->kernel;
  kernel.code = compact(kernel.code);
  for (Instruction& step : kernel.code) {
    if (step.op == Op::Load && step.width == 1 && state_->stores_part_words[step.immediate]) {
      step.op = Op::AtomicLoad;
    }
  }
  return kernel;
}

Value Builder::emit(Op op, Type type, std::span<const Value> operands, uint64_t immediate,
                    int width) {
  State& state = *state_;
  require(type != Type::I64 || state.features.int64, "the device has no int64");
  require(type != Type::F64 || state.features.float64, "the device has no float64");
  Instruction step{op, type, static_cast<uint8_t>(width)};
  step.immediate = immediate;
  for (size_t i = 0; i < operands.size(); ++i) {
    require(operands[i].builder() == this, "an operand is not of this kernel");
    require(state.in_scope(operands[i].id()), "a value is used after the end of its block");
    step.operands.at(i) = operands[i].id();
  }
  if (is_pure(op)) {
    if (const Value simpler = fold(*this, op, type, operands); simpler.exists()) return simpler;
    const auto equal = state.pure.find(step);
    if (equal != state.pure.end() && state.in_scope(equal->second)) return {this, equal->second};
  }
  const auto id = static_cast<Id>(state.kernel.code.size());
  if (is_pure(op)) state.pure[step] = id;
  state.kernel.code.push_back(step);
  state.block_of.push_back(is_leaf(step) ? 0 : state.open_blocks.back());
  return {this, id};
}

Value Builder::parameter(Type type) {
  require(is_int(type) || is_float(type), "a parameter is a number");
  state_->kernel.parameters.push_back(type);
  return emit(Op::Parameter, type, {}, state_->kernel.parameters.size() - 1);
}

Variable Builder::variable(Value initial) {
  state_->kernel.variables.push_back(initial.type());
  const Variable variable(this, static_cast<int>(state_->kernel.variables.size() - 1));
  variable.set(initial);
  return variable;
}

Value Builder::constant(Type type, Value literal) {
  require(literal.exists(), "a value was never set");
  if (literal.builder()) {
    require(literal.type() == type, "types differ");
    return literal;
  }
  const bool real = is_float(literal.type());
  require(!real || is_float(type), "a real literal meets an integer");
  const int64_t integer = type == Type::Bool ? literal.integer_ != 0 : literal.integer_;
  return emit(Op::Constant, type, {}, with_type(type, [&]<class T>(T) {
                return to_bits(real ? static_cast<T>(literal.real_) : static_cast<T>(integer));
              }));
}

Value Builder::local_id() {
  return workgroup_size() == 1 ? u32(0) : emit(Op::LocalId, Type::U32, {});
}
Value Builder::group_id(int axis) { return emit(Op::GroupId, Type::U32, {}, axis); }
Value Builder::group_count(int axis) { return emit(Op::GroupCount, Type::U32, {}, axis); }
Value Builder::global_id() {
  const Value first = group_id() * workgroup_size();
  return first + local_id();
}

void Builder::when(Value condition, const Block& then, const Block& otherwise) {
  condition = constant(Type::Bool, condition);
  if (const auto known = condition.known()) {
    if (const Block& taken = *known ? then : otherwise) taken();
    return;
  }
  emit(Op::If, Type::Void, {&condition, 1});
  for (const Block* side : {&then, &otherwise}) {
    state_->open_block();
    if (*side) (*side)();
    state_->close_block();
    emit(side == &then ? Op::Else : Op::EndIf, Type::Void, {});
  }
}

Value Builder::choose(Value condition, const std::function<Value()>& then, Value otherwise) {
  if (condition.known().value_or(0) != 0) return then();
  // A literal `otherwise` has no type until `then` has run, so it is set in the other branch.
  std::optional<Variable> result;
  if (condition.known()) {
    if (otherwise.builder()) return otherwise;
    condition = variable(boolean(false));
  }
  when(condition, [&] { result = variable(then()); }, [&] { result->set(otherwise); });
  return result->get();  // NOLINT(bugprone-unchecked-optional-access)
}

void Builder::loop(Value begin, Value end, Value step, const std::function<void(Value)>& body) {
  const Type type = (begin.builder() ? begin : end.builder() ? end : step).type();
  begin = constant(type, begin);
  end = constant(type, end);
  step = constant(type, step);
  const auto first = begin.known(), limit = end.known(), stride = step.known();
  if (first && limit && *first >= *limit) return;
  if (first && limit && stride && *limit - *first <= *stride) return body(begin);
  const Variable counter = variable(begin);
  Value current;
  loop_while([&] { return (current = counter.get()) < end; },
             [&] {
               body(current);
               counter.set(current + step);
             });
}

void Builder::loop_while(const std::function<Value()>& condition, const Block& body) {
  emit(Op::Loop, Type::Void, {});
  state_->open_block();
  const Value go_on = constant(Type::Bool, condition());
  emit(Op::While, Type::Void, {&go_on, 1});
  body();
  state_->close_block();
  emit(Op::EndLoop, Type::Void, {});
}

}  // namespace vkc::ir
