#include "core/trace/record/branch.h"

#include <format>
#include <ranges>

#include "core/trace/journal.h"
#include "core/trace/record/finalizers.h"
#include "core/trace/record/models/models.h"
#include "core/trace/record/object_names.h"

namespace vkc {
namespace {

using Cause = Uncaptured::Cause;

// A branch cannot be cut, and each instruction traced takes memory.
constexpr int64_t kMaxSteps = 5'000'000;

bool is_users(const Frame& frame) { return frame.code->origin == Origin::User; }

// Whether no frame of the user's has done more than pass its arguments on, as a decorator does.
bool only_forwards(std::span<const Frame> frames) {
  return std::ranges::all_of(frames, [](const Frame& frame) {
    return !is_users(frame) || (frame.code->raw()->co_flags & CO_VARARGS) != 0;
  });
}

int next_branch_number() {
  static int last = 0;
  return last = (last % INT32_MAX) + 1;
}

}  // namespace

Branch::Outcome Branch::trace(Value* function, Value* operands) {
  return trace(function, operands, nullptr);
}

Branch::Outcome Branch::trace_turn(Value* function, const Carried& carried) {
  return trace(function, nullptr, &carried);
}

Branch::Outcome Branch::trace(Value* function, Value* operands, const Carried* carried) {
  GraphRecorder& graph = r_.graph();
  graph.begin_subgraph();
  std::optional<Outcome> outcome;
  try {
    if (carried != nullptr) {
      std::vector<TensorId> parameters = tensors_of(*carried);
      for (TensorId& tensor : parameters) tensor = graph.add_parameter(tensor);
      operands = put_together(r_, *carried, nullptr, parameters);
    }
    r_.branch = number_ = next_branch_number();
    outcome = capture(function, operands);
  } catch (...) {
    leave();
    graph.end_failing_subgraph();
    throw;
  }
  leave();
  return outcome ? *std::move(outcome) : Outcome{graph.end_failing_subgraph()};
}

std::optional<Branch::Outcome> Branch::capture(Value* function, Value* operands) {
  try {
    if (Value* value = run(function, operands)) {
      check_nothing_is_left_open();
      Carried result = take_apart(r_, value);
      return Outcome{r_.graph().end_subgraph(tensors_of(result)), std::move(result), returned_at_};
    }
  } catch (const ArgumentsDoNotFit& misfit) {
    if (only_forwards(own_frames())) throw signature_error(*misfit.callee, operands);
  } catch (const ValueNeeded& needed) {
    // A number that was read before the branch will be known after an ordinary break.
    if (!was_read_inside(needed.readout)) throw;
    throw error_here(Cause::Break, needed.reason + ", whose value Python needs here", needed.kind);
  } catch (const Break& stop) {
    if (stop.kind == BreakKind::EngineBug) throw;
    if (stop.kind != BreakKind::OperationRaises)
      throw error_here(Cause::Break, stop.reason, stop.kind);
  } catch (const Handoff&) {
    throw error_here(Cause::Break, "autograd has to run", BreakKind::AutogradCall);
  } catch (const Cut&) {
    throw error_here(Cause::NeedsCut, "");
  } catch (const WritesOutside& write) {
    throw error_here(Cause::ChangesTensor, name_of(r_, from_operand(r_, write.tensor)));
  } catch (const ChangesOutside& change) {
    // Raising an exception from outside gives it a traceback, and is no more than raising it.
    if (change.object->type == nullptr || !PyExceptionClass_Check(as_object(change.object->type))) {
      throw error_here(Cause::ChangesObject, name_of(r_, change.object, change.key));
    }
  } catch (const CannotCarry& result) {
    throw error_here(Cause::Result, result.what);
  }
  return std::nullopt;
}

// A stand-in's frame at the bottom keeps results and exceptions from reaching the frames outside.
Value* Branch::run(Value* function, Value* operands) {
  Value* const arguments[] = {function, operands};
  call_function(r_, r_.constant(known<"control_flow.run_branch">()), {arguments});
  r_.push_entered();
  Stack<Value*>& stack = r_.stack();
  Interpreter interpreter(r_, stack);
  for (int64_t steps = 0; steps < kMaxSteps; ++steps) {
    const Frame& frame = stack.frames.back();
    if (frame.instruction().op == Op::Return) {
      if (stack.frames.size() == frame_count_ + 1) {
        return stack.slots.back()->ptr() != known<"intrinsics.ABSENT">() ? stack.slots.back()
                                                                         : nullptr;
      }
      if (is_users(frame)) returned_at_ = frame;
    }
    if (frame.code->object.is(known<"markers.call_skipped.__code__">())) {
      throw Break{BreakKind::SkipFrame, "a function is marked disable(recursive=False)"};
    }
    const size_t effects = r_.effects().size();
    interpreter.step();
    check_effects(effects);
  }
  throw error_here(Cause::TooLong, "");
}

// Models refuse to change objects from outside. This catches the effects on classes and caches.
void Branch::check_effects(size_t first) {
  for (const Effect& effect : r_.effects() | std::views::drop(first)) {
    if (effect.callee->ptr() == known<"intrinsics.set_error_on_break">()) continue;
    Value* target = effect.arguments.empty() ? effect.callee : effect.arguments[0];
    if (target->branch == number_ && target->mutated) continue;
    const bool has_key =
        target->is_real() && PyType_Check(target->ptr()) && effect.arguments.size() == 3;
    throw ChangesOutside{target, has_key ? effect.arguments[1] : nullptr};
  }
}

void Branch::check_nothing_is_left_open() {
  if (Value* inside = std::exchange(r_.error_on_break, error_on_break_);
      inside != error_on_break_ && r_.pin_index(inside) != r_.pin_index(error_on_break(r_))) {
    throw Break{BreakKind::TorchModeActive, "error_on_graph_break is left switched"};
  }
  for (Value* object : r_.finalizable) {
    if (object->branch == number_ && needs_finalizing(object)) {
      throw Break{BreakKind::OpaqueObject,
                  std::format("a new {} runs code when it is dropped", r_.describe(object))};
    }
  }
}

bool Branch::was_read_inside(const Readout* readout) const {
  return std::ranges::any_of(r_.readouts | std::views::drop(readout_count_),
                             [&](const Readout& each) { return &each == readout; });
}

void Branch::leave() {
  r_.stack().frames.resize(frame_count_);
  r_.stack().slots.resize(slot_count_);
  r_.drop_effects_after(effect_count_);
  r_.branch = outer_branch_;
  r_.error_on_break = error_on_break_;
  if (number_ == 0) return;
  std::erase_if(r_.finalizable, [&](const Value* object) { return object->branch == number_; });
}

std::span<const Frame> Branch::own_frames() const {
  return std::span(r_.stack().frames).subspan(frame_count_);
}

Uncaptured Branch::error(Cause cause, std::string detail) const {
  Uncaptured refusal{.part = part_, .cause = cause, .detail = std::move(detail)};
  const Frame* call = reported_frame(std::span(r_.stack().frames).first(frame_count_));
  if (call != nullptr) refusal.call = locate(*call);
  return refusal;
}

Uncaptured Branch::error_here(Cause cause, std::string detail, BreakKind kind) const {
  Uncaptured refusal = error(cause, std::move(detail));
  refusal.kind = kind;
  const std::string label = std::format("In {}:", name(part_));
  const std::span<const Frame> frames = own_frames();
  if (const Frame* innermost = reported_frame(frames)) {
    const auto outermost = std::ranges::find_if(frames, is_users);
    const bool is_deep = outermost != frames.end() && &*outermost != innermost;
    if (is_deep) refusal.sights.push_back({label, locate(*outermost)});
    refusal.sights.push_back({is_deep ? "Which leads to:" : label, locate(*innermost)});
  } else if (returned_at_) {
    refusal.sights.push_back({label, locate(*returned_at_)});
  }
  return refusal;
}

Uncaptured Branch::signature_error(const Code& callee, Value* operands) const {
  const PyCodeObject& raw = *callee.raw();
  std::string parameters;
  for (int i = 0; i < raw.co_argcount + raw.co_kwonlyargcount; ++i) {
    parameters += std::format("{}{}{}", i > 0 ? ", " : "", i == raw.co_argcount ? "*, " : "",
                              utf8(callee.variables[i]));
  }
  const std::vector<Value*> given = elements(r_, operands);
  Uncaptured refusal =
      error(Cause::Signature, std::format("{}({}) is given {} operand{}", utf8(raw.co_name),
                                          parameters, given.size(), given.size() == 1 ? "" : "s"));
  refusal.sights.push_back({std::format("The start of {}:", name(part_)), locate_start(callee)});
  return refusal;
}

}  // namespace vkc
