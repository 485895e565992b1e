// Drives one recording, and decides where it ends.

#include <filesystem>
#include <format>

#include "core/trace/record/finalizers.h"
#include "core/trace/record/models/models.h"
#include "core/trace/record/recent_instructions.h"
#include "core/trace/record/snapshot.h"

namespace vkc {
namespace {

// Past any of these, a trace is cut at a loop's back edge.
constexpr int64_t kLongTraceSteps = 400'000;
constexpr int kLongTraceOps = 2'000;
constexpr size_t kLongTraceOutput = 128;
// An optimizer's loop gains nothing from a cut, since each turn has other shapes. Each parameter
// lets a trace grow by this share of its usual length.
constexpr double kSharePerGradient = 0.02;

// A trace that comes back to where it began can be reused for the loop's later turns, so it may end
// there sooner than elsewhere.
bool should_cut(Recorder& r, const RealStack& entry, int64_t steps) {
  const double share = r.stack().frames == entry.frames ? 0.125 : 1;
  const double allowed = share + (kSharePerGradient * static_cast<double>(r.gradients_read.size()));
  return static_cast<double>(steps) > allowed * kLongTraceSteps ||
         r.op_count() > allowed * kLongTraceOps ||
         static_cast<double>(r.output.size()) > share * kLongTraceOutput;
}

// Whether the top frame is the user's function that `disable(recursive=False)` has just called.
bool is_skipped(std::span<const Frame> frames) {
  if (frames.back().pc != 0 || frames.back().code->origin != Origin::User) return false;
  for (size_t i = frames.size() - 1; i-- > 0 && frames[i].code->origin != Origin::User;) {
    if (frames[i].code->object.is(known<"markers.call_skipped.__code__">())) return true;
  }
  return false;
}

Status trace(Recorder& r, Interpreter<Recorder>& interpreter, const RealStack& entry,
             RecentInstructions& recent) {
  FinalizerWatch finalizers(r);
  for (int64_t& steps = r.segment().steps;; ++steps) {
    const Frame frame = r.stack().frames.back();
    const Instruction& instruction = frame.instruction();
    recent.note(r.stack());
    if (is_skipped(r.stack().frames)) {
      throw Break{BreakKind::SkipFrame,
                  utf8(frame.code->raw()->co_qualname) + "() is marked disable(recursive=False)"};
    }
    if (!r.segment().marked_sizes.empty()) require_marked_sizes_vary(r);
    if (steps == stress_interval()) throw Break{BreakKind::Requested, "a stress test"};
    if (const Status status = interpreter.step(); status != Status::Running) return status;
    if (instruction.op == Op::Jump && instruction.arg <= frame.pc) {
      if (should_cut(r, entry, steps)) throw Cut{};
    } else if (instruction.op == Op::Pop || instruction.op == Op::Store ||
               instruction.op == Op::Return || instruction.op == Op::Call) {
      if (finalizers.any_dropped()) throw Cut{};
    } else if (steps > 4 * kLongTraceSteps && should_cut(r, entry, steps)) {
      throw Cut{};  // recursion has no back edge
    }
  }
}

}  // namespace

int64_t& stress_interval() {
  static int64_t interval = -1;
  return interval;
}

std::shared_ptr<Segment> record_segment(const RealStack& stack, const RecordOptions& options) {
  auto segment = std::make_shared<Segment>();
  Recorder r(*segment, stack, options);
  Interpreter interpreter(r, r.stack());
  RecentInstructions recent;
  const auto stop_at = [&](Break reason) {
    segment->exit = Exit::Break;
    segment->stop = std::move(reason);
    segment->recent = recent.describe(r);
    segment->error_on_break = r.reg(error_on_break(r));
  };
  try {
    segment->exit =
        trace(r, interpreter, stack, recent) == Status::Returned ? Exit::Return : Exit::Raise;
    r.stack().slots = {interpreter.outcome()};
  } catch (const ValueNeeded& needed) {
    const Place use = current_place(r);
    const std::string file = std::filesystem::path(utf8(use.file)).filename();
    r.error_on_break = needed.readout->error_on_break;
    segment->readout = needed.readout->frames;
    stop_at({needed.kind,
             std::format("{}: Python needs its value at {}:{}", needed.reason, file, use.line)});
  } catch (const Break& reason) {
    r.torch_compile.note_break(r, reason);
    stop_at(reason);
  } catch (const Handoff&) {
    segment->exit = Exit::Handoff;
  } catch (const Cut&) {
    segment->exit = Exit::Cut;
    if (segment->steps == 0 && r.stack().frames == stack.frames) {
      stop_at({BreakKind::EngineBug, "the tracer could make no progress"});
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    stop_at({BreakKind::EngineBug, error.what()});
  } catch (const std::overflow_error&) {
    stop_at({BreakKind::OperationRaises, "a size does not fit 64 bits"});
  } catch (const std::exception& error) {
    stop_at({BreakKind::EngineBug, error.what()});
  }
  finish_segment(r);
  return segment;
}

}  // namespace vkc
